import json
import os
import pickle
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
from tests.regions.imported.builders import LAYOUTS, SHARDS, import_features, make_random_features
from tests.regions.imported.test_layouts import read_scene_symbols

from relvqa.errors import InputError
from relvqa.regions.imported.record import MAX_REGION_COUNT

# The location of the second image in error messages.
LOCATIONS = {
    "six": "six.tsv, line 2",
    "zip": "trainval.zip, trainval/train.tsv.1, line 1",
    "adaptive": "bottom-up/train.hdf5, image 2",
    "gqa": "objects/gqa_objects_1.h5, image 2",
    "npz_vqa": "feats/COCO_val2014_000000000002.jpg.npz",
}
INDEX = Path("imgids/train_imgid2idx.pkl")


class MkdirOnUnpickle:
    def __reduce__(self):
        return os.mkdir, ("ran",)


@pytest.fixture
def images():
    return make_random_features([3, 3])


@pytest.mark.parametrize("layout", LOCATIONS)
@pytest.mark.parametrize(
    ("array", "value", "cause"),
    [
        ("features", np.nan, "its features contain non-finite values"),
        ("features", -7e4, "its features reach 70000, but the float16 maximum is 65504"),
        ("boxes", np.inf, "its boxes contain non-finite values"),
    ],
)
def test_invalid_value_is_reported_with_its_location(images, layout, array, value, cause):
    getattr(images[1], array)[2, 3] = value
    with pytest.raises(InputError, match=f"^{LOCATIONS[layout]}: {cause}"):
        import_features(LAYOUTS[layout](images))
    assert not SHARDS[0].exists()


@pytest.mark.parametrize("layout", LOCATIONS)
def test_the_limit_on_regions_is_exact(layout):
    with pytest.raises(
        InputError, match=f"^{LOCATIONS[layout]}: 501 regions exceed the limit of 500"
    ):
        import_features(
            LAYOUTS[layout](make_random_features([MAX_REGION_COUNT, MAX_REGION_COUNT + 1]))
        )


@pytest.mark.parametrize("layout", LOCATIONS)
def test_another_width_names_the_setting(images, layout):
    with pytest.raises(InputError, match=r"3 by 6 numbers, not 3 by 7 .*imported\.feature_width"):
        import_features(LAYOUTS[layout](images), width=7)


@pytest.mark.parametrize(
    ("box", "cause"),
    [
        ([30, 30, 5, 5], "must be x1, y1, x2, y2"),
        ([0, 0, 0.5, 1], "relative.* in pixels"),
        ([0, 0, 0.5, 1.0001], "relative"),
        ([-0.1, 0, 1.2, 1], "relative"),
    ],
)
def test_boxes_of_another_convention_are_rejected(images, box, cause):
    images[1].boxes[:] = box
    with pytest.raises(InputError, match=f"line 2: .*{cause}"):
        import_features(LAYOUTS["six"](images))


def create_full_boxes(scales):
    """Return 640 by 480 images, each with one box that is its size multiplied by `scales`."""
    return [
        image._replace(size=(640, 480), boxes=np.array([[0, 0, 640 * x, 480 * y]], "<f4"))
        for image, (x, y) in zip(make_random_features([1] * len(scales)), scales, strict=True)
    ]


@pytest.mark.parametrize("layout", ["six", "gqa_merged", "npz_caffe"])
@pytest.mark.parametrize(
    "scales",
    [[(1, 1), (2, 2), (1, 1)], [(1, 1), (1.25, 1.25), (1.25, 1)], [(1, 1), *[(0.75, 4 / 3)] * 2]],
    ids=["one doubled", "most resized", "sides swapped"],
)
def test_boxes_of_another_image_size_are_rejected(layout, scales):
    with pytest.raises(InputError, match="is 640 wide and 480 high") as raised:
        import_features(LAYOUTS[layout](create_full_boxes(scales)), ["1", "2", "3"])
    assert "image 2" in str(raised.value)


