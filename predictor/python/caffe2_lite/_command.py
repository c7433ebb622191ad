"""The `c2l` command of an installed wheel."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and the program would inherit that.
    os.execv(Path(__file__).with_name("c2l"), ["c2l", *sys.argv[1:]])
