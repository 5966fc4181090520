"""Answer normalization and accuracy, matching the official VQA evaluator and its quirks."""

import re
from functools import lru_cache

PUNCTUATION = set(';/[]"{}()=+\\_-><@`,?!')
ARTICLES = {"a", "an", "the"}
DIGITS = {"none": "0"} | {
    word: str(value)
    for value, word in enumerate("zero one two three four five six seven eight nine ten".split())  # noqa: SIM905
}
CONTRACTIONS = """
    ain't aren't can't could've couldn't couldn't've didn't doesn't don't hadn't hadn't've hasn't
    haven't he'd he'd've he's how'd how'll how's isn't it'd it'd've it'll ma'am mightn't
    mightn't've might've mustn't must've needn't not've o'clock oughtn't 'ow's'at shan't she'd've
    should've shouldn't shouldn't've somebody'd somebody'd've somebody'll somebody's someone'd
    someone'd've someone'll someone's something'd something'd've something'll that's there'd
    there'd've there're there's they'd they'd've they'll they're they've 'twas wasn't we'd've we've
    weren't what'll what're what's what've when's where'd where's where've who'd who'd've who'll
    who's who've why'll why're why's won't would've wouldn't wouldn't've y'all y'all'll y'all'd've
    you'd you'd've you'll you're you've
"""
# The evaluator restores one missing apostrophe, never two.
CONTRACTION_CORRECTIONS = {
    word[:index] + word[index + 1 :]: word
    for word in CONTRACTIONS.split()
    for index, character in enumerate(word)
    if character == "'"
}
GROUPED_NUMBER = re.compile(r"[0-9],[0-9]")
PERIOD = re.compile(r"\.(?![0-9])")
MAX_PERIOD_COUNT = 32  # the evaluator passes re.UNICODE, which is 32, as the count


def trim_answer(answer: str) -> str:
    return answer.replace("\n", " ").replace("\t", " ").strip()


@lru_cache(maxsize=2**18)
def normalize_answer(answer: str) -> str:
    """Remove punctuation and articles, and convert number words to digits."""
    text = answer = trim_answer(answer)
    has_grouped_number = GROUPED_NUMBER.search(answer)
    for punctuation in PUNCTUATION.intersection(answer):
        is_deleted = (
            has_grouped_number or f"{punctuation} " in answer or f" {punctuation}" in answer
        )
        text = text.replace(punctuation, "" if is_deleted else " ")
    words = PERIOD.sub("", text, count=MAX_PERIOD_COUNT).lower().split()
    words = [DIGITS.get(word, word) for word in words if word not in ARTICLES]
    return " ".join(CONTRACTION_CORRECTIONS.get(word, word) for word in words)


def get_answer_type(answer: str) -> str:
    """Return the VQA answer type: yes/no, number or other."""
    return (
        "yes/no" if answer.lower() in ("yes", "no") else "number" if answer.isdigit() else "other"
    )


def compute_vqa_accuracy(match_count: int, answer_count: int) -> float:
    """Return the leave-one-out mean of min(1, match_count / 3).

    With 10 answers, 0 to 4 matches score 0, 0.3, 0.6, 0.9 and 1.
    """
    thirds = match_count * min(3, match_count - 1) + (answer_count - match_count) * min(
        3, match_count
    )
    return thirds / (3 * answer_count)
