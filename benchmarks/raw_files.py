"""Random raw files with the layouts and sizes of VQA v2, GQA, Visual Genome and GloVe.

A file repeats one record template. Each <slot> is sampled again for each record, and words follow
Zipf's law.
"""

import io
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from pathlib import Path

import numpy as np
from PIL import Image
from synthetic import ANSWER_COUNT, VECTOR_WIDTH, WORD_COUNT

from relvqa.io.storage import write_atomically

VQA_TRAIN_COUNT, VQA_VAL_COUNT, QUESTIONS_PER_IMAGE = 443_757, 214_354, 658_111 / 123_287
GQA_TRAIN_COUNT, GQA_SUBMISSION_COUNT, GQA_IMAGE_COUNT = 943_000, 4_200_000, 75_000
VG_IMAGE_COUNT, GLOVE_WORD_COUNT = 108_077, 400_000
# The number of distinct values of each Zipf-distributed slot.
CARDINALITIES = {
    "word": WORD_COUNT,
    "answer": 160_000,
    "label": 1700,
    "name": 80_000,
    "predicate": 36_000,
}
CHUNK_SIZE = 5000
SLOT = re.compile(r"<(\w+)>")


def repeat_record(count: int, record: str) -> str:
    return ", ".join([record] * count)


SENTENCE = "What " + " ".join(["<word>"] * 5) + "?"
BOX = '"x": <pixels>, "y": <pixels>, "w": <pixels>, "h": <pixels>'
VQA_QUESTION = f'{{"image_id": <image>, "question": "{SENTENCE}", "question_id": <id>}}'
HUMAN_ANSWER = '{"answer": "<consensus>", "answer_confidence": "yes", "answer_id": 1}'
VQA_ANNOTATION = (
    '{"question_type": "what is the", "multiple_choice_answer": "<consensus>", "answers": ['
    f"{repeat_record(8, HUMAN_ANSWER)}, "
    f"{repeat_record(2, HUMAN_ANSWER.replace('consensus', 'answer'))}], "
    '"image_id": <image>, "answer_type": "other", "question_id": <id>}'
)
OWN_ROW = f"<image>.jpg,{SENTENCE},<consensus>|<consensus>|<answer>"
GQA_QUESTION_FIELDS = (
    f'"question": "{SENTENCE} {SENTENCE}", "imageId": "<scene>", "isBalanced": true'
)
GQA_STEP = '{"operation": "relate", "dependencies": [0], "argument": "vehicle,waiting for,s (2)"}'
GQA_QUESTION = (
    f'"<id>": {{"semantic": [{repeat_record(3, GQA_STEP)}], '
    f'"entailed": [{repeat_record(4, '"<id>"')}], "equivalent": ["<id>"], {GQA_QUESTION_FIELDS}, '
    '"groups": {"global": "vehicle", "local": "15-car"}, '
    '"answer": "<label>", "semanticStr": "select: light (0)->relate: vehicle,waiting for,s (2)", '
    '"annotations": {"answer": {"0": "2"}, "question": {"3": "2"}, "fullAnswer": {"1": "2"}}, '
    '"types": {"detailed": "categoryRelS", "semantic": "rel", "structural": "query"}, '
    f'"fullAnswer": "{SENTENCE}"}}'
)
GQA_OBJECTS = (
    f'"{1000 + index}": {{"name": "<label>", {BOX}, "attributes": ["<label>"], "relations": ['
    + ", ".join(
        f'{{"object": "{1000 + (index + step) % 17}", "name": "{name}"}}'
        for step, name in enumerate(["to the left of", "to the right of", "<label>"], 1)
    )
    + "]}"
    for index in range(17)
)
GQA_GRAPH = f'"<id>": {{"width": 640, "height": 480, "objects": {{{", ".join(GQA_OBJECTS)}}}}}'
VG_IMAGE = '{"width": 640, "height": 480, "image_id": <id>, "coco_id": <coco>, "flickr_id": null}'
VG_OBJECT_FIELDS = f'"synsets": ["thing.n.01"], "object_id": 1058534, "names": ["<name>"], {BOX}'
VG_OBJECT = f'{{{VG_OBJECT_FIELDS}, "attributes": ["<name>"]}}'
VG_RELATIONSHIP = (
    '{"predicate": "<predicate>", "relationship_id": 15927, "synsets": ["along.r.01"], '
    f'"subject": {{{VG_OBJECT_FIELDS}}}, "object": {{{VG_OBJECT_FIELDS}}}}}'
)
VG_PAIR = (
    f'{{"a_objects": [], "question": "{SENTENCE}", "image_id": <id>, "qa_id": <id>, '
    '"answer": "<answer>.", "q_objects": []}'
)
# For each file: the record template, the record count at full size, and the enclosing JSON.
JSON_FILES = {
    "train_questions.zip": (VQA_QUESTION, VQA_TRAIN_COUNT, '{"questions": [...]}'),
    "train_annotations.zip": (VQA_ANNOTATION, VQA_TRAIN_COUNT, '{"annotations": [...]}'),
    "val_questions.zip": (VQA_QUESTION, VQA_VAL_COUNT, '{"questions": [...]}'),
    "val_annotations.zip": (VQA_ANNOTATION, VQA_VAL_COUNT, '{"annotations": [...]}'),
    "train_balanced_questions.json": (GQA_QUESTION, GQA_TRAIN_COUNT, "{...}"),
    "submission_all_questions.json": (
        f'"<id>": {{{GQA_QUESTION_FIELDS}}}',
        GQA_SUBMISSION_COUNT,
        "{...}",
    ),
    "train_sceneGraphs.json": (GQA_GRAPH, GQA_IMAGE_COUNT, "{...}"),
    "image_data.json": (VG_IMAGE, VG_IMAGE_COUNT, "[...]"),
    "attributes.json": (
        f'{{"image_id": <id>, "attributes": [{repeat_record(35, VG_OBJECT)}]}}',
        VG_IMAGE_COUNT,
        "[...]",
    ),
    "relationships.json": (
        f'{{"image_id": <id>, "relationships": [{repeat_record(22, VG_RELATIONSHIP)}]}}',
        VG_IMAGE_COUNT,
        "[...]",
    ),
    "question_answers.json": (
        f'{{"id": <id>, "qas": [{repeat_record(16, VG_PAIR)}]}}',
        VG_IMAGE_COUNT,
        "[...]",
    ),
}
FIRST_ID = 2_000_000  # ids have about as many digits as real ones


