"""Deterministic hash partitioning: an id's assignment is independent of the other ids."""

import hashlib


def hash_to_unit_interval(key: str, salt: str) -> float:
    """Return a value that is uniform in [0, 1), and independent across salts."""
    digest = hashlib.sha256(f"{salt}:{key}".encode()).digest()
    return int.from_bytes(digest[:6]) / 2**48


def get_shard_index(key: str, shard_count: int) -> int:
    return int(hash_to_unit_interval(key, "shard") * shard_count)
