"""What reaches a terminal or a pipe."""

import os
import pty
import subprocess

from rich.cells import cell_len

from rhythms import Cron, Rhythm
from tests.support.command import RHYTHMS


def test_control_codes_in_data_are_spelt_out(rhythms, engine):
    engine.on("x", name="parrot")(lambda signal: signal.payload["text"])
    engine.on("x", name="grump")(lambda signal: exec(f"raise OSError({signal.payload['text']!r})"))
    engine.emit("x", {"text": "\x1b[2J\x9b\u202e\rbell\a"})
    engine.run_until_idle()
    for argv in (["signals"], ["logs"], ["runs"], ["runs", "1"], ["status"], ["logs", "--json"]):
        out = rhythms(*argv, engine=engine).out
        assert "bell" in out
        assert out.replace("\n", "").isprintable()


def test_tables_fit_80_columns_and_cut_no_name(rhythms, engine):
    for name in ("朝のまとめ", "a.rather.long.name.for.a.rhythm"):
        engine.rhythms.put(Rhythm(name, Cron("*/7 3-9 1,15 JAN-JUN MON", "America/Los_Angeles")))
        out = rhythms("list", engine=engine).out
        assert name in out
        assert max(map(cell_len, out.splitlines())) <= 80


def test_a_pipe_gets_each_row_on_one_line(rhythms, folder, monkeypatch):
    rhythms("add", "a.rather.long.name.for.a.rhythm", "*/7 3-9 1,15 JAN-JUN MON")
    monkeypatch.delenv("COLUMNS")
    # Given no `env`, a child would inherit the COLUMNS that readline sets behind Python's back.
    lines = subprocess.check_output([*RHYTHMS, "list"], text=True, env=os.environ).splitlines()
    assert [line.split()[0] for line in lines[1:]] == ["a.rather.long.name.for.a.rhythm", "pulse"]


def test_colour_is_for_terminals_that_want_it(rhythms, folder):
    def on_terminal(**variables):
        ours, theirs = pty.openpty()
        environment = os.environ | {"TERM": "xterm", "NO_COLOR": ""} | variables
        subprocess.run([*RHYTHMS, "list"], stdout=theirs, env=environment, check=True)
        try:
            return os.read(ours, 4096)
        finally:
            os.close(ours)
            os.close(theirs)

    rhythms("apply")
    assert b"\x1b[32mactive" in on_terminal()
    assert b"\x1b" not in on_terminal(NO_COLOR="1")
    assert "\x1b" not in rhythms("list").out


def test_an_ascii_locale_and_a_closed_pipe_show_no_traceback(rhythms, folder):
    rhythms("add", "朝", "--in", "1h")
    for encoding in ("ascii", "latin-1"):
        environment = os.environ | {"PYTHONIOENCODING": encoding}
        assert b"pulse" in subprocess.check_output([*RHYTHMS, "list"], env=environment)
    reader, writer = os.pipe()
    os.close(reader)
    ended = subprocess.run([*RHYTHMS, "next", "@daily"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert ended.stderr == b""
