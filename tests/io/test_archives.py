import zipfile
from pathlib import Path

import pytest

from relvqa.errors import InputError
from relvqa.io.archives import SUPPORTED_METHODS, list_files, open_binary
from relvqa.io.digests import digest_path

CONTENT = bytes(range(256)) * 40


def create_files(directory, *names):
    for name in names:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(name)


def create_archive(method=zipfile.ZIP_STORED, **header_fields):
    with zipfile.ZipFile(path := Path("data.zip"), "w", method) as archive:
        archive.writestr("a.json", CONTENT)
        for name, value in header_fields.items():
            setattr(archive.getinfo("a.json"), name, value)
    return path


def read_bytes(path):
    with open_binary(path) as file:
        return file.read()


@pytest.mark.parametrize(
    ("header_fields", "expected"),
    [
        ({"compress_type": 9}, "a.json is compressed with Deflate64, .* Extract the archive"),
        ({"compress_type": 6}, "a.json is compressed with method 6"),
        ({"flag_bits": 1}, "a.json is encrypted"),
        ({"flag_bits": 1, "compress_type": 99}, "a.json is encrypted"),
        ({"extract_version": 99}, "zip file version 9.9"),
    ],
)
def test_unsupported_member_raises_input_error(header_fields, expected):
    with pytest.raises(InputError, match=f"Cannot read data.zip: {expected}"):
        read_bytes(create_archive(**header_fields) / "a.json")


@pytest.mark.parametrize("method", sorted(SUPPORTED_METHODS))
def test_supported_method_is_read_and_corruption_raises_input_error(method):
    path = create_archive(method)
    assert read_bytes(path) == CONTENT
    data = path.read_bytes()
    Path("corrupt.zip").write_bytes(data[:38] + b"\xff" * 20 + data[58:])
    with pytest.raises(InputError, match=r"Cannot read corrupt\.zip"):
        read_bytes(Path("corrupt.zip"))


@pytest.mark.parametrize("project_name", ["project", "a/project", "."])
def test_project_inside_the_directory_is_not_listed_or_digested(project_name, monkeypatch):
    images = Path("images").absolute()
    image_names = ["0.png", "a/results/1.png"]
    create_files(images, *image_names)
    expected_digest = digest_path(images)
    project = images / project_name
    create_files(project, "Snakefile", "params.yaml", "dvc.lock", "results/graphs.png", "logs/a")
    monkeypatch.chdir(project)
    assert digest_path(images) == expected_digest
    assert list_files(images) == image_names
    create_files(images, "2.png")
    assert digest_path(images) != expected_digest


def test_symbolic_link_loops_are_skipped_and_other_links_followed():
    create_files(Path(), "images/a/0.png", "external/1.png", "sibling.png")
    links = {
        "images/self": "self",
        "images/current": ".",
        "images/parent": "..",
        "images/a/root": "..",
        "images/dangling": "missing",
        "images/linked": "../external",
        "images/2.png": "a/0.png",
        "external/back": "../images",
    }
    for name, target in links.items():
        Path(name).symlink_to(target)
    assert list_files(Path("images")) == ["2.png", "a/0.png", "linked/1.png"]
