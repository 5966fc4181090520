"""The result tables of the ReGAT and HAN papers: their variants and published scores.

These variants' names contain a period, so they cannot collide with user-defined names.
"""

from itertools import combinations
from typing import Any, NamedTuple

from pydantic import Field

from relvqa.settings.han import Count, Steps
from relvqa.settings.section import Section
from relvqa.settings.variant import VariantChanges


class TableSettings(Section):
    hyperedges: list[Count] = Field(
        [25, 50, 100, 200],
        min_length=1,
        description="Image hyperedge counts swept in HAN's Figure 2.",
    )
    steps: list[Steps] = Field(
        [1, 2, 3, 4], min_length=1, description="Walk step counts swept in HAN's Figure 2."
    )


class Row(NamedTuple):
    labels: list[str]
    model: str
    reference_model: str  # the model that it is compared with
    published: float | None = None


class Table(NamedTuple):
    title: str
    dataset: str
    split: str
    headings: list[str]  # column headings for Row.labels
    rows: list[Row]
    is_grid: bool = False  # whether the paper has a column for each value of the last label


RELATIONS = ["imp", "sem", "spa"]
FUSION_TABLE_COLUMNS = [
    ("baseline",),
    ("bilstm",),
    *(members for count in (1, 2, 3) for members in combinations(RELATIONS, count)),
]
# In the order of FUSION_TABLE_COLUMNS. The baselines are the authors' own runs.
SCORES_BY_FUSION = {
    "butd": [63.38, 61.95, 64.10, 64.11, 64.02, 64.93, 64.92, 64.84, 65.30],
    "mutan": [61.36, 61.22, 62.45, 62.60, 62.01, 63.99, 63.70, 63.89, 64.37],
    "ban": [65.51, 64.55, 65.93, 65.97, 66.02, 66.81, 66.76, 66.85, 67.18],
}
VQA_CP_SCORES = {"baseline": 39.24, "sem": 39.54, "spa": 40.30, "imp": 39.58, "imp+sem+spa": 40.42}
# Name -> (attention, question_adaptive, published scores).
ABLATIONS = {
    "gcn-static": (False, False, {"sem": 63.20, "spa": 63.04}),
    "static": (True, False, {"sem": 63.90, "spa": 63.85, "imp": 63.36, "imp+sem+spa": 64.98}),
    "gcn": (False, True, {"sem": 63.31, "spa": 63.13}),
    "butd": (True, True, {"sem": 64.11, "spa": 64.02, "imp": 64.10, "imp+sem+spa": 65.30}),
}
# Row number in the HAN paper -> (inputs, hyperedges, operator, reference row, published score).
HAN_ROWS = {
    1: ("symbols", False, "mfb", None, 53.22),
    2: ("symbols", True, "mfb", 1, 54.14),
    3: ("symbols", False, "ban", None, 54.84),
    4: ("symbols", True, "ban", 3, 61.88),
    6: ("image", False, "ban", None, 57.10),
    8: ("both", True, "ban", 6, 69.46),
    12: ("image", False, "ban_residual", None, 64.85),
    13: ("both", True, "ban_residual", 12, 65.05),
}
SWEEP_LABELS = {
    "num_hyperedges": "Image hyperedges",
    "steps": "Image steps",
    "question_steps": "Question steps",
}


def build_paper_variants(settings: TableSettings) -> dict[str, VariantChanges]:
    changes: dict[str, dict[str, Any]] = {}
    unablated = {"attention": True, "question_adaptive": True}
    for fusion in SCORES_BY_FUSION:
        for like in "baseline", "bilstm", *RELATIONS:
            changes[f"{like}.{fusion}"] = unablated | {"fusion": fusion}
    for name, (attention, is_adaptive, scores) in ABLATIONS.items():
        for like in (like for like in RELATIONS if like in scores):
            ablated = {"attention": attention, "question_adaptive": is_adaptive}
            changes[f"{like}.{name}"] = ablated | {"fusion": "butd"}
    for row_number, (inputs, hyperedges, operator, _, _) in HAN_ROWS.items():
        changes[f"han.row{row_number}"] = {
            "grounded": False,
            "inputs": inputs,
            "hyperedges": hyperedges,
            "operator": operator,
            "message_passing": row_number == 8,
            "merge": "mrn" if row_number == 8 else "concatenate",
        }
    for key, value in _list_sweep_points(settings):
        changes[f"han.{key}{value}"] = changes["han.row4"] | {key: value}
    return {
        name: VariantChanges(like=name.partition(".")[0], model=model)
        for name, model in changes.items()
    }


