"""The result of calling a model with a question."""

from typing import NamedTuple

from PIL import Image


class Answer(NamedTuple):
    text: str
    confidence: float  # the expected score, from 0 to 1
    probability: float  # the ensemble's output, before calibration


class Reply(NamedTuple):
    question: str
    answers: list[Answer]  # best first
    notes: list[str]  # warnings about the answers' reliability
    explanation: Image.Image | None = None
    weights: dict[str, float] | None = None  # of the members, for this question

    @property
    def answer(self) -> str:
        return self.answers[0].text

    @property
    def confidence(self) -> float:
        return self.answers[0].confidence
