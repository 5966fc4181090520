"""Writes the same images in every layout. Each writer returns the paths to import."""

import json
import pickle
import zipfile
from functools import partial
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np
import pyarrow as pa
from tests.builders import format_tsv_line

from relvqa.io.files import write_table
from relvqa.regions.imported.import_regions import import_regions
from relvqa.regions.store import RegionStore

FEATURE_WIDTH = 6
SHARDS = [Path("0.shard"), Path("1.shard")]


class ImageFeatures(NamedTuple):
    id: str
    size: tuple[int, int]
    boxes: np.ndarray
    features: np.ndarray

    @property
    def labels(self):
        ids = np.arange(len(self.boxes), dtype="<i8")
        confidences = np.full(len(ids), 0.5, "<f4")
        return {
            "objects_id": ids % 3,
            "objects_conf": confidences,
            "attrs_id": ids % 2,
            "attrs_conf": confidences,
        }


def make_random_features(counts, seed=0, width=FEATURE_WIDTH):
    """Some boxes cross the image's edges, and some lie wholly outside it."""
    random, images = np.random.default_rng(seed), []
    for number, count in enumerate(counts, 1):
        size = random.integers(50, 2000, 2)
        boxes = np.sort(random.uniform(-0.4, 1.4, (count, 2, 2)) * size, axis=1).reshape(-1, 4)
        arrays = boxes.astype("<f4"), random.normal(size=(count, width)).astype("<f4")
        images.append(ImageFeatures(str(number), tuple(size.tolist()), *arrays))
    return images


def format_six_columns(images):
    return "".join(
        format_tsv_line([image.id, *image.size, len(image.boxes), image.boxes, image.features])
        for image in images
    )


def write_six_column_tsv(images):
    Path("six.tsv").write_text(format_six_columns(images))
    return ["six.tsv"]


def write_ten_column_tsv(images):
    rows = (
        [
            image.id,
            *image.size[::-1],
            *image.labels.values(),
            len(image.boxes),
            image.boxes,
            image.features,
        ]
        for image in images
    )
    Path("ten.tsv").write_text("".join(map(format_tsv_line, rows)))
    return ["ten.tsv"]


def write_split(images):
    Path("trainval").mkdir()
    for file_index in 0, 1:
        Path(f"trainval/train.tsv.{file_index}").write_text(
            format_six_columns(images[file_index::2])
        )
    return ["trainval"]


def write_zip(images):
    with zipfile.ZipFile("trainval.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("__MACOSX/trainval/._train.tsv.0", "hidden")
        archive.writestr("trainval/README", "not a table")
        for file_index in 0, 1:
            archive.writestr(
                f"trainval/train.tsv.{file_index}", format_six_columns(images[file_index::2])
            )
    return ["trainval.zip"]


def write_ban(images, adaptive=True):
    def normalize_boxes(image):
        corners = image.boxes / np.tile(image.size, 2)
        return np.hstack([corners, corners[:, 2:] - corners[:, :2]]).astype("f4")

    join, reversed_images = np.concatenate if adaptive else np.stack, images[::-1]
    for directory in "bottom-up", "imgids":
        Path(directory).mkdir()
    with h5py.File("bottom-up/train.hdf5", "w") as file:
        file["image_features"] = join([image.features for image in reversed_images])
        file["image_bb"] = join([image.boxes for image in reversed_images])
        file["spatial_features"] = join([normalize_boxes(image) for image in reversed_images])
        if adaptive:
            offsets = np.cumsum([0, *(len(image.boxes) for image in reversed_images)], dtype="i4")
            file["pos_boxes"] = np.stack([offsets[:-1], offsets[1:]], axis=1)
    rows = {int(image.id): row for row, image in enumerate(reversed_images)}
    Path("imgids/train_imgid2idx.pkl").write_bytes(pickle.dumps(rows, protocol=2))
    return ["bottom-up/train.hdf5"]


def write_gqa(images, merged=False):
    """Pad with NaN, so that reading any padding fails validation."""
    Path("objects").mkdir()
    padded_length, info = max(len(image.boxes) for image in images) + 1, {}

    def pad_rows(rows):
        return np.pad(rows, [(0, padded_length - len(rows)), (0, 0)], constant_values=np.nan)

    for file_number, file_images in enumerate([images] if merged else [images[:1], images[1:]]):
        with h5py.File(f"objects/gqa_objects{'' if merged else f'_{file_number}'}.h5", "w") as file:
            file["features"] = np.stack([pad_rows(image.features) for image in file_images])
            file["bboxes"] = np.stack([pad_rows(image.boxes) for image in file_images])
        for row, image in enumerate(file_images):
            location = {"index": row, "idx": 0} if merged else {"file": file_number, "idx": row}
            info[image.id] = {
                "width": image.size[0],
                "height": image.size[1],
                "objectsNum": len(image.boxes),
            }
            info[image.id] |= location
    Path(f"objects/gqa_objects{'_merged' * merged}_info.json").write_text(json.dumps(info))
    return ["objects"]


def write_npz(images, producer="caffe"):
    Path("feats").mkdir()
    for image in images:
        sides = ("width", "height") if producer == "gqa" else ("image_w", "image_h")
        name, arrays = image.id, {"x": image.features, **dict(zip(sides, image.size, strict=True))}
        if producer == "vqa":
            name, arrays["x"] = f"COCO_val2014_{image.id:0>12}.jpg", image.features.T
        if producer == "caffe":
            arrays["info"] = {"image_id": image.id, **image.labels}
        np.savez_compressed(f"feats/{name}.npz", bbox=image.boxes, **arrays)
    return ["feats"]


LAYOUTS = {
    "six": write_six_column_tsv,
    "ten": write_ten_column_tsv,
    "split": write_split,
    "zip": write_zip,
    "adaptive": write_ban,
    "fixed": partial(write_ban, adaptive=False),
    "gqa": write_gqa,
    "gqa_merged": partial(write_gqa, merged=True),
    "npz_caffe": write_npz,
    "npz_gqa": partial(write_npz, producer="gqa"),
    "npz_vqa": partial(write_npz, producer="vqa"),
}
LABELED_LAYOUTS = ["ten", "npz_caffe"]


def import_features(
    paths,
    image_ids=("1", "2"),
    width=FEATURE_WIDTH,
    label_kinds=("labels", "attributes"),
    max_bad_fraction=0,
    vocabulary="ball\nBox,crate\ncone",
    shards=SHARDS,
    **settings,
):
    Path("names.txt").write_text(vocabulary)
    write_table(Path("image_ids"), pa.table({"image_id": image_ids}), "questions")
    settings |= dict.fromkeys(label_kinds, Path("names.txt"))
    import_regions(
        [*map(Path, paths)],
        Path("image_ids"),
        shards,
        Path("bad"),
        "test",
        width,
        max_bad_fraction,
        **settings,
    )
    return RegionStore(shards)
