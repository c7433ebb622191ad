"""Tensors from CSV, JSON, literals, pipes and seeds, as people write them."""

import json
import os
import threading
from pathlib import Path

import numpy as np
import pytest

from programs import c2l, fetched, save_model

TABLE = [[1.5, -2, 3], [4, 0.25, 600]]
NAN = np.nan
PEOPLE = """g (float[N, 1] age, string[N] city) => (float[N, 1] a, string[N] c) {
    a = Identity(age)
    c = Identity(city)
}"""


def identity(declared: str = "float[N, 3]") -> Path:
    return save_model(f"g ({declared} x) => ({declared} y) {{ y = Identity(x) }}")


def write(text: str | bytes) -> str:
    Path("data").write_bytes(text.encode() if isinstance(text, str) else text)
    return "x=data"


@pytest.mark.parametrize(
    "text",
    [
        "1.5,-2,3\n4,0.25,600\n",
        "1.5, -2, +3\r\n4, .25, 6e2",
        "1.5,-2,3\r4,0.25,600\r",
        "\ufeffa,b,c\n1.5,-2,3\n4,0.25,600\n",
        "Readings of 3 sensors\n\na,b,c\n1.5,-2,3\n\n4,0.25,600\n\n",
        "Readings,,\n,,\nx1,x2,x3\n1.5,-2,3\n4,0.25,600\n",
        '"a","b, c","d"\n"1.5","-2","3"\n"4","0.25","600"\n',
        "a\tb\tc\n1.5\t-2\t3\n4\t0.25\t600\n",
        "a\tb\tc\n1,5\t-2\t3\n4\t0,25\t600\n",
        "a;b;c\n1,5;-2;3\n4;0,25;600\n",
        "sep=;\n1.5;-2;3\n4;0.25;600\n",
        "# x y z\n1.500e+00 -2.000e+00 3.000e+00\n4.000e+00 2.500e-01 6.000e+02\n",
        ",a,b,c\n0,1.5,-2,3\n1,4,0.25,600\n",
        ",0,1,2\n0,1.5,-2,3\n1,4,0.25,600\n",
        "a\tb\tc\r\n1.5\t-2\t3\r\n4\t0.25\t600\r\n".encode("utf-16"),
        "température,b,c\n1.5,-2,3\n4,0.25,600\n",
        "1.5,-2,3,\n4,0.25,600,\n",
        ",a,b,c,,\r\n,1.5,-2,3,,\r\n,4,0.25,600\r\n",
        "1.5 -2  3 \n 4 0.25 600 \n",
        "[[1.5, -2, 3], [4, 0.25, 600]]",
        '\ufeff{\r\n  "x": [[1.5, -2, 3], [4, 0.25, 6e2]]\r\n}\r\n',
        '{"dtype": "float64", "shape": [2, 3], "data": [1.5, -2, 3, 4, 0.25, 600]}',
    ],
)
def test_each_way_to_save_a_table_gives_the_same_tensor(text: str | bytes) -> None:
    assert fetched(identity(), write(text)) == {"y": TABLE}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b,c\n1,2,3\n4,5\n7,8,9\n", "line 3 ends at column 2 but line 2 at column 3"),
        ("a,b,c\n1,2,3\n4,5", "line 3 ends at column 2 but line 2 at column 3"),
        ("a,b,c\n1\n2\n3\n", "the header in line 1 ends at column 3"),
        ('1,2,3\n""\n4,5,6\n', "line 2 ends at column 1 but line 1 at column 3"),
        ("1,2,3\n#4,5,6\n7,8,9\n", 'line 2, column 1: "#4" is not a number'),
        ("#1,2,3\n4,5,6\n", 'line 1, column 1: "#1" is not a number'),
        ("#,2,3\n4,5,6\n", 'line 1, column 1: "#" is not a number'),
        ("#a,2,3\n4,5,6\n", 'line 1, column 1: "#a" is not a number'),
        ("1,2,3\n# note\n4,5,6\n", "a comment must stand above the table"),
        ("lost,NA,NA\n4,5,6\n", 'line 1, column 1: "lost" is not a number'),
        ("lost,2,\n4,5,6\n", "the header in line 1 ends at column 2"),
        ("Readings,,\n,,\n4,5,6\n", "line 2 may be a gap below the title or a row of missing values"),
        ("a,b,c\n1,2,3\n".encode("cp1252") + b"4,5,6\xa0\n", "line 3 is not UTF-8"),
        ("1,2,3\n4,5x,6\n", 'line 2, column 2: "5x" is not a number'),
        ("1,2O,3\n4,5,6\n", 'line 1, column 2: "2O" is not a number'),
        ("NA,NA,NA\n4,5,6\n", 'line 1, column 1: "NA" is not a number'),
        ("a,b,c\nx1,2,\n4,5,6\n", 'line 2, column 1: "x1" is not a number'),
        ("a,b,c\nlost,lost,lost\n4,5,6\n", 'line 2, column 1: "lost" is not a number'),
        ("a,b,c,d\n1,2,3,\n4,5,6,\n", "a table of 2 by 4, which does not fit"),
        ("a,b,c,d\n,1,2,3\n,4,5,6\n", "a table of 2 by 4, which does not fit"),
        ("a,b\n0,1.5,2.5\n1,3.5,4.5\n", "the header in line 1 ends at column 2"),
        ("1,2,3\nTotal,5,6\n", 'line 2, column 1: "Total" is not a number'),
        ('"1,234",2,3\n', "may have a decimal comma or one for thousands"),
        ("1,5;2.5;3\n", "use one decimal mark"),
        ("0,1,2\n0.5,0.5,0.5\n", "line 1 may be data or the numbers of the columns"),
        ("1,2,1e40\n", "line 1, column 3: float32 cannot hold 1e40"),
        ('1,2,"3\n', "line 1: a quote is never closed"),
        ("1,2\n3,4\n", 'a table of 2 by 2, which does not fit "x", float32[N,3]'),
        ("\n\n", "empty"),
        ("[[1, 2, 3], [4, 5]]", "element [1] must be an array of 3"),
        ("[[1, null, 3]]", "element [0,1] is null"),
        ("[[1, 2, 3],\n[4, 5 6]]", "line 2"),
        ("[" * 100000, "JSON"),
        ('{"dtype": "float32", "shape": [2, 3], "data": [1]}', "do not make float32[2,3]"),
    ],
    ids=lambda text: text[:30],
)
def test_a_doubtful_table_is_refused_with_the_place_and_the_cause(text: str | bytes, message: str) -> None:
    assert message in c2l("run", identity(), write(text), status=1).stderr


