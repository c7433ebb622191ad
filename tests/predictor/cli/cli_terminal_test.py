"""c2l shell on a pseudo-terminal, as a person uses it."""

import os
from contextlib import contextmanager
from pathlib import Path

import pexpect

from programs import BIN, HANG_SECONDS, save_model
from text_models import COUNTING

PROMPT = "c2l> "
UP = "\x1b[A"
MODEL = """g (float[2] input) => (float[2] y) {
    layer_negative = Neg(input)
    layer_positive = Relu(layer_negative)
    y = Abs(layer_positive)
}"""


class Terminal:
    def __init__(self, child: pexpect.spawn) -> None:
        self.child = child
        self.wait()

    def wait(self) -> str:
        """What was shown before the next prompt. The prompt may come before the terminal takes single keys."""
        self.child.expect_exact(PROMPT)
        assert self.child.waitnoecho(HANG_SECONDS)
        return self.child.before

    def type(self, keys: str) -> str:
        self.child.send(keys)
        return self.wait()


@contextmanager
def shell(*arguments: str):
    environment = os.environ | {"HOME": str(Path.cwd()), "XDG_STATE_HOME": "", "TERM": "xterm", "LC_ALL": "C.UTF-8"}
    child = pexpect.spawn(
        str(BIN / "c2l"), ["shell", *arguments], env=environment, encoding="utf-8", timeout=HANG_SECONDS
    )
    with child:
        yield Terminal(child)
        child.sendeof()
        child.expect(pexpect.EOF)
    assert child.exitstatus == 0


def test_tab_completes_commands_files_and_blobs() -> None:
    save_model(MODEL, "my módels/net.onnx")
    with shell() as terminal:
        assert "float32[2]" in terminal.type("lo\tmy\tn\t\r")
        terminal.type("fee\tin\t[1, -2]\r")
        assert "layer_positive: float32[2] = [0, 2]" in terminal.type("fet\tla\tp\t\r")
        choices = terminal.type("fetch layer_\t")
        assert "layer_negative" in choices
        assert "layer_positive" in choices
        assert "layer_negative: float32[2] = [-1, 2]" in terminal.type("n\t\r")


def test_tab_shows_and_inserts_control_codes_as_escapes() -> None:
    for name in "net\u202e\x9b\x07a", "net\u202e\x9b\x07b":
        save_model(MODEL, name)
    with shell() as terminal:
        shown = terminal.type("load net\t\t") + terminal.type("a\r")
    assert r"net\u202e\u009b\x07b" in shown
    assert "float32[2]" in shown
    assert not set(shown) & set("\u202e\x9b\x07")


def test_an_error_and_ctrl_c_leave_the_shell_as_it_was() -> None:
    with shell(str(save_model(MODEL))) as terminal:
        terminal.type("feed input=[1, -2]\r")
        assert 'Did you mean "layer_positive"' in terminal.type("fetch layer_postive\r")
        terminal.child.send("reset")
        terminal.child.expect_exact("reset")
        terminal.type("\x03")
        assert "y: float32[2] = [0, 2]" in terminal.type("fetch\r")


def test_ctrl_c_stops_a_run() -> None:
    with shell(str(save_model(COUNTING))) as terminal:
        terminal.child.send(f"feed n={2**60}; blobs; run\n")
        terminal.child.expect_exact("int64")
        assert "error: interrupted" in terminal.type("\x03")
        assert "3" in terminal.type("feed n=3; run; fetch y\n").split("y:")[1]


def test_history_lasts_from_one_run_to_the_next() -> None:
    model = str(save_model(MODEL))
    with shell(model) as terminal:
        terminal.type("feed input=[-3, -4]; fetch\r")
        assert "[3, 4]" in terminal.type(UP + "\r")
    with shell(model) as terminal:
        assert "[3, 4]" in terminal.type(UP + "\r")
