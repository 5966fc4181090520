import bz2
import gzip
import lzma
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from tests.builders import make_tsv_row
from tests.regions.imported.builders import import_features

from relvqa.datasets.labels import read_label_names
from relvqa.errors import InputError
from relvqa.regions.imported.record import MAX_RECORD_BYTES
from relvqa.regions.imported.sources import find_sources
from relvqa.regions.imported.tsv import TEN_COLUMNS

ROWS = make_tsv_row("COCO_val2014_000000000042") + make_tsv_row("nanny") + make_tsv_row("n7")


def import_tsv(data, name="a.tsv"):
    Path(name).write_bytes(data if isinstance(data, bytes) else data.encode("utf-8"))
    return import_features([name], ["42", "n7"], width=3)


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.tsv", ROWS),
        ("a.tsv", "\ufeff" + "\t".join(TEN_COLUMNS) + "\n\n" + ROWS + make_tsv_row("n7").strip()),
        ("a.tsv", make_tsv_row('"42"', img_h="8.0E+01").replace("\r", "\t") + make_tsv_row("n7")),
        ("a.tsv.gz", gzip.compress(ROWS.encode())),
        ("a.tsv.bz2", bz2.compress(ROWS.encode())),
        ("a [1].tsv.xz", lzma.compress(ROWS.encode())),
    ],
    ids=["plain", "bom_header_blank_line", "spreadsheet", "gzip", "bzip2", "xz"],
)
def test_encodings_and_compressions_give_the_same_store(name, data):
    store = import_tsv(data, name)
    assert (store.image_ids, store.get_image_size("42")) == (["42", "n7"], (100, 80))
    assert store.read(["n7"]).features_IRF.tolist() == [[[0, 1, 2], [3, 4, 5]]]
    assert store.extractor.label_names == ["ball", "box", "cone"]
    assert {name: values.tolist() for name, values in store.read_metadata("42").items()} == {
        "boxes": [[0, 0, 10, 20], [0, 5, 100, 80]],
        "labels": [2, 0],
        "label_confidences": [0.75, 0.5],
        "attributes": [1, -1],
        "attribute_confidences": [0.5, 0],
    }


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("", "1 of 2 images .* Image n7 is not in a.tsv"),
        ("n7\t1\t1\t1\tAA==\tAA==\n", "line 2: expected 10 .* but found 6"),
        (make_tsv_row("n7")[:-9], "line 2: features is not base64"),
        (make_tsv_row("n7", boxes="é"), "line 2: boxes is not base64"),
        (make_tsv_row("n7", img_h="tall"), "line 2: img_h is not an integer"),
        (
            make_tsv_row("n7", num_boxes=3),
            "line 2: objects_id does not match num_boxes, which is 3",
        ),
        (make_tsv_row("n7", num_boxes=-1), "line 2: .*-1"),
        (make_tsv_row("n7", num_boxes=0), "line 2: .*num_boxes, which is 0"),
        (
            make_tsv_row("n7", objects_id=np.array([3, 0])),
            "line 2: .* 3, but the names run from 0 to 2",
        ),
        (make_tsv_row("7.0"), "line 2: '7.0' is not an image id"),
        (make_tsv_row("NaN"), "line 2: 'NaN' is not an image id"),
        (make_tsv_row("-inf"), "line 2: '-inf' is not an image id"),
        (make_tsv_row("n7", img_w=0), "line 2: the image cannot be 0 wide"),
        (make_tsv_row("42", features=np.ones(6, "f4")), "line 2: image 42 is already in a.tsv"),
    ],
    ids=range(14),
)
def test_invalid_row_is_reported_with_its_location(row, message):
    with pytest.raises(InputError, match=message):
        import_tsv(make_tsv_row("42") + row)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("\n", "a.tsv is empty"),
        (ROWS.replace("\t", ","), "line 1: expected 6 .* or 10 .* but found 1"),
        ("image_id\timage_h\timage_w\tnum_boxes\tboxes\tfeatures\n", "order, img_id, img_w, img_h"),
    ],
    ids=["empty", "commas", "swapped"],
)
def test_other_table_formats_are_rejected(data, message):
    with pytest.raises(InputError, match=message):
        import_tsv(data)


def test_truncated_archive_is_reported():
    with pytest.raises(InputError, match=r"a\.tsv\.xz, line \d: Compressed file ended"):
        import_tsv(lzma.compress(ROWS.encode())[:-40], "a.tsv.xz")


def test_oversized_line_is_not_read_completely():
    with Path("a.tsv").open("wb") as file:
        file.truncate(4 * 2**30)
    tracemalloc.start()
    with pytest.raises(InputError, match="line 1: it exceeds the limit of 32 MiB"):
        import_features(["a.tsv"])
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 3 * MAX_RECORD_BYTES


def test_a_blank_line_cannot_shift_the_labels():
    Path("names.txt").write_text("ball\n\nbox\n\n")
    with pytest.raises(InputError, match="line 2: blank"):
        read_label_names(Path("names.txt"))


@pytest.mark.parametrize(("directory", "image_count"), [("gqa-regions", 367), ("vg", 270)])
def test_real_tables_are_found_and_read(real_data, directory, image_count):
    [source] = find_sources([real_data / directory])
    shapes = [record.arrays["features"].shape for record in source.read(lambda image_id: True)]
    assert shapes == [(36, 2048)] * image_count


def test_tolerated_missing_images_get_no_regions_and_are_reported():
    Path("a.tsv").write_text(make_tsv_row("1"))
    store = import_features(["a.tsv"], ["1", "2"], width=3, max_bad_fraction=0.01)
    assert [len(store.read_metadata(name)["boxes"]) for name in "12"] == [2, 0]
    assert "Image 2 is not in a.tsv" in Path("bad").read_text()


def test_a_truncated_row_is_located_even_if_a_complete_copy_follows():
    row = make_tsv_row("n7").rstrip()
    for length in range(len("n7\t"), len(row)):
        with pytest.raises(InputError, match=r"^a\.tsv, line 2: .* \(image n7\)\.$"):
            import_tsv(f"{make_tsv_row('42')}{row[:length]}\n{row}\n")
