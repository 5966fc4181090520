from pathlib import Path

import pytest

from relvqa.cli.project import build_preset_params
from relvqa.errors import InputError
from relvqa.settings.params import load_params
from relvqa.settings.render import render_params

REPOSITORY_ROOT = Path(__file__).parents[2]


def load_text(text):
    Path("params.yaml").write_bytes(text.encode())
    return load_params()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("train: {epoch: 3}", "train.epoch: no such setting; did you mean epochs?"),
        ("trian: {}", "trian: no such setting; did you mean train?"),
        (
            "train: {epochs: 0}",
            "train.epochs: Input should be greater than or equal to 1, but is 0",
        ),
        ("train: {epochs: true}", "train.epochs: Input should be a valid integer"),
        ("train: {gradient_clip: .inf}", "train.gradient_clip: Input should be a finite number"),
        ("seeds: [1]\nseeds: [2]", 'line 2: found duplicate key "seeds"'),
        ("train:\n\tepochs: 3", "line 2"),
        ("", "contains no settings"),
        ("model: {width: 100}", "model: width must be a multiple of heads"),
        ("regions: {min_count: 50}", "min_count must not exceed max_count"),
        ("detector: {faster_rcnn: {proposals: 24}}", "24 is less than regions.min_count"),
        ("data: {root: /real}", "name is demo"),
        ("data: {name: mine}", "root must name"),
        ("data: {holdout: 0}", "ensemble.weights: with data.holdout 0"),
        (
            "by_dataset: {gqa: {han: {widht: 8}}}",
            "gqa.han.widht: no such setting; did you mean width?",
        ),
        ("by_dataset: {gqa: {hann: {}}}", "gqa.hann: no such setting; did you mean han?"),
        (
            "variants: {x: {like: han, train: {epoch: 8}}}",
            "x.train.epoch: no such setting; did you",
        ),
        ("variants: {x: {lik: imp}}", "variants.x.lik: no such setting; did you mean like?"),
        ("model: {epochs: 3}", "did you mean semantic.epochs or train.epochs or han_train.epochs"),
        ("seeds: [0]\nshards: 3", "did you mean compute.shards?"),
        ("by_dataset: {gqa: {han: {steps: 8}}}", "walk settings cannot vary by dataset"),
        ("download: {addresses: {val.zip: 'http://a'}}", "val.zip is not one of vqa2/"),
        ("data: {name: mine, root: a, dataset: own}", "needs both own_questions and own_images"),
        ("seeds: [1, 1]", "seeds: contains a duplicate entry"),
        ("ensemble: {members: [imp, spaa]}", "spaa is not one of"),
        ("han: {inputs: image}", "han: inputs is image, but grounded requires symbols"),
        ("han: {num_hyperedge: 5}", "did you mean num_hyperedges?"),
        ("han_train: {epochs: 0}", "han_train.epochs: Input should be greater"),
        ("variants: {x: {like: han, model: {heads: 8}}}", "variants.x.model.heads: no such"),
        ("ensemble: {weights: {imp: 1}}", "every member needs a weight"),
        ("variants: {imp: {like: baseline}}", "variants.imp: the name is reserved"),
        ("variants: {x: {}}", "variants.x.like: is required"),
        ("variants: {x: {like: baseline, model: {widht: 8}}}", "variants.x.model.widht: no such"),
    ],
)
def test_validation_error_names_the_key(text, message):
    with pytest.raises(InputError) as raised:
        load_text(text)
    assert message in str(raised.value)


def test_bom_crlf_comments_and_empty_sections_are_accepted():
    params = load_text("\ufeff---\r\nmodel:\r\ntrain:\r\n  learning_rate: 1e-3 # lower\r\n")
    assert (params.train.learning_rate, params.model.width) == (0.001, 1024)


def test_variant_overrides_only_its_listed_settings():
    params = load_text("model: {width: 64}\nvariants: {ban: {like: spa, model: {fusion: ban}}}")
    variant = params.get_variant("ban")
    assert (variant.list_inputs().edges, variant.model.fusion, variant.model.width) == (
        "spatial",
        "ban",
        64,
    )
    assert params.get_variant("spa").model.fusion == "butd"


def test_han_uses_han_train_and_only_symbols_on_oracle_graphs():
    params = load_text("han_train: {epochs: 3}\nscene_graphs: {source: oracle}")
    han = params.get_variant("han", "gqa")
    assert (han.train.epochs, han.train.loss, han.model.inputs) == (3, "softmax", "symbols")
    assert params.get_variant("han", "vqa2").model.inputs == "both"
    assert params.get_variant("imp").train.loss == "binary"


@pytest.mark.parametrize("name", ["data", "año: #1 [x]", "007", "null"])
def test_rendered_settings_load_unchanged(name):
    for group in "vqa2", "vg":
        Path(name, group).mkdir(parents=True)
    params = build_preset_params("sample", Path(name))
    params = params.model_copy(update={"data": params.data.model_copy(update={"name": name})})
    assert load_text(render_params(params)) == params


def test_committed_params_match_demo_preset():
    assert (REPOSITORY_ROOT / "params.yaml").read_text() == render_params(
        build_preset_params("demo")
    )


def test_paper_preset_overrides_han_settings_per_dataset():
    paper = build_preset_params("paper", Path("data"))
    actual = {
        name: (han.model.width, han.model.merge, han.train.optimiser, han.train.learning_rate)
        for name in ("vqa2", "vqa2plus", "gqa")
        if (han := paper.get_variant("han", name))
    }
    assert actual["vqa2"] == actual["vqa2plus"] == (1024, "concatenate", "adamax", 0.001)
    assert actual["gqa"] == (256, "mrn", "adam", 0.0003)
    assert load_text(render_params(paper)) == paper


@pytest.mark.parametrize(
    "text",
    [
        f"seeds: [{'x, ' * 1000}]",
        f"train: {{epochs: {'x' * 9000}}}",
        f"ensemble: {{members: [{'x' * 9000}]}}",
        'train: {"a\\nb": 1}',
        "data: {name: 2026-13-01}",
    ],
    ids=range(5),
)
def test_invalid_setting_is_reported_in_one_short_line(text):
    with pytest.raises(InputError) as raised:
        load_text(text)
    [line] = str(raised.value).splitlines()
    assert line.startswith("params.yaml")
    assert len(line) < 300
