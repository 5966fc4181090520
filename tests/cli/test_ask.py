import subprocess
import sys
from pathlib import Path

import pytest

from relvqa.cli.ask import format_text, get_figure_paths
from relvqa.errors import InputError
from relvqa.inference.reply import Answer, Reply


def test_replies_are_laid_out_with_their_control_characters_escaped():
    answers = [Answer("café\x1b[2J\n\x9b\u202e", 1, 1), Answer("no", 0.0123, 0)]
    replies = [Reply("Is\rit?", answers, ["Both."]), Reply("Why?", answers[1:], ["Both.", "One."])]
    assert format_text(replies, [Path("a.png"), Path("b.png")]).split("\n") == [
        r"Is\rit?",
        r"  100.0%  café\x1b[2J\n\x9b\u202e",
        "    1.2%  no",
        "  Explained in a.png",
        "",
        "Why?",
        "    1.2%  no",
        "  Note: One.",
        "  Explained in b.png",
        "",
        "Note: Both.",
    ]


def test_explanation_never_overwrites_the_image():
    assert get_figure_paths(Path("why.PNG"), 1, Path("a.png")) == [Path("why.PNG")]
    for name, count, message in ("a-2.png", 1, "overwrite"), ("a.png", 2, "overwrite"):
        with pytest.raises(InputError, match=message):
            get_figure_paths(Path(name).absolute(), count, Path("a-2.png"))
    with pytest.raises(InputError, match="writes a PNG"):
        get_figure_paths(Path("params.yaml"), 1, Path("a.png"))


def test_slow_imports_are_deferred():
    script = (
        "import sys, relvqa.cli.main; assert not {'numpy', 'pydantic'} & {*sys.modules};"
        "import relvqa.cli.ask, relvqa.inference.export; assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
