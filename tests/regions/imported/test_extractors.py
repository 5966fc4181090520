from pathlib import Path

import numpy as np
import pytest
from tests.regions.imported.builders import (
    format_six_columns,
    import_features,
    make_random_features,
)

from relvqa.errors import InputError
from relvqa.io.digests import digest_value
from relvqa.regions.imported.tsv import read_tsv
from relvqa.regions.signature import FeatureSignature
from relvqa.regions.store import RegionStore

WIDTH = 300


def create_features(extractor_seed, image_seed, image_count):
    """Apply a random layer and a ReLU to regions that are correlated within each image."""
    extractor, random = map(np.random.default_rng, [extractor_seed, [image_seed, 1]])
    weights, biases = extractor.normal(size=(16, WIDTH)) / 4, extractor.normal(size=WIDTH)
    inputs = random.normal(size=(image_count, 1, 16)) + random.normal(size=(image_count, 3, 16))
    return (inputs @ weights + biases).clip(min=0).astype("<f4")


def compute_signature(images):
    signature = FeatureSignature(images[0].shape[1])
    for features in images:
        signature.add_image(features)
    return FeatureSignature.decode(signature.encode())


def write_split(name, extractor_seed, first_id):
    features = create_features(extractor_seed, first_id, 30)
    images = [
        image._replace(id=str(first_id + index), features=features[index])
        for index, image in enumerate(make_random_features([3] * 30))
    ]
    Path(f"{name}.tsv").write_text(format_six_columns(images))
    return [image.id for image in images]


def import_split(name, extractor_seed, first_id, **settings):
    image_ids = write_split(name, extractor_seed, first_id)
    return import_features([f"{name}.tsv"], image_ids, WIDTH, shards=[Path(name)], **settings)


@pytest.mark.parametrize("counts", [(1, 200), (2, 2), (6, 6), (20, 30), (300, 300)])
def test_signatures_match_only_within_an_extractor(counts):
    for seed in range(10):
        first = compute_signature(create_features(seed, 2 * seed, counts[0]))
        same, other = (create_features(s, 2 * seed + 1, counts[1]) for s in (seed, seed + 1))
        assert first.matches(compute_signature(same))
        assert min(counts) < 20 or not first.matches(compute_signature(other))


def test_models_and_stores_accept_only_their_own_extractor():
    fingerprint = import_split("train", 0, 100).extractor.fingerprint
    import_split("val", 0, 200).check_extractor(fingerprint, Path("model"))
    assert len(RegionStore([Path("train"), Path("val")]).image_ids) == 60
    with pytest.raises(InputError, match=r"another extractor .*compare_statistics"):
        import_split("other", 1, 300).check_extractor(fingerprint, Path("model"))
    with pytest.raises(InputError, match="different extractors"):
        RegionStore([Path("train"), Path("other")])


def test_one_import_rejects_files_of_two_extractors():
    image_ids = write_split("a", 0, 100) + write_split("b", 1, 200)
    with pytest.raises(InputError, match=r"^b\.tsv and .* a\.tsv on, come from different"):
        import_features(["a.tsv", "b.tsv"], image_ids, WIDTH)
    store = import_features(["a.tsv", "b.tsv"], image_ids, WIDTH, compare_statistics=False)
    assert len(store.image_ids) == 60


def test_fingerprints_without_a_signature_stay_valid():
    released = digest_value(["test", WIDTH, [["ball", "box", "cone"]] * 2])
    old, new = import_split("old", 0, 100, compare_statistics=False), import_split("new", 0, 200)
    assert old.extractor.fingerprint == released
    new.check_extractor(released, Path("model"))
    old.check_extractor(new.extractor.fingerprint, Path("model"))


def test_real_features_of_two_data_sets_match_until_permuted(real_data):
    vg, gqa = (
        [record.arrays["features"] for record in read_tsv(real_data / path, lambda _: True)]
        for path in ("vg/vg_obj36.tsv.xz", "gqa-regions/gqa_obj36.tsv.xz")
    )
    assert compute_signature(vg).matches(compute_signature(gqa))
    assert compute_signature(vg).matches(compute_signature([features[:10] for features in gqa]))
    assert not compute_signature(vg).matches(compute_signature([f[:, ::-1] for f in gqa]))