class RawFiles:
    """Writes each file on first use, at `fraction` of its full size."""

    def __init__(self, directory: Path, fraction: float, seed: int) -> None:
        self.directory, self.fraction = directory, fraction
        self._rng = np.random.default_rng(seed)
        self._pools = {
            slot: self._sample_zipf_words(cardinality)
            for slot, cardinality in CARDINALITIES.items()
        }
        self._pools["pixels"] = np.arange(1, 320).astype(str).astype(object)
        self._consensus = self._sample_zipf_words(ANSWER_COUNT)

    def ensure_json(self, name: str) -> Path:
        record, count, envelope = JSON_FILES[name]
        start, end = envelope.split("...")
        return self._ensure_text(
            name, chain([start], self._generate_records(record, count, ", "), [end])
        )

    def ensure_own_csv(self) -> Path:
        rows = self._generate_records(OWN_ROW, VQA_TRAIN_COUNT + VQA_VAL_COUNT, "\n")
        return self._ensure_text("own.csv", chain(["image,question,answers\n"], rows))

    def ensure_glove(self) -> Path:
        vector = " ".join(map("{:.5f}".format, self._rng.normal(size=VECTOR_WIDTH)))
        count = int(GLOVE_WORD_COUNT * self.fraction)
        return self._ensure_text("glove.txt", (f"word{n} {vector}\n" for n in range(count)))

    def ensure_images(self) -> Path:
        """Return an archive of VQA's number of training images, at 64 x 48 pixels."""
        Image.new("RGB", (64, 48)).save(buffer := io.BytesIO(), "JPEG")

        def write(path: Path) -> None:
            with zipfile.ZipFile(path, "w") as archive:
                for index in range(int(VQA_TRAIN_COUNT * self.fraction / QUESTIONS_PER_IMAGE) + 1):
                    archive.writestr(f"COCO_train2014_{index:012}.jpg", buffer.getvalue())

        return ensure_file(self.directory / "images.zip", write)

    def _ensure_text(self, name: str, chunks: Iterable[str]) -> Path:
        def write(path: Path) -> None:
            if name.endswith(".zip"):
                with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
                    archive.writestr("records.json", "".join(chunks))
            else:
                with path.open("w") as file:
                    file.writelines(chunks)

        return ensure_file(self.directory / name, write)

    def _generate_records(self, record: str, full_count: int, separator: str) -> Iterator[str]:
        template, count = SLOT.sub("%s", record), int(full_count * self.fraction)
        for start in range(0, count, CHUNK_SIZE):
            indices = np.arange(start, min(count, start + CHUNK_SIZE))
            columns = [self._sample_slot(slot, indices).tolist() for slot in SLOT.findall(record)]
            records = (template % row for row in zip(*columns, strict=True))
            yield separator * bool(start) + separator.join(records)

    def _sample_slot(self, slot: str, indices: np.ndarray) -> np.ndarray:
        match slot:
            case "id":
                return FIRST_ID + indices
            case "image":
                return (indices / QUESTIONS_PER_IMAGE).astype(int)
            case "scene":
                return FIRST_ID + indices % int(GQA_IMAGE_COUNT * self.fraction)
            case "coco":  # half of Visual Genome's images are COCO's
                return np.where(indices % 2, indices.astype(str), "null")
            case "consensus":
                return self._consensus[indices]
        return self._rng.choice(self._pools[slot], len(indices))

    def _sample_zipf_words(self, cardinality: int) -> np.ndarray:
        ranks = (cardinality ** self._rng.random(1_000_000)).astype(int) - 1
        return np.array([f"word{n}" for n in range(cardinality)], object)[ranks]


def ensure_file(path: Path, write: Callable[[Path], object]) -> Path:
    if not path.exists():
        with write_atomically(path) as temporary_path:
            write(temporary_path)
    return path
