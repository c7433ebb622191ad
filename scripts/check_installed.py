"""Checks an installed or unpacked package, given its c2l: that it has its notices, and that it serves a model.

It needs only the standard library, and examples/digits.

usage: check_installed.py C2L
"""

import json
import re
import subprocess
import sys
from http import HTTPStatus
from http.client import HTTPConnection
from pathlib import Path
from threading import Timer

DIGITS = Path(__file__).resolve().parents[1] / "examples/digits"
HANG_SECONDS = 60

# From the folder above c2l's: in a Debian package or an installed tree, an unpacked wheel, and a virtual environment.
NOTICE_FOLDERS = [
    "share/doc/caffe2-lite",
    "caffe2_lite-*.dist-info/licenses",
    "lib/python*/site-packages/caffe2_lite-*.dist-info/licenses",
]


def require(condition: object, complaint: str) -> None:
    if not condition:
        sys.exit(f"Failed: {complaint}")


def check_notices(c2l: Path) -> None:
    root = c2l.resolve().parents[1]
    folders = [folder for pattern in NOTICE_FOLDERS for folder in root.glob(pattern)]
    require(folders, f"there are no notices under {root}")
    for folder in folders:
        # Besides those that have a folder: two that leave no file in any package, and the files in a wheel.
        names = {library.name for library in folder.glob("third-party/*")} | {"eigen", "openblas"}
        names |= {file.name.partition(".")[0].rpartition("-")[0] for file in folder.glob("../../caffe2_lite.libs/*")}
        for name in sorted(names):
            library = folder / "third-party" / name
            notice = library / "copyright"
            require(notice.is_file() and notice.stat().st_size > 0, f"{folder} has no notice for {name}")
            require(not (library / "MISSING").exists(), f"{folder} lacks a part of the notice for {name}")
        print(f"{folder} has the notices of {len(names)} libraries")


def check_answer(port: int) -> None:
    rows = [[int(word) for word in line.split()] for line in (DIGITS / "held_out.txt").read_text().splitlines()[:10]]
    labels = [row[0] for row in rows]
    pixels = [pixel for row in rows for pixel in row[1:]]
    request = {"inputs": [{"name": "images", "datatype": "FP32", "shape": [len(rows), 8, 8], "data": pixels}]}
    connection = HTTPConnection("127.0.0.1", port, timeout=HANG_SECONDS)
    connection.request("POST", "/v2/models/digits/infer", json.dumps(request), {"Content-Type": "application/json"})
    response = connection.getresponse()
    body = response.read().decode()
    connection.close()
    require(response.status == HTTPStatus.OK, f"the server answered {response.status}: {body}")

    [output] = json.loads(body)["outputs"]
    found = (output["name"], output["datatype"], output["shape"])
    require(found == ("probabilities", "FP32", [len(rows), 10]), f"the output is {found}")
    data = output["data"]
    digits = [max(range(10), key=data[start : start + 10].__getitem__) for start in range(0, len(data), 10)]
    require(digits == labels, f"the server read {digits}, but the digits are {labels}")


def check_server(c2l: Path) -> None:
    command = [c2l, "serve", DIGITS / "model.onnx", "--http=127.0.0.1:0"]
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True) as server:
        watchdog = Timer(HANG_SECONDS, server.kill)
        watchdog.start()
        try:
            assert server.stdout
            announcements = (re.fullmatch(r"Serving on http://127\.0\.0\.1:(\d+)\n", line) for line in server.stdout)
            port = next((int(match[1]) for match in announcements if match), 0)
            require(port, "the server ended or hung before it was ready")
            check_answer(port)
            server.terminate()
            server.communicate()
            require(server.returncode == 0, f"after SIGTERM the server's exit status is {server.returncode}")
        finally:
            watchdog.cancel()
            server.kill()
    print(f"{c2l} served a model, and its answers are right")


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    c2l = Path(sys.argv[1]).absolute()
    require(c2l.is_file(), f"there is no {c2l}")
    check_notices(c2l)
    check_server(c2l)


if __name__ == "__main__":
    main()