def test_an_occasional_oversized_box_is_clipped():
    store = import_features(LAYOUTS["six"](create_full_boxes([(1.01, 1), (1.3, 1.3)])))
    assert store.read_metadata("2")["boxes"].tolist() == [[0, 0, 640, 480]]


@pytest.mark.parametrize(
    ("layout", "counts"), [("six", [0]), ("six", [0, 0]), ("split", [3, 0, 3, 0]), ("gqa", [0, 0])]
)
def test_file_without_any_region_is_rejected(layout, counts):
    images = make_random_features(counts)
    with pytest.raises(InputError, match=r"No image in .* has a region"):
        import_features(LAYOUTS[layout](images), [image.id for image in images])


def test_single_inverted_box_is_reordered(images):
    images[0].boxes[0] = 30, 5, 10, 20
    store = import_features(LAYOUTS["six"](images))
    assert store.read_metadata("1")["boxes"][0].tolist() == [10, 5, 30, 20]


@pytest.mark.parametrize("layout", ["ten", "zip", "adaptive", "gqa", "npz_caffe"])
def test_corrupt_file_is_imported_or_reported(images, layout):
    paths, random = LAYOUTS[layout](images), np.random.default_rng(0)
    files, messages = sorted(path for path in Path().rglob("*") if path.is_file()), []
    for trial in range(40):
        path = files[random.integers(len(files))]
        original = path.read_bytes()
        start = random.integers(len(original))
        path.write_bytes(original[:start] + (random.bytes(4) + original[start + 4 :]) * (trial % 2))
        try:
            import_features(paths)
        except InputError as error:
            messages.append(str(error))
        path.write_bytes(original)
    assert len(messages) >= 20
    assert all(any(path.parts[0] in message for path in files) for message in messages)


@pytest.mark.parametrize(
    ("name", "cause"),
    [("pos_boxes", "should have 3 axes, but has 2"), ("image_bb", "has no array image_bb")],
)
def test_missing_array_is_reported(images, name, cause):
    [path] = LAYOUTS["adaptive"](images)
    with h5py.File(path, "a") as file:
        del file[name]
    with pytest.raises(InputError, match=f"{path}, image 2: .*{cause}"):
        import_features([path])


def test_oversized_records_are_rejected_before_reading(images):
    paths = LAYOUTS["fixed"](images)
    with h5py.File(paths[0], "a") as file:
        del file["image_features"]
        file.create_dataset("image_features", (2, 3, 2**32), "f4")
    np.savez_compressed("1.npz", x=np.zeros(2**23 + 1, "f4"), bbox=np.zeros((1, 4)))
    for path in paths[0], "1.npz":
        with pytest.raises(InputError, match=f"{path}.*: it exceeds the limit of 32 MiB"):
            import_features([path])


@pytest.mark.parametrize(
    ("layout", "rows", "message"),
    [
        ("fixed", {1: 0, 2: 9}, "image 2: its index is 9, but image_features has 2 images"),
        ("adaptive", {1: 0, 2: -1}, "image 2: its rows are -1 to 0, but pos_boxes has 2"),
        ("adaptive", [1, 2], "train_imgid2idx.pkl should map each image id to a row"),
        ("adaptive", {1: MkdirOnUnpickle()}, "train_imgid2idx.pkl as plain data: it would run"),
    ],
)
def test_invalid_index_is_rejected_and_never_executed(images, layout, rows, message):
    paths = LAYOUTS[layout](images)
    INDEX.write_bytes(pickle.dumps(rows))
    with pytest.raises(InputError, match=message):
        import_features(paths)
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"objectsNum": 9}, "gqa_objects_1.h5, image 2: its rows are 0 to 9, but features has 4"),
        ({"idx": None}, "gqa_objects_info.json, record 2: .*idx"),
        ({"file": 7}, "gqa_objects_info.json assigns no image to objects/gqa_objects_1.h5"),
    ],
)
def test_gqa_index_must_match_its_files(images, change, message):
    paths, path = LAYOUTS["gqa"](images), Path("objects/gqa_objects_info.json")
    info = json.loads(path.read_text())
    path.write_text(json.dumps(info | {"2": info["2"] | change}))
    with pytest.raises(InputError, match=message):
        import_features(paths)


