import numpy as np
import pytest
from PIL import Image, ImageColor
from tests.explain.builders import IMAGE_SIZE, make_member, override_attention

from relvqa.explain.annotations import Arrow, BoxAnnotation, get_color
from relvqa.explain.drawing import load_font, wrap_text
from relvqa.explain.figure import draw_explanation
from relvqa.explain.panel import ARROW_COLOR, PANEL_WIDTH, draw_panel

GRAY_IMAGE = Image.new("RGB", IMAGE_SIZE, (100, 100, 100))
TEXTS = ["", "word " * 2000, "猫は何色ですか" * 900, "ما لون القطة؟ Какого цвета 🐈\x00\n\u202e$x_"]


def find_pixels(image, color):
    """Return the x and y of each pixel of `color`."""
    return np.argwhere((np.asarray(image) == ImageColor.getrgb(color)).all(axis=2))[:, ::-1]


def test_the_attended_region_is_framed_and_all_else_is_shaded():
    model = make_member("baseline", fusion="butd")
    override_attention(model, "regions", {2: 1.0})
    figure = draw_explanation(
        GRAY_IMAGE, "0", "what color cat", [("red", 0.9)], {"baseline": model}
    )
    corner, undimmed = (
        find_pixels(figure, "rgb(62,62,62)").min(axis=0),
        find_pixels(figure, "rgb(100,100,100)"),
    )
    undimmed = (undimmed[(undimmed >= corner).all(axis=1)] - corner) * IMAGE_SIZE[0] / PANEL_WIDTH
    assert np.percentile(undimmed, [0.5, 99.5], axis=0).ravel() == pytest.approx(
        [90, 55, 130, 95], abs=3
    )
    x, y = corner + np.round(np.array([90, 75]) * PANEL_WIDTH / IMAGE_SIZE[0]).astype(int)
    assert figure.getpixel((x + 1, y)) == ImageColor.getrgb(get_color(0))


@pytest.mark.parametrize(("subject", "target"), [(0, 1), (1, 0)])
def test_an_arrow_has_its_head_on_the_target(subject, target):
    boxes = [BoxAnnotation((0.05, 0.3, 0.25, 0.7), ""), BoxAnnotation((0.75, 0.3, 0.95, 0.7), "")]
    x_values = find_pixels(
        draw_panel(GRAY_IMAGE, boxes, [Arrow(subject, target, "on")]), ARROW_COLOR
    )[:, 0]
    near = [(x_values < x_values.min() + 14).sum(), (x_values > x_values.max() - 14).sum()]
    assert near[target] > 1.5 * near[subject] > 0


def test_labels_in_a_corner_do_not_overlap():
    boxes = [BoxAnnotation((0, 0, 0.04, 0.08), "person", 0.1)] * 5
    areas = [len(find_pixels(draw_panel(GRAY_IMAGE, boxes, []), get_color(n))) for n in range(5)]
    assert min(areas[1:]) > 0.75 * np.median(areas)


@pytest.mark.parametrize("text", TEXTS, ids=lambda text: ascii(text[:5]))
def test_any_text_stays_inside_the_figure(text):
    members = {
        "question": make_member("question"),
        text: make_member("han", [text], grounded=False, inputs="symbols"),
    }
    figure = np.asarray(draw_explanation(GRAY_IMAGE, "0", text, [(text, 0.5)] * 9, members))
    assert figure.shape[0] < 800
    assert (figure[:, -20:] == 255).all()
    assert all(
        load_font(30).getlength(line) <= 500 for line in wrap_text(text, load_font(30), 500, 3)
    )


def test_panel_size_is_bounded_for_any_image_and_box():
    random = np.random.default_rng(0)
    for size in (1, 1), (3000, 2), (2, 3000), (640, 427):
        boxes = [
            BoxAnnotation(box, "W" * 99, 0.3) for box in random.choice([-1, 0, 0.5, 1, 2], (6, 4))
        ]
        arrows = [Arrow(*ends, "W" * 99) for ends in random.integers(6, size=(4, 2))]
        panel = draw_panel(Image.new("L", size), [boxes[0], *boxes], [Arrow(0, 1, "on"), *arrows])
        assert panel.width == PANEL_WIDTH
        assert PANEL_WIDTH / 2 <= panel.height <= PANEL_WIDTH