@pytest.mark.parametrize(
    ("declared", "source", "expected"),
    [
        ("float", "2.5", 2.5),
        ("float[3]", "1,2,3", [1, 2, 3]),
        ("float[N, 3]", "[1,2,3]", [[1, 2, 3]]),
        ("float[N, 2, 2]", "1,2,3,4", [[[1, 2], [3, 4]]]),
        ("int64[batch, tokens]", "101,9007199254740993", [[101, 9007199254740993]]),
        ("uint8[2]", "[2.55e2,0]", [255, 0]),
        ("bool[2]", "[true,0]", [True, False]),
        ("string[2]", '["a,b","1"]', ["a,b", "1"]),
    ],
)
def test_a_literal_takes_the_declared_type_and_shape(declared: str, source: str, expected) -> None:
    assert fetched(identity(declared), f"x={source}") == {"y": expected}


@pytest.mark.parametrize(("declared", "source"), [("uint8[1]", "256"), ("uint8[1]", "-1"), ("int64[1]", "0.5")])
def test_a_literal_must_fit(declared: str, source: str) -> None:
    assert f"cannot hold {source}" in c2l("run", identity(declared), f"x={source}", status=1).stderr


def test_a_header_gives_each_input_its_column() -> None:
    write('id;city;age\n7;"Köln; Deutz";31,5\n;;\n#8;Bonn;40\n')
    assert fetched(save_model(PEOPLE), "data") == {"a": [["31.5"], ["NaN"], ["40.0"]], "c": ["Köln; Deutz", "", "Bonn"]}


@pytest.mark.parametrize(
    ("declared", "text", "expected"),
    [
        ("float[N]", "x\n1,5\n2,25\n", [1.5, 2.25]),
        ("float[N, 1]", "id,x\n1,10\n2,20\n", [[10], [20]]),
        ("string[N]", '"Great" movie, really\nx\n""\n', ['"Great" movie, really', "x", ""]),
        ("string[N]", 'id,x\n1,"a, b"\n', ["a, b"]),
    ],
)
def test_an_input_of_one_column(declared: str, text: str, expected: list) -> None:
    assert fetched(identity(declared), write(text)) == {"y": expected}


@pytest.mark.parametrize("text", ["<0.1\n2\n", "O.5\n2\n", "v\nlost\n3\n", "#1\n2\n", "1\n#2\n3\n", '""\nv\n1\n'])
def test_one_column_loses_no_value(text: str) -> None:
    assert ", column 1: " in c2l("run", identity("float[N]"), write(text), status=1).stderr