def import_single_npz(**overrides):
    arrays = {"x": np.ones((1, 6)), "bbox": [[0, 0, 5, 5]], "image_w": 9, "image_h": 9} | overrides
    np.savez("1.npz", **{name: value for name, value in arrays.items() if value is not None})
    return import_features(["1.npz"], ["1"]).read_metadata("1")


@pytest.mark.parametrize(
    ("info", "label"),
    [
        ({"objects_id": np.array([1]), "objects_conf": np.array([0.5])}, 1),
        ({"cls_prob": np.array([[0.1, 0.2, 0.7]])}, 2),
        ({"cls_prob": np.array([[0.1, 0.2, 0.7]]), "attrs_id": torch.ones(1, 3)}, -1),
        ({"objects_id": MkdirOnUnpickle()}, -1),
    ],
)
def test_only_plain_data_in_info_gives_labels(info, label):
    metadata = import_single_npz(info=info)
    assert (metadata["labels"].tolist(), metadata["attributes"].tolist()) == ([label], [-1])
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ({"x": np.array([MkdirOnUnpickle()])}, "Object arrays cannot be loaded"),
        ({"x": np.full((1, 6), "a")}, "its features are not numbers"),
        ({"image_h": None}, "it has no array image_h or height"),
        ({"info": {"objects_id": [1]}}, "its labels have no confidences"),
    ],
)
def test_invalid_array_is_reported(overrides, cause):
    with pytest.raises(InputError, match=f"^1.npz: {cause}"):
        import_single_npz(**overrides)
    assert not Path("ran").exists()


def write_labeled_npz(id_lists):
    """The same ids serve as labels and as attributes."""
    Path("feats").mkdir()
    for number, ids in enumerate(id_lists, 1):
        confidences = np.full(len(ids), 0.5)
        info = {"objects_id": ids, "objects_conf": confidences}
        info |= {"attrs_id": ids, "attrs_conf": confidences}
        arrays = {"x": np.ones((len(ids), 6)), "bbox": [[0, 0, 5, 5]] * len(ids), "info": info}
        np.savez(f"feats/{number}.npz", image_w=9, image_h=9, **arrays)


@pytest.mark.parametrize("paths", [["feats"], ["feats/1.npz", "feats/2.npz"]])
def test_npz_ids_that_count_the_background_are_detected(paths):
    write_labeled_npz([[0, 1, 3], [2]])
    store = import_features(paths, vocabulary="yolk\ngoal\nbathroom")
    for field in "labels", "attributes":
        assert [store.read_metadata(name)[field].tolist() for name in "12"] == [[-1, 0, 2], [1]]


def test_rare_first_label_is_not_detected_as_background():
    write_labeled_npz([[0, 1], *[[2, 1]] * 19])
    store = import_features(["feats"], vocabulary="yolk\ngoal\nbathroom")
    assert store.read_metadata("1")["labels"].tolist() == [0, 1]


def test_other_vocabularies_need_the_background_declared():
    write_labeled_npz([[0, 1, 3], [2]])
    with pytest.raises(InputError, match=r"include 3, .*imported\.npz_counts_background"):
        import_features(["feats"])
    store = import_features(["feats"], npz_counts_background=True)
    assert store.read_metadata("1")["labels"].tolist() == [-1, 0, 2]


def test_background_regions_are_excluded_from_scene_graphs(images):
    write_labeled_npz([[0, 2], [0]])
    import_features(["feats"], vocabulary="yolk\ngoal\nbathroom")
    assert read_scene_symbols(images) == {"goal"}
