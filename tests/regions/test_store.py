import json
import os

import h5py
import pytest
import torch
from tests.builders import make_random_images, write_store
from torch.utils.data import DataLoader

from relvqa.errors import InputError
from relvqa.regions.store import RegionStore


def test_images_are_read_from_any_shard_with_zero_padding():
    images = make_random_images([3, 5000, 0, 2])
    shard_ids = [["0", "1"], [], ["2", "3"]]
    store = RegionStore(
        [write_store(f"{ids}.h5", {i: images[i] for i in ids}) for ids in shard_ids]
    )
    regions = store.read(["3", "1", "2"])
    assert regions.is_real_IR.sum(dim=1).tolist() == [2, 5000, 1]
    assert regions.features_IRF[1].equal(images["1"][0].half())
    assert regions.features_IRF[0, :2].equal(images["3"][0].half())
    assert regions.boxes_IR4[0, :2].equal(images["3"][1])
    assert not regions.features_IRF[0, 2:].any()
    assert not regions.features_IRF[2].any()
    assert regions.sizes_I2[0].tolist() == [100, 80]
    assert store.read_metadata("0")["labels"].tolist() == [0, 1, 2]


@pytest.mark.parametrize("counts", [[3, 0, 7, 1], [0, 0]])
def test_store_without_features_returns_the_other_fields(counts):
    shard = write_store("shard", dict(reversed(make_random_images(counts).items())))
    full_store, geometry = RegionStore([shard]), RegionStore([shard], with_features=False)
    assert geometry.image_ids == full_store.image_ids
    for image_ids in full_store.image_ids, ["1"], ["1", "0"]:
        torch.testing.assert_close(geometry.read(image_ids)[1:], full_store.read(image_ids)[1:])


@pytest.mark.parametrize("value", [torch.nan, torch.inf, -7e4])
def test_features_must_fit_float16(value):
    images = make_random_images([2])
    images["0"][0][1, 1] = value
    with pytest.raises(InputError, match="Image 0"):
        write_store("a.h5", images)


def test_shards_of_different_extractors_are_rejected():
    with pytest.raises(InputError, match="different extractors"):
        RegionStore([write_store(name, make_random_images([1]), name) for name in "ab"])


def test_missing_image_is_reported():
    with pytest.raises(InputError, match="no image 9"):
        RegionStore([write_store("a.h5", make_random_images([1]))]).read(["9"])


def test_newer_format_is_rejected():
    path = write_store("a.h5", make_random_images([1]))
    with h5py.File(path, "a") as file:
        file.attrs["relvqa"] = json.dumps(json.loads(file.attrs["relvqa"]) | {"version": 99})
    with pytest.raises(InputError, match="format 99"):
        RegionStore([path])


def test_preloaded_features_equal_those_on_disk(monkeypatch):
    monkeypatch.setattr("relvqa.regions.store.COPY_CHUNK_ROW_COUNT", 3)
    images = make_random_images([4, 0, 7, 1, 3])
    shard_ids = {"a": "02", "empty": "", "b": "134"}
    store = RegionStore(
        [write_store(p, {n: images[n] for n in ids}) for p, ids in shard_ids.items()]
    )
    expected = store.read(image_ids := ["4", "1", "2", "0", "3", "4"])
    store.preload_features(torch.device("cpu"))
    assert store.feature_bytes == 2 * 15 * expected.features_IRF.shape[2]
    assert all(map(torch.equal, store.read(image_ids), expected))


@pytest.mark.parametrize("start_method", ["fork", "forkserver"])
def test_loader_workers_read_the_stored_features(start_method):
    images = make_random_images([3, 2])
    store = RegionStore([write_store(name, {name: images[name]}) for name in images])
    [regions] = DataLoader(
        ["1", "0"], 2, collate_fn=store.read, num_workers=1, multiprocessing_context=start_method
    )
    assert regions.features_IRF[0, :2].equal(images["1"][0].half())
    assert regions.features_IRF[1].equal(images["0"][0].half())


def test_short_reads_are_continued(monkeypatch):
    images, preadv = make_random_images([3, 4]), os.preadv
    store = RegionStore([write_store("a.h5", images)])
    monkeypatch.setattr(
        os, "preadv", lambda fd, buffers, offset: preadv(fd, [buffers[0][:7]], offset)
    )
    assert store.read(["1"]).features_IRF[0].equal(images["1"][0].half())


def test_a_truncated_shard_is_an_error_before_and_after_it_is_opened():
    path = write_store("a.h5", make_random_images([3000]))
    store = RegionStore([path])
    os.truncate(path, path.stat().st_size - 30_000)
    for read in lambda: store.read(["0"]), lambda: RegionStore([path]):
        with pytest.raises(InputError, match=r"a\.h5.*truncated"):
            read()
