"""Draws one figure with a question, its answers and each member's attention."""

import math

from PIL import Image

from relvqa.explain.annotations import CaptionLine, Explanation, get_color
from relvqa.explain.attention import explain_question
from relvqa.explain.drawing import Canvas, load_font, truncate_text, wrap_text
from relvqa.explain.members import Member
from relvqa.explain.panel import BACKGROUND_COLOR, PANEL_WIDTH, TEXT_COLOR, draw_panel

MARGIN, GAP, WORD_SPACING = 28, 24, 6
ROW_HEIGHT, LINE_SPACING, BADGE_SIZE = 28, 23, 20
MAX_COLUMNS, MAX_ANSWERS, MAX_QUESTION_LINES, MAX_CAPTION_ROWS = 4, 5, 3, 3
MUTED_COLOR, ACCENT_COLOR = "#5b6675", "#0369a1"


def draw_explanation(
    image: Image.Image,
    image_id: str,
    question: str,
    answers: list[tuple[str, float]],
    members: dict[str, Member],
) -> Image.Image:
    """`answers` are sorted best first, with confidences from 0 to 1."""
    image = image.convert("RGB")  # a copy, resized once for all the panels
    image.thumbnail((PANEL_WIDTH, PANEL_WIDTH))
    blocks = [
        _draw_member(image, name, explain_question(member, image_id, question))
        for name, member in members.items()
    ]
    row_count = math.ceil(len(blocks) / MAX_COLUMNS)
    column_count, height = math.ceil(len(blocks) / row_count), max(block.height for block in blocks)
    heading = _draw_heading(question, answers, column_count * (PANEL_WIDTH + GAP) - GAP)
    top = MARGIN + heading.height
    size = heading.width + 2 * MARGIN, top + row_count * (height + GAP) - GAP + MARGIN
    figure = Image.new("RGB", size, "white")
    figure.paste(heading, (MARGIN, MARGIN))
    for index, block in enumerate(blocks):
        row, column = divmod(index, column_count)
        figure.paste(block, (MARGIN + column * (PANEL_WIDTH + GAP), top + row * (height + GAP)))
    return figure


def _draw_heading(question: str, answers: list[tuple[str, float]], width: int) -> Image.Image:
    font = load_font(30 if width > PANEL_WIDTH else 22, bold=True)
    lines, step = wrap_text(question, font, width, MAX_QUESTION_LINES), 1.3 * font.size
    canvas = Canvas(Image.new("RGB", (width, round(step * len(lines)) + 68), "white"))
    for number, line in enumerate(lines):
        canvas.draw_text(0, step * (number + 0.5), line, font, TEXT_COLOR)
    left, middle = 0.0, step * len(lines) + 29
    for rank, (answer, confidence) in enumerate(answers[:MAX_ANSWERS]):
        font = load_font(20, bold=not rank)
        text = f"{truncate_text(answer, font, 300)}  {confidence:.0%}"
        if (right := left + font.getlength(text) + 28) > width:
            break
        canvas.draw_rounded_rectangle(
            [left, middle - 19, right, middle + 19],
            BACKGROUND_COLOR if rank else ACCENT_COLOR,
            radius=19,
        )
        canvas.draw_text(left + 14, middle, text, font, MUTED_COLOR if rank else "white")
        left = right + 10
    return canvas.image


def _draw_member(image: Image.Image, name: str, explanation: Explanation) -> Image.Image:
    """Draw a member's name, panel and caption."""
    panel, lines = (
        draw_panel(image, explanation.boxes, explanation.arrows),
        explanation.format_lines(),
    )
    top = ROW_HEIGHT + 4 + panel.height + 10
    canvas = Canvas(
        Image.new("RGB", (PANEL_WIDTH, top + MAX_CAPTION_ROWS * ROW_HEIGHT * len(lines)), "white")
    )
    bold = load_font(18, bold=True)
    name = truncate_text(name, bold, PANEL_WIDTH / 2)
    left = bold.getlength(name) + 10
    canvas.draw_text(0, ROW_HEIGHT / 2, name, bold, TEXT_COLOR)
    canvas.draw_text(
        left,
        ROW_HEIGHT / 2,
        truncate_text(explanation.title, load_font(18), PANEL_WIDTH - left),
        load_font(18),
        MUTED_COLOR,
    )
    canvas.image.paste(panel, (0, ROW_HEIGHT + 4))
    for line in lines:
        top += _draw_caption_line(canvas, top, line)
    return canvas.image.crop((0, 0, PANEL_WIDTH, top))


def _draw_caption_line(canvas: Canvas, top: int, line: CaptionLine) -> int:
    """Return the height of the drawn line, in pixels."""
    font, badge_font, max_width = load_font(16), load_font(13, bold=True), PANEL_WIDTH - 60
    canvas.draw_text(
        PANEL_WIDTH - font.getlength(line.weight),
        top + ROW_HEIGHT / 2,
        line.weight,
        font,
        MUTED_COLOR,
    )
    parts = [
        p if isinstance(p, int) else truncate_text(p, font, max_width - 3 * BADGE_SIZE)
        for p in line.parts
    ]
    parts = [part for part in parts if part != ""]
    widths = [
        WORD_SPACING + (BADGE_SIZE if isinstance(p, int) else font.getlength(p)) for p in parts
    ]
    left, row = 0.0, 0
    for index, part in enumerate(parts):
        # Keep a badge on the same row as the name after it.
        if left + sum(widths[index : index + 1 + isinstance(part, int)]) > max_width + WORD_SPACING:
            if row == MAX_CAPTION_ROWS - 1:
                canvas.draw_text(
                    left, top + ROW_HEIGHT / 2 + row * LINE_SPACING, "…", font, TEXT_COLOR
                )
                break
            left, row = BADGE_SIZE + WORD_SPACING, row + 1
        middle = top + ROW_HEIGHT / 2 + row * LINE_SPACING
        if isinstance(part, int):
            box, text = (
                [left, middle - BADGE_SIZE / 2, left + BADGE_SIZE, middle + BADGE_SIZE / 2],
                f"{part + 1}",
            )
            canvas.draw_rounded_rectangle(box, get_color(part), radius=4)
            canvas.draw_text(
                left + (BADGE_SIZE - badge_font.getlength(text)) / 2,
                middle,
                text,
                badge_font,
                "white",
            )
        else:
            canvas.draw_text(left, middle, part, font, TEXT_COLOR)
        left += widths[index]
    return ROW_HEIGHT + row * LINE_SPACING
