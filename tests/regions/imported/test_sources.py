import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest
from tests.regions.imported.builders import LAYOUTS, import_features, make_random_features

from relvqa.errors import InputError
from relvqa.regions.imported.sources import find_sources


@pytest.fixture
def unrelated_files():
    """Write the files without region features that a data set's directory may contain."""
    for directory in "grid", "empty":
        Path(directory).mkdir()
    np.savez("grid/1.npz", x=np.zeros((49, 6)))
    with h5py.File("gqa_spatial_0.h5", "w") as file:
        file["features"] = np.zeros((1, 6, 7, 7))
    with zipfile.ZipFile("questions.zip", "w") as archive:
        archive.writestr("questions.json", "{}")
    for name in "._six.tsv", "six.tsv.md5", "train_ids.pkl":
        Path(name).write_text("other")
    Path("empty/cycle").symlink_to(Path("empty").absolute())


@pytest.mark.usefixtures("unrelated_files")
@pytest.mark.parametrize("layout", LAYOUTS)
def test_features_are_found_among_other_files(layout):
    [layout_path] = LAYOUTS[layout](make_random_features([2, 2]))
    sources = find_sources([Path()])
    assert all(source.paths[0].is_relative_to(layout_path) for source in sources)
    store = import_features([path for source in sources for path in source.paths])
    assert store.image_ids == ["1", "2"]


@pytest.mark.usefixtures("unrelated_files")
@pytest.mark.parametrize("path", ["grid", "empty", "gqa_spatial_0.h5", "questions.zip"])
def test_listed_path_must_contain_features(path):
    with pytest.raises(InputError, match=f"{path} contains no region features"):
        find_sources([Path(path)])


def test_index_in_another_directory_must_be_listed():
    paths = LAYOUTS["adaptive"](make_random_features([2, 2]))
    Path("imgids").rename("elsewhere")
    with pytest.raises(InputError, match=r"has no image ids without train_imgid2idx\.pkl"):
        import_features(paths)
    assert import_features([*paths, "elsewhere/train_imgid2idx.pkl"]).image_ids == ["1", "2"]


def test_copies_of_an_image_must_agree():
    images = make_random_features([2, 2])
    copies = LAYOUTS["zip"](images) + LAYOUTS["npz_vqa"](images)
    assert import_features(copies).image_ids == ["1", "2"]
    with pytest.raises(InputError, match=r"six\.tsv, line 1: image 1 is already in trainval\.zip"):
        import_features(copies + LAYOUTS["six"](make_random_features([2, 2], seed=1)))
