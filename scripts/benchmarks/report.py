"""Benchmark results as Markdown tables and a chart, and the way in which a table gets into the manual."""

import argparse
import math
import platform
import re
import statistics
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from scripts.benchmarks.engines import OURS, Engine
from scripts.benchmarks.turns import median_ratio


@dataclass(frozen=True)
class Result:
    """One model's seconds in each round, and the FMA peak in each, in operations a second.

    A peer that cannot run the model takes infinitely long.
    """

    model: str
    ours: list[float]
    peers: list[list[float]]
    peak: list[float]
    flops: int | None

    def ratio(self) -> float:
        """The faster peer's time over ours."""
        return min(median_ratio(peer, self.ours) for peer in self.peers)

    def share_of_peak(self) -> str:
        if self.flops is None:
            return ""
        return f"{median_ratio([self.flops / seconds for seconds in self.ours], self.peak):.0%}"


@dataclass(frozen=True)
class Comparison:
    """The engines on a suite of models, at one thread count."""

    threads: int
    peers: list[Engine]
    results: list[Result]

    def mean_ratio(self) -> float:
        return statistics.geometric_mean(result.ratio() for result in self.results)

    def title(self) -> str:
        return threads_title(self.threads)


def threads_title(threads: int) -> str:
    return f"{threads} thread{'s' if threads > 1 else ''}"


def duration(seconds: float) -> str:
    if math.isinf(seconds):
        return "fails"
    return f"{seconds * 1e3:.4g} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.3g} µs"


def processor() -> str:
    facts = dict(re.findall(r"^(.+?)\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    if "model name" not in facts:
        return platform.machine()
    return f"{facts['model name']} (family {facts['cpu family']}, model {facts['model']})"


def markdown(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, ["---"] * len(header), *rows))


def full_table(comparison: Comparison) -> str:
    def row(result: Result) -> list[str]:
        times = [duration(statistics.median(seconds)) for seconds in (result.ours, *result.peers)]
        return [result.model, *times, f"{result.ratio():.2f}", result.share_of_peak()]

    peak = statistics.median(figure for result in comparison.results for figure in result.peak)
    engines = [OURS.name, *(f"{peer.name} {peer.version()}" for peer in comparison.peers)]
    mean = ["geometric mean", *[""] * len(engines), f"**{comparison.mean_ratio():.2f}**", ""]
    return f"**{comparison.title()}**, with an FMA peak of {peak / 1e9:.0f} GFLOP/s\n\n" + markdown(
        ["model", *engines, "ratio", "share of the peak"], [*map(row, comparison.results), mean]
    )


def brief_table(comparisons: Sequence[Comparison]) -> str:
    """Only our time and the ratio, at each thread count."""

    def row(results: Sequence[Result]) -> list[str]:
        pairs = [(duration(statistics.median(result.ours)), f"{result.ratio():.2f}") for result in results]
        return [results[0].model, *chain.from_iterable(pairs)]

    header = ["model", *chain.from_iterable((f"ours, {each.title()}", "ratio") for each in comparisons)]
    summaries: dict[str, Callable[[list[float]], float]] = {
        "median": statistics.median,
        "geometric mean": statistics.geometric_mean,
        "worst": min,
    }
    rows = list(map(row, zip(*(each.results for each in comparisons), strict=True)))
    for name, summarize in summaries.items():
        cells = [("", f"**{summarize([result.ratio() for result in each.results]):.2f}**") for each in comparisons]
        rows.append([name, *chain.from_iterable(cells)])
    return markdown(header, rows)


def ratio_table(comparisons: Sequence[Comparison]) -> str:
    """Only the ratios, with a row for each thread count."""
    rows = [
        [each.title(), *(f"{result.ratio():.2f}" for result in each.results), f"**{each.mean_ratio():.2f}**"]
        for each in comparisons
    ]
    return markdown(["ratio", *(result.model for result in comparisons[0].results), "geometric mean"], rows)


def replace_section(page: Path, name: str, text: str) -> None:
    """Replaces what lies between the lines <!-- begin NAME --> and <!-- end NAME -->."""
    begin, end = f"<!-- begin {name} -->\n", f"<!-- end {name} -->\n"
    before, _, rest = page.read_text().partition(begin)
    _, found, after = rest.partition(end)
    if not found:
        raise ValueError(f"{page} has no section marked {name}")
    page.write_text(f"{before}{begin}{text}{end}{after}")


def add_page_options(parser: argparse.ArgumentParser, section: str) -> None:
    parser.add_argument("--page", type=Path, help="a Markdown file whose marked section the results replace")
    parser.add_argument("--section", default=section, help="the NAME in <!-- begin NAME --> (default: %(default)s)")


def write_to_page(tables: str, options: argparse.Namespace) -> None:
    """If add_page_options' flags name a page, puts the tables there, with the processor that they were measured on."""
    if options.page:
        replace_section(options.page, options.section, f"{tables}\nMeasured on {processor()}.\n")


def publish(tables: str, options: argparse.Namespace) -> None:
    print(tables)
    write_to_page(tables, options)


def draw_chart(comparisons: Sequence[Comparison], path: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "", "font.family": "sans-serif"})
    names = [*(result.model for result in comparisons[0].results), "geometric mean"]
    figure = Figure(figsize=(7, 1.2 + 0.2 * len(names) * len(comparisons)), layout="constrained")
    axes = figure.subplots()
    height = 0.8 / len(comparisons)
    for index, each in enumerate(comparisons):
        places = [place - 0.4 + (index + 0.5) * height for place in range(len(names))]
        ratios = [*(result.ratio() for result in each.results), each.mean_ratio()]
        axes.bar_label(axes.barh(places, ratios, height, label=each.title()), fmt="%.2f", padding=2, fontsize=8)
    axes.axvline(1, color="black", linewidth=1)
    axes.set_yticks(range(len(names)), names)
    axes.invert_yaxis()
    axes.set_xlabel(f"Speed relative to the faster of {' and '.join(peer.name for peer in comparisons[0].peers)}")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    figure.savefig(path, metadata={"Date": None, "Creator": None})
