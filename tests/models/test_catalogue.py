"""The settings follow the catalogue, and the examples in docs/extending.md work."""

import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from tests.builders import extract_question, make_random_batch
from tests.models import cases, literal
from torch.testing import assert_close

from relvqa.errors import InputError
from relvqa.models.catalogue import ENCODERS, FUSIONS, Component
from relvqa.settings.params import validate_params

GUIDE_PATH = Path(__file__).parents[2] / "docs" / "extending.md"


@pytest.fixture
def examples():
    namespace = {}
    for code in re.findall(r"```python\n(?!# pipeline)(.*?)```", GUIDE_PATH.read_text(), re.DOTALL):
        exec(code, namespace)
    return namespace


def test_documented_standalone_encoder_runs(examples):
    assert examples["related"].shape == examples["features"].shape


def test_documented_fusion_and_encoder_match_their_references(examples, monkeypatch):
    for table, name, entry in [
        (FUSIONS, "mean", Component("guide:MeanFusion")),
        (ENCODERS, "context", Component("guide:ContextEncoder")),
        (sys.modules, "guide", SimpleNamespace(**examples)),
        (literal.EQUATIONS, "MeanFusion", examples["mean"]),
        (literal.EQUATIONS, "ContextEncoder", examples["context"]),
        (cases.FUSION_CASES, "mean", {"fusion": "mean"}),
        (cases.ENCODER_CASES, "context", ("context", {})),
    ]:
        monkeypatch.setitem(table, name, entry)
    batch, model = make_random_batch(), cases.make_small_regat("context", "mean")
    expected = [
        literal.compute_regat_logits(model, extract_question(batch, question))
        for question in range(6)
    ]
    assert_close(model(batch), torch.stack(expected))


def test_an_entry_in_the_catalogue_is_a_valid_setting_without_torch():
    script = (
        "import sys; from relvqa.models.catalogue import *;"
        "FUSIONS['mean'], ENCODERS['context'] = Component('a:b'), Component('c:d');"
        "from relvqa.settings.params import Params;"
        "variant = Params(model={'fusion': 'mean'}).get_variant('context');"
        "print(*variant.list_code()[1:], 'torch' in sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert output.split() == ["c:d", "a:b", "False"]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"model": {"fusion": "mutant"}}, "model.fusion: Input should be 'butd', 'mutan'"),
        ({"variants": {"x": {"like": "lstm"}}}, "variants.x.like: Input should be .*'bilstm'"),
        (
            {"variants": {"x": {"like": "imp", "model": {"attention": False}}}},
            "variants.x: imp has no graph to convolve over",
        ),
    ],
)
def test_unknown_model_is_rejected(values, message):
    with pytest.raises(InputError, match=message):
        validate_params(values, Path("params.yaml"))
