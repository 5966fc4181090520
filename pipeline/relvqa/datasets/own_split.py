"""Split keys: the strings whose hashes assign the user's images to val and to the holdout.

An image's key is its path within the images directory. Tables without a `split_key` column were
split by each row's literal path, so a project that has them stores those paths in
SPLIT_KEYS_FILE to preserve its split.
"""

import json
import logging
from collections.abc import Iterable, Mapping
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from relvqa.datasets.own_images import ResolvedImage, strip_directory_name
from relvqa.io.files import read_image_ids
from relvqa.io.storage import get_main_checkout, write_text_atomically
from relvqa.settings.stage import RawData

log = logging.getLogger(__name__)

SPLIT_KEYS_FILE = "own_split_keys.json"


def assign_split_keys(
    images: Iterable[ResolvedImage], stored_keys: Mapping[str, str]
) -> dict[str, str]:
    """Return the key of each `content_id`. Identical files share the smallest of their keys."""
    keys: dict[str, str] = {}
    for image_id, content_id in images:
        key = stored_keys.get(image_id, image_id)
        keys[content_id] = min(key, keys.get(content_id, key))
    return keys


def list_migration_inputs(raw: RawData) -> dict[str, Path]:
    return migrate_split_keys(get_main_checkout(), raw.resolve_setting("data.own_images").name)


def migrate_split_keys(project: Path, directory_name: str) -> dict[str, Path]:
    """Return the `split_keys` input of `read_own`, if the project has or needs that file.

    Call this while planning, because Snakemake deletes the old tables before the job starts.
    """
    path = project / SPLIT_KEYS_FILE
    if not path.exists() and (keys := _read_legacy_keys(project, directory_name)):
        write_text_atomically(path, json.dumps(keys, indent=2) + "\n")
        log.warning("Wrote %s, which preserves this project's split. Commit it.", path)
    return {"split_keys": path} if path.exists() else {}


def _read_legacy_keys(project: Path, directory_name: str) -> dict[str, str]:
    tables = [project / f"artifacts/data/own/{split}.parquet" for split in ("train", "val")]
    try:
        if any("split_key" in pq.read_schema(table).names for table in tables):
            return {}
        names = read_image_ids(*tables)
    except (FileNotFoundError, pa.ArrowInvalid):  # never built, or truncated
        return {}
    keys = {strip_directory_name(name, directory_name): name for name in sorted(names)}
    # An image that was also referenced without the prefix already has that path as its key.
    return {image_id: key for image_id, key in keys.items() if image_id not in names}
