#include <gflags/gflags.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <iostream>
#include <map>
#include <numeric>
#include <string>
#include <vector>

#include "caffe2_lite/base/describe.h"
#include "caffe2_lite/base/function_ref.h"
#include "predictor/cli/common/command.h"
#include "predictor/cli/common/dimensions.h"
#include "predictor/cli/common/feeds.h"
#include "predictor/cli/common/flags.h"
#include "predictor/cli/common/results.h"
#include "predictor/cli/common/text.h"
#include "predictor/cli/running/trace.h"

DEFINE_int32(runs, 0, "the number of timed runs (default: two seconds' worth, and at least 10)");
DEFINE_string(trace, "", "write the operators' times as a trace that Perfetto opens");

namespace caffe2_lite::cli {
namespace {

// A phase goes on until it has had both.
struct Minimum {
  size_t runs;
  double seconds;
};

constexpr Minimum kWarmUp = {2, 0.2};
constexpr Minimum kTimed = {10, 2};
constexpr Minimum kProfiled = {3, 0.5};

// Keeps a trace at a few megabytes.
constexpr size_t kTracedOperators = 20000;

double SecondsOf(FunctionRef<void()> action) {
  const auto start = std::chrono::steady_clock::now();
  action();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

// The time of each call.
std::vector<double> Repeat(Minimum minimum, FunctionRef<void()> action) {
  std::vector<double> times;
  double total = 0;
  while (times.size() < minimum.runs || total < minimum.seconds) total += times.emplace_back(SecondsOf(action));
  return times;
}

// Makes up the inputs that `feeds` lacks, and prints them all.
BlobMap CompleteFeeds(const Predictor& predictor, BlobMap feeds) {
  Table table;
  for (const auto& [name, blob] : feeds) table.push_back({Printable(name), Describe(blob)});
  for (const std::string& name : MakeUpTheRest(predictor, feeds)) {
    table.push_back(
        {Printable(name), Describe(feeds.at(name)), StrCat("made up for ", Describe(predictor.blob_info(name)))});
  }
  std::cout << "Inputs\n" << Format(table);
  return feeds;
}

void PrintLatency(std::vector<double> times) {
  std::ranges::sort(times);
  const auto percentile = [&](size_t rank) { return Duration(times[(times.size() * rank + 99) / 100 - 1]); };
  const double mean = std::reduce(times.begin(), times.end()) / static_cast<double>(times.size());
  const Table table = {
      {"min", "p50", "p90", "p99", "max", "mean"},
      {Duration(times.front()), percentile(50), percentile(90), percentile(99), percentile(100), Duration(mean)}};
  std::cout << "\nLatency of " << Count(std::ssize(times), "run") << '\n' << Format(table, table[0].size());
}

void PrintProfile(const Profile& profile, size_t runs) {
  struct Total {
    double seconds = 0;
    int64_t operators = 0;
  };
  std::map<std::string, Total> by_type;
  double all = 0;
  for (const Profile::Entry& entry : profile.entries()) {
    by_type[entry.type].seconds += entry.seconds;
    by_type[entry.type].operators += 1;
    all += entry.seconds;
  }
  const auto time = [&](double seconds) { return Duration(seconds / static_cast<double>(runs)); };
  const auto share = [&](double seconds) {
    const int64_t permille = all > 0 ? std::lround(1000 * seconds / all) : 0;
    return StrCat(permille / 10, '.', permille % 10, '%');
  };

  Table table = {{"time", "share", "type", "name"}};
  for (const Profile::Entry& entry : profile.entries()) {
    table.push_back({time(entry.seconds), share(entry.seconds), entry.type, Printable(entry.name)});
  }
  std::cout << "\nOperators, in order (mean of " << runs << " separate runs)\n" << Format(table, 2);

  std::vector<std::pair<std::string, Total>> types(by_type.begin(), by_type.end());
  std::ranges::sort(types, std::greater(), [](const auto& type) { return type.second.seconds; });
  table = {{"time", "share", "count", "type"}};
  for (const auto& [type, total] : types) {
    table.push_back({time(total.seconds), share(total.seconds), StrCat(total.operators), type});
  }
  std::cout << "\nOperator types\n" << Format(table, 3);
}

int Bench(Operands operands) {
  if (operands.empty()) throw UsageError("a MODEL is needed");
  if (WasGiven("runs") && FLAGS_runs < 1) throw UsageError("--runs is ", FLAGS_runs, " but must be 1 or more");
  GivenDimensions();

  std::optional<Predictor> predictor;
  const double load = SecondsOf([&] { predictor = Predictor::Load(operands[0], EngineOptions()); });
  const BlobMap feeds = CompleteFeeds(*predictor, ReadFeeds(*predictor, operands.subspan(1)));
  RunOptions options = GivenRunOptions(*predictor);
  const auto run = [&] { predictor->RunBlobs(feeds, options); };
  const double first = SecondsOf(run);
  std::cout << "\nStart\n" << Format({{"load", Duration(load)}, {"first run", Duration(first)}}) << std::flush;

  Repeat(kWarmUp, run);
  PrintLatency(Repeat(FLAGS_runs > 0 ? Minimum{static_cast<size_t>(FLAGS_runs), 0} : kTimed, run));

  // Reading the clock around each operator takes time, so these runs are no part of the latency.
  Profile profile(FLAGS_trace.empty() ? 0 : kTracedOperators);
  options.profile = &profile;
  std::vector<Interval> runs;
  Repeat(kProfiled, [&] {
    const auto start = Profile::Clock::now();
    run();
    runs.push_back({start, Profile::Clock::now()});
  });
  PrintProfile(profile, runs.size());
  if (!FLAGS_trace.empty()) WriteTrace(profile, runs, FLAGS_trace);
  return kExitSuccess;
}

}  // namespace

Command BenchCommand() {
  return {
      .name = "bench",
      .synopsis = "MODEL [NAME=SOURCE | FILE ...]",
      .summary = "Measure a model's latency, and the time of each operator.",
      .details = R"(
Warms up, times whole runs, and then times each operator, as it stands after rewrites, in runs of its own.

Inputs are given as for "c2l run", and the others are made up: floats are uniform in [0, 1), and integers are 1. A free
dimension takes its size from --dims, or from a given input with a dimension of the same name, or else is 1.

  c2l bench model.onnx --dims=batch=8,sequence=128 --threads=1
)",
      .flags =
          WithEngineFlags(WithFeedFlags({{"runs", "N"}, {"trace", "FILE"}, {"fetch", "A,B"}, {"until", "OPERATOR"}})),
      .run = Bench,
  };
}

}  // namespace caffe2_lite::cli
