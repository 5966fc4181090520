"""Inference with an exported model.

M members, Q questions, A answers, T a question's top answers.
"""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import overload

import numpy as np
import pyarrow as pa

from relvqa.errors import InputError
from relvqa.evaluation.mixture import check_probabilities, mix_probabilities
from relvqa.explain.members import Member
from relvqa.graphs.parses import MAX_WORD_COUNT
from relvqa.inference.calibration import compute_confidences
from relvqa.inference.input_validation import ImageInput, check_questions, read_image
from relvqa.inference.manifest import MEMBERS_DIRECTORY, Manifest
from relvqa.inference.preprocessing import IMAGE_ID, Preprocessor, build_member_inputs
from relvqa.inference.reply import Answer, Reply
from relvqa.models.serialization import load_model_directory
from relvqa.runtime.devices import get_default_device
from relvqa.training.inference import predict_batches
from relvqa.training.loader import VqaDataset
from relvqa.training.parallel import DistributedContext

DEMO_NOTE = (
    "The models were trained only on generated scenes. Answers about other images are meaningless."
)
UNCALIBRATED_NOTE = "Confidences are not calibrated: no images were held out (data.holdout)."
NO_OBJECTS_NOTE = "The detector found no object in this image with sufficient confidence."


class Model:
    def __init__(self, export_directory: Path, manifest: Manifest) -> None:
        self._export_directory, self.manifest = export_directory, manifest
        self._loaded = {
            name: load_model_directory(export_directory / MEMBERS_DIRECTORY / name)
            for name in manifest.weights
        }
        cards = [card for card, _ in self._loaded.values()]
        fingerprint = max(card.inputs.extractor or "" for card in cards)
        self._preprocessor = Preprocessor(self._export_directory, manifest.stages, fingerprint)
        self.answers = cards[0].vocabulary.answers
        self._vocabulary = cards[0].vocabulary
        self._known_words = set(self._vocabulary.words)
        self._token_limit = min(
            card.vocabulary.get_token_limit(max_words)
            if (max_words := card.variant.list_inputs().max_words)
            else MAX_WORD_COUNT
            for card in cards
        )

    @overload
    def __call__(  # type: ignore[overload-overlap]
        self, image: ImageInput, question: str, top: int = ..., explain: bool = ...
    ) -> Reply: ...

    @overload
    def __call__(
        self, image: ImageInput, question: Sequence[str], top: int = ..., explain: bool = ...
    ) -> list[Reply]: ...

    def __call__(
        self, image: ImageInput, question: str | Sequence[str], top: int = 5, explain: bool = False
    ) -> Reply | list[Reply]:
        """Return a reply with the `top` answers, or a list of replies for a list of questions."""
        if isinstance(question, str):
            return self(image, [question], top, explain)[0]
        if top < 1:
            raise InputError(f"top must be at least 1, but is {top}.")
        # Each rank would predict only its own slice of the questions.
        if DistributedContext.get_current().world_size > 1:
            raise InputError("A model cannot be called inside a torch.distributed process group.")
        check_questions(questions := list(question))
        rgb_image = read_image(image)
        if not questions:
            return []
        with tempfile.TemporaryDirectory() as temporary_directory:
            directory = Path(temporary_directory)
            has_objects = self._preprocessor.process_image(rgb_image, directory)
            self._preprocessor.process_questions(questions, directory)
            members, replies = dict(self._open_members(directory)), []
            weights_QM = self.manifest.compute_weights(pa.array(questions))
            probabilities_MQA = self._predict_members(members, questions)
            mixed_QA = mix_probabilities(weights_QM, probabilities_MQA, self.manifest.exponent)
            for text, mixed_A, weights_M in zip(questions, mixed_QA, weights_QM, strict=True):
                notes = list(self._list_notes(text, has_objects))
                weights = dict(zip(members, weights_M.tolist(), strict=True))
                reply = Reply(text, self._select_top_answers(mixed_A, top), notes, weights=weights)
                if explain:
                    from relvqa.explain.figure import draw_explanation

                    top_answers = [(answer.text, answer.confidence) for answer in reply.answers]
                    figure = draw_explanation(rgb_image, IMAGE_ID, text, top_answers, members)
                    reply = reply._replace(explanation=figure)
                replies.append(reply)
        return replies

    def _open_members(self, directory: Path) -> Iterator[tuple[str, Member]]:
        for name, (card, network) in self._loaded.items():
            inputs = build_member_inputs(name, card, directory)
            inputs.check_compatible(card.inputs, self._export_directory / MEMBERS_DIRECTORY / name)
            yield name, Member(card, network.to(get_default_device()), inputs)

    def _predict_members(self, members: dict[str, Member], questions: list[str]) -> np.ndarray:
        table = pa.table({"image_id": [IMAGE_ID] * len(questions), "question": questions})
        probabilities_MQA = np.zeros((len(members), len(questions), len(self.answers)), "f4")
        for index, (card, network, inputs) in enumerate(members.values()):
            dataset, precision = VqaDataset(table, card, inputs), card.variant.train.precision
            for micro_batch, probabilities_QA in predict_batches(network, dataset, precision):
                probabilities_MQA[index, micro_batch.rows_Q.numpy()] = probabilities_QA.numpy()
        check_probabilities(list(members), probabilities_MQA)
        return probabilities_MQA

    def _select_top_answers(self, mixed_A: np.ndarray, top: int) -> list[Answer]:
        top_T = (-mixed_A).argsort(kind="stable")[:top]
        confidences_T = compute_confidences(mixed_A[top_T], self.manifest.calibration)
        return [
            Answer(self.answers[answer], float(confidence), float(mixed_A[answer]))
            for answer, confidence in zip(top_T, confidences_T, strict=True)
        ]

    def _list_notes(self, question: str, has_objects: bool) -> Iterator[str]:
        if self.manifest.data == "demo":
            yield DEMO_NOTE
        if not self.manifest.calibration:
            yield UNCALIBRATED_NOTE
        if not has_objects:
            yield NO_OBJECTS_NOTE
        words = self._vocabulary.split_words(question)
        if unknown_words := [
            word for word in dict.fromkeys(words) if word not in self._known_words
        ]:
            yield f"No training question had these words: {', '.join(unknown_words)}."
        if len(words) > self._token_limit:
            yield f"Words after the first {self._token_limit} may be ignored."