@pytest.mark.parametrize(
    ("declared", "text", "expected"),
    [
        ("float[N, 3]", "a,b,c\n,,\n1,,3\n\n,,\n", [[NAN] * 3, [1, NAN, 3], [NAN] * 3]),
        ("float[N, 3]", ",,\r\n1,2,3\r\n", [[NAN] * 3, [1, 2, 3]]),
        ("float[N, 3]", "a,b,c\n,,\n", [[NAN] * 3]),
        ("float[N, 3]", "a;b;c\n1,5;;\n", [[1.5, NAN, NAN]]),
        ("float[N, 3]", "1\t\t\n2\t\t\n3\t\t\n", [[1, NAN, NAN], [2, NAN, NAN], [3, NAN, NAN]]),
        ("float[N, 3]", "a\tb\tc\n\t\t\n1\t2\t3\n", [[NAN] * 3, [1, 2, 3]]),
        ("float[N, 3]", ",0,1\n4,5,6\n", [[NAN, 0, 1], [4, 5, 6]]),
        ("float[N, 2]", ",a,b\n0,,\n1,2,\n", [[NAN, NAN], [2, NAN]]),
        ("double[N, M]", "a,b\n1,\n2,\n", [[1, NAN], [2, NAN]]),
        ("float16[N]", 'v\n1\n""\n3\n""\n', [1, NAN, 3, NAN]),
        ("float[N]", "x\r\n\r\n1\r\n\r\n3\r\n\r\n", [NAN, 1, NAN, 3]),
        ("float[N, 1]", "\n1\n\n3\n", [[NAN], [1], [NAN], [3]]),
        ("float[N]", '""\n1\n', [NAN, 1]),
        ("float[N]", "Some readings\n\nx\n1\n\n3\n", [1, NAN, 3]),
        ("float[N]", "weight in kg\n\n3\n", [NAN, 3]),
        ("float[N]", "id,x\n1,\n,\n3,4\n", [NAN, NAN, 4]),
    ],
)
def test_an_empty_cell_is_nan_and_keeps_its_row(declared: str, text: str, expected: list) -> None:
    np.testing.assert_array_equal(np.array(fetched(identity(declared), write(text))["y"], float), expected)


@pytest.mark.parametrize(
    ("declared", "text", "expected"),
    [
        ("string[N]", "#1\n\nb\n# c\n", ["#1", "", "b", "# c"]),
        ("string[N]", '"Good, but\nlong\n"Bad" too\n', ['"Good, but', "long", '"Bad" too']),
        ("string[N]", 'x\n"two\nlines"\n\nb\n', ["two\nlines", "", "b"]),
        ("string[N, 2]", "a,\n,\n#,d\n", [["a", ""], ["", ""], ["#", "d"]]),
    ],
)
def test_no_line_of_text_is_lost(declared: str, text: str, expected: list) -> None:
    assert fetched(identity(declared), write(text)) == {"y": expected}


@pytest.mark.parametrize(
    ("declared", "text", "message"),
    [
        ("int64[N, 2]", "1,2\n,\n", "line 2, column 1: the value is missing"),
        ("int64[N]", "1\n\n3\n", "line 2, column 1: the value is missing"),
        ("string[N, 2]", "a,b\nc\n", "line 2 ends at column 1 but line 1 at column 2"),
        ("float[N, M]", "1,2,\n3,4,\n", "column 3 is empty in every line"),
        ("float[N]", "1\n2\nx\n3\n", "line 1 may be a row of values, but stands above the header in line 3"),
    ],
)
def test_what_cannot_be_a_row_is_an_error(declared: str, text: str, message: str) -> None:
    assert message in c2l("run", identity(declared), write(text), status=1).stderr


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("age,town\n40,Paris\n", 'the header in line 1 has no column "city"'),
        ("years;town\n40;Paris\n", 'the model needs "age", "city"'),
        ("age,city,age\n40,Paris,4\n", 'more than one column "age"'),
        ("age,city\n40,Paris\n4", "line 3 ends at column 1 but line 2 at column 2"),
        ("age,city\n40,Paris,France\n", "line 2 ends at column 3 but the header at column 2"),
        ("31,Bonn\nage,city\n40,Paris\n", "line 1 may be a row of values"),
        ("age,city\r\n40,München\r\n".encode("cp1252"), 'line 2 is not UTF-8: it holds the byte "\\xfc"'),
    ],
)
def test_named_columns_must_be_whole(text: str | bytes, message: str) -> None:
    write(text)
    assert message in c2l("run", save_model(PEOPLE), "data", status=1).stderr


def test_a_bare_file_never_feeds_an_output() -> None:
    model = save_model("g (float[1] x) => (float[1] y) { y = Neg(x) }")
    assert fetched(model, '{"y": [2]}') == {"y": [-2]}
    assert 'also holds the output "y"' in c2l("run", model, '{"x": [1], "y": [2]}', status=1).stderr
    assert "more than once" in c2l("run", model, 'x={"x": [1]} {"x": [2]}', status=1).stderr


def test_json_results_go_in_again_through_standard_input() -> None:
    text = c2l("run", identity(), "x=[[NaN,-Infinity,0.1]]", "--format=json").stdout
    assert json.loads(text)["data"] == ["NaN", "-Infinity", 0.1]
    assert c2l("run", "model.onnx", "x=-", "--format=json", stdin=text).stdout == text


