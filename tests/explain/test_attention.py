from itertools import product

import pytest
from tests.explain.builders import BOXES, IMAGE_SIZE, QUESTION, make_member, override_attention

from relvqa.explain.attention import explain_question

CAT, HAT, DOG, CUP = range(4)
INCOMING_OFFSET = 4  # where a region's edges in begin
HAN_SETTINGS = [
    {"grounded": grounded, "inputs": inputs, "hyperedges": hyperedges}
    for grounded, inputs in [*product([True, False], ["both", "symbols"]), (False, "image")]
    for hyperedges in (True, False)
]


def format_captions(explanation):
    lines = explanation.format_lines()
    return [(" ".join(p for p in parts if isinstance(p, str)), weight) for parts, weight in lines]


def get_pixel_box(annotation):
    return tuple(
        round(fraction * side)
        for fraction, side in zip(annotation.box, IMAGE_SIZE * 2, strict=True)
    )


@pytest.mark.parametrize(("fusion", "words"), [("butd", 1), ("mutan", 1), ("ban", 3)])
def test_boxes_are_the_top_three_regions(fusion, words):
    model = make_member("baseline", fusion=fusion)
    weights = {CAT: 0.1, HAT: 0.2, DOG: 0.3, CUP: 0.4}
    override_attention(
        model, "regions", {region: weight / words for region, weight in weights.items()}
    )
    explanation = explain_question(model, "0", QUESTION)
    assert format_captions(explanation) == [
        ("pink cup", "0.40"),
        ("green dog", "0.30"),
        ("blue hat", "0.20"),
    ]
    assert list(map(get_pixel_box, explanation.boxes)) == [BOXES[CUP], BOXES[DOG], BOXES[HAT]]


def test_a_semantic_edge_runs_from_its_subject_whichever_end_attends_to_it():
    model = make_member("sem", fusion="butd")
    override_attention(model, "regions", {CAT: 0.6, DOG: 0.4})
    override_attention(model, "edges", {(CAT, INCOMING_OFFSET + HAT): 0.5, (DOG, CUP): 1.0})
    assert format_captions(explain_question(model, "0", QUESTION))[2:] == [
        ("green dog near pink cup", "0.40"),
        ("blue hat on red cat", "0.30"),
    ]


def test_a_spatial_edge_and_its_opposite_are_one_arrow():
    model = make_member("spa", fusion="butd")
    override_attention(model, "regions", {DOG: 0.8, CAT: 0.2})
    override_attention(
        model,
        "edges",
        {(DOG, CAT): 0.25, (DOG, INCOMING_OFFSET + CAT): 0.25, (CAT, INCOMING_OFFSET + DOG): 0.5},
    )
    assert format_captions(explain_question(model, "0", QUESTION))[2:] == [
        ("green dog right of red cat", "0.50")
    ]


def test_a_graph_convolution_shares_a_region_between_its_edges_and_its_loop():
    model = make_member("sem", fusion="butd", attention=False)
    override_attention(model, "regions", {CAT: 1.0})
    assert format_captions(explain_question(model, "0", QUESTION)) == [
        ("red cat", "1.00"),
        ("blue hat on red cat", "0.50"),
    ]


def test_implicit_arrows_start_at_the_top_regions_neighbors():
    model = make_member("imp", fusion="butd")
    override_attention(model, "regions", {DOG: 0.9, CAT: 0.1})
    rows = {(DOG, DOG): 0.5, (DOG, HAT): 0.3, (DOG, CUP): 0.2, (CAT, DOG): 1.0}
    override_attention(model, "neighbours", rows)
    assert format_captions(explain_question(model, "0", QUESTION))[2:] == [
        ("blue hat → green dog", "0.30"),
        ("pink cup → green dog", "0.20"),
    ]


@pytest.mark.parametrize("grounded", [True, False])
def test_hyperedge_pair_caption_has_its_words(grounded):
    model = make_member("han", grounded=grounded, inputs="both")
    _, parse, scene = model.inputs.read_symbols([QUESTION], ["0"])
    question_index = parse.walks_GMK[0].tolist().index([1, 2, -1, -1])
    red, on = 4, 8  # the objects come first, and then their attributes
    scene_index = scene.walks_GMK[0].tolist().index([HAT, on, CAT, red])
    override_attention(model, "hyperedge_pairs", {(question_index, scene_index): 0.7})
    explanation = explain_question(model, "0", QUESTION)
    assert format_captions(explanation)[0] == ("“color cat” ↔ hat on cat red", "0.70")
    subject, target, label, _ = explanation.arrows[0]
    ends = [get_pixel_box(explanation.boxes[end]) for end in (subject, target)]
    assert (label, ends) == ("on", [BOXES[HAT], BOXES[CAT]])
    assert explanation.pairs[0].image_words == [subject, "hat", "on", target, "cat", "red"]


def test_symbols_with_equal_embeddings_keep_their_names():
    model = make_member("han", grounded=False, inputs="image", hyperedges=False)
    model.inputs.lexicon.embeddings_SE.fill_(0.1)
    override_attention(model, "hyperedge_pairs", {(2, CUP): 1.0})
    assert explain_question(model, "0", QUESTION).pairs[0].question_words == ["cat"]


def test_without_a_scene_graph_the_pairs_are_of_words_and_regions():
    model = make_member("han", grounded=False, inputs="image", hyperedges=False)
    override_attention(model, "hyperedge_pairs", {(2, CUP): 0.5, (0, HAT): 0.3, (1, CUP): 0.2})
    explanation = explain_question(model, "0", QUESTION)
    assert format_captions(explanation) == [
        ("“cat” ↔ pink cup", "0.50"),
        ("“what” ↔ blue hat", "0.30"),
        ("“color” ↔ pink cup", "0.20"),
    ]
    assert list(map(get_pixel_box, explanation.boxes)) == [BOXES[CUP], BOXES[HAT]]


@pytest.mark.parametrize(
    ("like", "model"),
    [
        *((like, {"fusion": "ban"}) for like in ("baseline", "bilstm", "imp", "sem", "spa")),
        *((like, {"question_adaptive": False}) for like in ("imp", "spa")),
        ("spa", {"attention": False, "question_adaptive": False}),
        *(("han", settings) for settings in HAN_SETTINGS),
    ],
    ids=str,
)
def test_every_kind_of_model_marks_real_boxes_and_none_in_a_bad_image(like, model):
    member = make_member(like, [QUESTION, ""], **model)
    for question in QUESTION, "":
        boxes = {*map(get_pixel_box, explain_question(member, "0", question).boxes)}
        assert set() < boxes <= {*BOXES}
        assert format_captions(explain_question(member, "bad", question)) == [
            ("It attended to nothing in the image.", "")
        ]
