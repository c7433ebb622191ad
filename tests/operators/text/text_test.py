"""The operators on strings, against Python's own string methods."""

from collections import Counter
from itertools import product
from typing import Any

import numpy as np
import pytest

from caffe2_lite import Error
from single_node import Node, assert_close, run, strings


def test_concat_broadcasts() -> None:
    a, b = strings([["é"], [""]]), strings(["a", "日本", "x" * 99])
    assert_close(run("StringConcat", a, b), a + b)
    assert run("StringConcat", strings([]), strings("a")).shape == (0,)


@pytest.mark.parametrize(("action", "change"), [("LOWER", str.lower), ("UPPER", str.upper), ("NONE", str)])
def test_normalizer_knows_unicode(action: str, change: Any) -> None:
    x = strings([["Понедельник", "École", "ÉTÉ", "", "Ǆungla 𐐀"]])
    y = run("StringNormalizer", x, case_change_action=action, stopwords=["été"], locale="xx_XX.UTF-8")
    assert y.tolist() == [[change(word) for word in x[0] if word != "ÉTÉ"]]


def test_normalizer_changes_one_character_for_one_and_follows_turkish() -> None:
    assert run("StringNormalizer", strings(["grüßen"]), case_change_action="UPPER").tolist() == ["GRÜßEN"]
    assert run("StringNormalizer", strings(["iI"]), case_change_action="UPPER", locale="tr_TR").tolist() == ["İI"]


@pytest.mark.parametrize("limit", [-1, 0, 1, 2])
@pytest.mark.parametrize("delimiter", ["", ",", "→,"])
def test_split_is_pythons(delimiter: str, limit: int) -> None:
    texts = ["", " ", "a,,b,", "\tx\u3000y \n z,é", "→,→→, →,"]
    expected = [text.split(delimiter or None, limit) for text in texts]
    y, counts = Node("StringSplit", strings(texts), outputs=2, delimiter=delimiter, maxsplit=limit).results()
    assert counts.tolist() == [len(pieces) for pieces in expected]
    assert y.tolist() == [pieces + [""] * (max(counts) - len(pieces)) for pieces in expected]


def test_split_drops_the_whitespace_after_the_remainder() -> None:
    assert run("StringSplit", strings(" a b  c "), outputs=2, maxsplit=1).tolist() == ["a", "b  c"]


def test_regex_matches_characters_and_whole_strings() -> None:
    assert run("RegexFullMatch", strings(["é1", "é12", "11", ""]), pattern=r"\pL\d").tolist() == [1, 0, 0, 0]


def tokenize(texts: list[str], mark: int = 0, mincharnum: int = 1, **attributes: Any) -> Any:
    options = {"mark": mark, "mincharnum": mincharnum, "pad_value": "#"}
    return run("com.microsoft::Tokenizer", strings(texts), **options, **attributes).tolist()


def test_tokenizer() -> None:
    assert tokenize(["ab é, éé", ""], tokenexp=r"\pL*", mincharnum=2) == [["ab", "éé"], ["#", "#"]]
    assert tokenize(["a b;;c", "d"], separators=[";", " "]) == [["a", "b", "c"], ["d", "#", "#"]]
    assert tokenize(["é\n", ""], separators=[""], mark=1) == [["\2", "é", "\n", "\3"], ["\2", "\3", "#", "#"]]


@pytest.mark.parametrize("mode", ["TF", "IDF", "TFIDF"])
@pytest.mark.parametrize(("shortest", "longest", "skips"), [(1, 3, 0), (1, 2, 2), (2, 3, 2**62)])
def test_tf_idf_counts_skip_grams(mode: str, shortest: int, longest: int, skips: int) -> None:
    rng = np.random.default_rng(0)
    grams = [gram for n in (1, 2, 3) for gram in product("ab", repeat=n)]
    columns, weights = rng.permutation(len(grams) + 2)[: len(grams)], rng.integers(1, 9, len(grams)) / 4
    x = rng.choice(list("abc"), (3, 12)).astype(object)

    expected = np.zeros((len(x), max(columns) + 1), np.float32)
    for row, tokens in zip(expected, x, strict=True):
        found = Counter(
            tuple(tokens[first::step][:n])
            for n in range(shortest, longest + 1)
            for step in range(1, 2 if n == 1 else min(skips, len(tokens)) + 2)
            for first in range(len(tokens) - (n - 1) * step)
        )
        counts = np.array([found[gram] for gram in grams])
        row[columns] = {"TF": counts, "IDF": (counts > 0) * weights, "TFIDF": counts * weights}[mode]

    lengths = {"min_gram_length": shortest, "max_gram_length": longest, "max_skip_count": skips}
    pool = {"pool_strings": [token for gram in grams for token in gram], "ngram_counts": [0, 2, 10]}
    attributes = {"mode": mode, "ngram_indexes": columns.tolist(), "weights": weights.tolist(), **lengths, **pool}
    assert_close(run("TfIdfVectorizer", x, **attributes), expected)
    assert_close(run("TfIdfVectorizer", x[0, :0], **attributes), expected[0] * 0)


POOL = {"min_gram_length": 1, "max_gram_length": 2, "max_skip_count": 0, "pool_strings": ["a", "b", "c"]}


@pytest.mark.parametrize(
    ("op_type", "attributes", "message"),
    [
        ("RegexFullMatch", {"pattern": "(?=a)"}, "no regular expression"),
        ("StringNormalizer", {"stopwords": [b"\xc3("]}, "not UTF-8"),
        ("StringNormalizer", {}, r"must be \[C\] or \[1,C\]"),
        ("TfIdfVectorizer", {**POOL, "ngram_counts": [0, 4]}, "ngram_counts must ascend"),
        ("TfIdfVectorizer", {**POOL, "ngram_counts": [0, 2]}, "leaves 1 elements"),
        ("TfIdfVectorizer", {**POOL, "ngram_counts": [0, 1], "ngram_indexes": [0]}, "1 elements for 2 n-grams"),
        ("TfIdfVectorizer", {**POOL, "ngram_counts": [0, 1], "ngram_indexes": [0, -1]}, "negative"),
    ],
)
def test_refusals(op_type: str, attributes: dict[str, Any], message: str) -> None:
    with pytest.raises(Error, match=message):
        run(op_type, strings([["a"], ["b"]]), **attributes)
