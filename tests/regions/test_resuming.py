import os
import pickle
from pathlib import Path

import pyarrow as pa
import pytest
from PIL import Image
from tests.interruption import count_calls, interrupt_after, make_compute_arguments

from relvqa.datasets.images import list_images
from relvqa.errors import InputError
from relvqa.io.files import read_table, write_table
from relvqa.regions.extract import extract_regions
from relvqa.regions.faster_rcnn import FasterRCNN
from relvqa.regions.store import RegionStore
from relvqa.regions.train_detector import AnnotatedImages, train_detector
from relvqa.settings.regions import DetectorTrainingSettings, FasterRCNNSettings, RegionSettings

IMAGES, OBJECTS = Path("images"), Path("objects")
NETWORK = FasterRCNNSettings(
    blocks=[1] * 4, width=4, short_side=64, long_side=64, pooler_size=2, proposals=8
)


@pytest.fixture(autouse=True)
def _write_images():
    Path("raw_images").mkdir()
    for index in range(5):
        Image.effect_noise((64, 48), 50).save(f"raw_images/{index}.png")
    Path("raw_images/5.png").touch()
    rows = [
        {"image_id": str(n), "name": "ab"[n % 2], "box": [n, n, 40, 40], "attributes": ["red"]}
        for n in range(6)
    ]
    write_table(OBJECTS, pa.Table.from_pylist(rows), "objects")
    list_images(OBJECTS, [Path("raw_images")], [IMAGES], Path("bad"), max_bad_fraction=0.01)


def run_training(name, compute_arguments):
    settings = DetectorTrainingSettings(steps=5, batch_size=2, regions_per_image=8)
    train_detector(
        OBJECTS, [IMAGES], [Path("raw_images")], Path(name), NETWORK, settings, **compute_arguments
    )
    return Path(name, "weights.safetensors").read_bytes()


def run_extraction(name, compute_arguments):
    settings = RegionSettings(min_count=1, max_count=4)
    extract_regions(
        IMAGES, [Path("raw_images")], Path("detector"), Path(name), settings, **compute_arguments
    )
    assert len(RegionStore([Path(name)]).image_ids) == 6
    return Path(name).read_bytes()


@pytest.mark.parametrize(
    ("job", "step"), [(run_training, "compute_losses"), (run_extraction, "detect")]
)
def test_interrupted_job_resumes_to_identical_bytes(job, step):
    run_training("detector", make_compute_arguments())
    expected = job("a", make_compute_arguments())
    compute_arguments = make_compute_arguments(checkpoint_seconds=0)
    with interrupt_after(3, FasterRCNN, step):
        job("b", compute_arguments)
    with count_calls(FasterRCNN, step) as resumed_steps:
        assert job("b", compute_arguments) == expected
    assert resumed_steps.call_count == 2


def set_worker_count(monkeypatch, worker_count):
    monkeypatch.setattr("relvqa.regions.train_detector.get_worker_count", lambda _: worker_count)


def test_loader_workers_do_not_change_the_weights(monkeypatch):
    expected = run_training("a", make_compute_arguments())
    set_worker_count(monkeypatch, 2)
    assert run_training("b", make_compute_arguments()) == expected


def test_the_training_dataset_does_not_hold_the_model():
    image_rows = {row["image_id"]: row for row in read_table(IMAGES, "images").to_pylist()}
    detector = FasterRCNN(NETWORK, ["a", "b"], ["red"])
    dataset = AnnotatedImages(read_table(OBJECTS, "objects"), image_rows, [Path()], detector)
    assert len(pickle.dumps(dataset)) < len(pickle.dumps(detector)) / 10


@pytest.mark.parametrize(
    ("job", "worker_count"), [(run_training, 0), (run_training, 1), (run_extraction, 0)]
)
def test_image_replaced_after_listing_does_not_affect_the_output(job, worker_count, monkeypatch):
    run_training("detector", make_compute_arguments())
    expected = job("a", make_compute_arguments())
    compute_arguments = make_compute_arguments(checkpoint_seconds=0)
    set_worker_count(monkeypatch, worker_count)
    original = Path("raw_images/3.png").read_bytes()
    Image.new("L", (64, 48)).save("raw_images/3.png")
    with pytest.raises(
        InputError, match=r"^The image raw_images/3\.png changed after it was listed"
    ):
        job("b", compute_arguments)
    Path("raw_images/3.png").write_bytes(original)
    assert job("b", compute_arguments) == expected


@pytest.mark.parametrize("byte_count", [0, 2000])
def test_a_truncated_partial_shard_is_extracted_again(byte_count, caplog):
    run_training("detector", make_compute_arguments())
    expected = run_extraction("a", make_compute_arguments())
    compute_arguments = make_compute_arguments(checkpoint_seconds=0)
    with interrupt_after(3, FasterRCNN, "detect"):
        run_extraction("b", compute_arguments)
    os.truncate(sorted(compute_arguments["scratch"].glob("*.h5"))[1], byte_count)
    with count_calls(FasterRCNN, "detect") as detect:
        assert run_extraction("b", compute_arguments) == expected
    assert detect.call_count == 4
    assert "Discarding the partial shards from image 1 on" in caplog.text
