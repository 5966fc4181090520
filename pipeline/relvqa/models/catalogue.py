"""Every relation encoder and fusion method; see docs/extending.md.

Entries name their code by string, so that params.yaml is validated without importing PyTorch, and
a training's cache key holds only the entries that it uses.
"""

from pkgutil import resolve_name
from typing import Any, NamedTuple


class Component(NamedTuple):
    builder: str  # module:name
    # The keys of `model` that it reads beyond COMMON_SETTINGS. None means all of them.
    settings: tuple[str, ...] | None = None
    variant: str | None = None  # an encoder's built-in variant, if not named as its entry
    reads_edges: bool = False  # whether the encoder receives artifacts/graphs/{its name}/

    def build(self, *arguments: Any) -> Any:
        return resolve_name(self.builder)(*arguments)


COMMON_SETTINGS = ("width", "bidirectional", "max_words", "dropout", "classifier_dropout")

# A builder takes the settings and the number of edge labels.
ENCODERS: dict[str, Component] = {
    "none": Component("relvqa.models.regat.per_image:NoRelations", (), "baseline"),
    "bilstm": Component("relvqa.models.regat.bilstm:BiLSTMEncoder", ()),
    "implicit": Component(
        "relvqa.models.regat.implicit:ImplicitEncoder", ("heads", "geometry_width"), "imp"
    ),
    "semantic": Component(
        "relvqa.models.regat.convolution:build_explicit_encoder",
        ("heads", "attention"),
        "sem",
        True,
    ),
    "spatial": Component(
        "relvqa.models.regat.convolution:build_explicit_encoder",
        ("heads", "attention"),
        "spa",
        True,
    ),
}
# A builder takes the settings.
FUSIONS: dict[str, Component] = {
    "butd": Component("relvqa.models.regat.butd:TopDownFusion", ()),
    "mutan": Component(
        "relvqa.models.regat.mutan:MutanFusion",
        ("mutan_glimpses", "mutan_rank", "mutan_hidden_layer"),
    ),
    "ban": Component("relvqa.models.regat.ban:BilinearFusion", ("glimpses", "counter")),
}
