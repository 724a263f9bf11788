import pytest

from rhythms.model.ansi import plain, with_only_colours


@pytest.mark.parametrize(
    ("printed", "shown"),
    [
        ("\x1b[31mred\x1b[0m", "\x1b[31mred\x1b[0m"),
        ("a\x1b[2Jb\x9b1Ac", "abc"),
        ("\x1b]0;title\x07text", "text"),
        ("\x1b]8;;http://example.org\x1b\\link\x1b]8;;\x1b\\", "link"),
        ("10%\r50%\r100%\r\nnext", "100%\nnext"),
        ("bell\a \u202e \udcff \x1b", "bell\\x07 \\u202e \\xff \\x1b"),
    ],
)
def test_only_colours_are_left(printed, shown):
    assert with_only_colours(printed) == shown
    assert plain(printed) == shown.replace("\x1b[31m", "").replace("\x1b[0m", "")