def test_json_takes_non_finite_numbers_without_quotes_and_leaves_strings_alone() -> None:
    words = ["NaN", 'a "NaN" or -Infinity', "\\", "inf"]
    write(json.dumps({"city": [[word] for word in words], "age": [[NAN], [np.inf], [-np.inf], [-0.5]]}))
    model = save_model(PEOPLE.replace("string[N]", "string[N, 1]"))
    assert fetched(model, "data") == {"a": [["NaN"], ["Infinity"], ["-Infinity"], ["-0.5"]], "c": [[w] for w in words]}


@pytest.mark.parametrize(
    ("declared", "source", "expected"),
    [
        # The nearest float64 of each lies midway between two float32s.
        ("float[1]", "[7.038531e-26]", np.array([0x15AE43FD], "u4").view("f4")),
        ("float[1]", f"[{2**60 + 2**36 + 1}]", np.array([2**60 + 2**37], "f4")),
        ("float[3]", "[3.4028235e38, 1e-45, 1e-60]", np.array([np.finfo("f4").max, 2.0**-149, 0], "f4")),
        ("double[2]", "[0.1, 1.7976931348623157e308]", np.array([0.1, np.finfo("f8").max])),
        ("int64[2]", f"[{-(2**63)}, {2**63 - 1}]", np.array([-(2**63), 2**63 - 1])),
        ("uint64[2]", f"[{2**64 - 1}, 2e3]", np.array([2**64 - 1, 2000], "u8")),
        ("float[N, M]", "[[], []]", np.zeros((2, 0), "f4")),
        ("string[3]", "[1, 2.5, true]", np.array(["1", "2.5", "true"])),
    ],
)
def test_json_numbers_are_rounded_once(declared: str, source: str, expected: np.ndarray) -> None:
    c2l("run", identity(declared), f"x={source}", "--out=out")
    np.testing.assert_array_equal(np.load("out/output_0.npy"), expected, strict=True)


@pytest.mark.parametrize(
    ("declared", "number"),
    [("int64", str(2**63)), ("uint64", "-1"), ("int8", "128"), ("int32", "0.5"), ("int64", "NaN"), ("float", "1e+39")],
)
def test_json_numbers_must_fit(declared: str, number: str) -> None:
    message = c2l("run", identity(f"{declared}[2]"), f"x=[0, {number}]", status=1).stderr
    assert "element [1]: " in message
    assert f"cannot hold {number}" in message


def test_reads_a_pipe() -> None:
    os.mkfifo("pipe")
    threading.Thread(target=Path("pipe").write_text, args=["1,2,3"], daemon=True).start()
    assert fetched(identity(), "x=pipe") == {"y": [[1, 2, 3]]}


def test_random_data_follows_its_seed() -> None:
    first = fetched(identity(), "x=random", "--dims=N=50", "--seed=1")["y"]
    assert np.shape(first) == (50, 3)
    assert 0 <= np.min(first) < 0.1 < 0.9 < np.max(first) < 1
    assert fetched("model.onnx", "--random", "--dims=N=50", "--seed=1")["y"] == first
    assert fetched("model.onnx", "--random", "--dims=N=50", "--seed=2")["y"] != first


@pytest.mark.parametrize(
    ("declared", "array"),
    [("float[2]", np.array([0.1, np.inf])), ("int32[2]", np.array([-(2**31), 5])), ("float[2]", np.array([2**24, 5]))],
)
def test_float64_and_integers_that_fit_are_converted(declared: str, array: np.ndarray) -> None:
    np.save("x.npy", array)
    c2l("run", identity(declared), "x.npy", "--out=out")
    dtype = {"float[2]": np.float32, "int32[2]": np.int32}[declared]
    np.testing.assert_array_equal(np.load("out/output_0.npy"), array.astype(dtype), strict=True)


@pytest.mark.parametrize(
    ("declared", "array", "message"),
    [
        ("int32[2]", np.array([1, 2**31]), "is int64[2] but the model takes int32[2], which cannot hold its element 1"),
        ("float[1]", np.array([2**24 + 1]), "cannot hold its element 0, 16777217"),
        ("float[1]", np.array([1e300]), "is float64[1] but the model takes float32[1], which cannot hold"),
        ("float16[1]", np.array([0.1], np.float32), "is float32[1] but the model takes float16[1]"),
        ("int64[1]", np.array([1.0]), "is float64[1] but the model takes int64[1]"),
    ],
)
def test_any_other_loss_is_refused(declared: str, array: np.ndarray, message: str) -> None:
    np.save("x.npy", array)
    assert message in c2l("run", identity(declared), "x.npy", status=1).stderr