def build_paper_tables(settings: TableSettings, gqa_split: str) -> dict[str, Table]:
    fusion_rows = [
        _build_regat_row([fusion.upper()], "+".join(members), fusion, fusion, score)
        for fusion, scores in SCORES_BY_FUSION.items()
        for members, score in zip(FUSION_TABLE_COLUMNS, scores, strict=True)
    ]
    vqa_cp_rows = [
        _build_regat_row(["BAN"], name, "ban", "ban", score)
        for name, score in VQA_CP_SCORES.items()
    ]
    test_rows = [_build_regat_row(["BAN"], "imp+sem+spa", "ban", "ban", 70.27)]
    ablation_rows = [
        _build_regat_row(
            [_format_flag(attention), _format_flag(is_adaptive)], members, name, "butd", score
        )
        for name, (attention, is_adaptive, scores) in ABLATIONS.items()
        for members, score in scores.items()
    ]
    han_rows = {
        row: Row(
            [str(row), inputs, _format_flag(hyperedges), operator],
            f"han.row{row}",
            f"han.row{reference}" if reference else "question",
            score,
        )
        for row, (inputs, hyperedges, operator, reference, score) in HAN_ROWS.items()
    }
    gqa_rows = [row for number, row in han_rows.items() if number < 9]
    vqa_rows = [
        Row(["9", "image", "no", "butd"], "baseline.butd", "question", 63.37),
        han_rows[12],
        han_rows[13],
    ]
    sweep_rows = [
        Row([SWEEP_LABELS[key], str(value)], f"han.{key}{value}", "han.row3")
        for key, value in _list_sweep_points(settings)
    ]
    regat_headings, han_headings = ["Fusion", "Model"], ["No.", "Inputs", "Hyperedges", "Operator"]
    ablation_headings = ["Attention", "Question-adaptive", "Model"]
    return {
        "regat_1": Table("ReGAT, Table 1", "vqa2", "val", regat_headings, fusion_rows, True),
        "regat_2": Table("ReGAT, Table 2", "vqacp2", "test", regat_headings, vqa_cp_rows, True),
        "regat_3": Table("ReGAT, Table 3", "vqa2plus", "test", regat_headings, test_rows),
        "regat_4": Table("ReGAT, Table 4", "vqa2", "val", ablation_headings, ablation_rows, True),
        "han_1": Table("HAN, Table 1", "gqa", gqa_split, han_headings, gqa_rows),
        "han_2": Table("HAN, Table 2", "vqa2", "val", han_headings, vqa_rows),
        "han_figure_2": Table("HAN, Figure 2", "gqa", gqa_split, ["Setting", "Value"], sweep_rows),
    }


def _build_regat_row(
    labels: list[str], members: str, suffix: str, fusion: str, score: float
) -> Row:
    model = "+".join(f"{member}.{suffix}" for member in members.split("+"))
    name = "all" if members == "imp+sem+spa" else members
    reference = "question" if members == "baseline" else f"baseline.{fusion}"
    return Row([*labels, name], model, reference, score)


def _list_sweep_points(settings: TableSettings) -> list[tuple[str, int]]:
    values = settings.hyperedges, settings.steps, settings.steps
    return [
        (key, value)
        for key, sweep_values in zip(SWEEP_LABELS, values, strict=True)
        for value in sweep_values
    ]


def _format_flag(flag: bool) -> str:
    return "yes" if flag else "no"
