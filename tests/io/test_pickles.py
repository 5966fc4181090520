import io
import pickle
from collections import OrderedDict
from pathlib import Path

import numpy as np
import pytest

from relvqa.errors import InputError
from relvqa.io.pickles import read_pickle


class FileCreatingPayload:
    def __reduce__(self):
        return open, ("touched", "w")


@pytest.mark.parametrize("protocol", range(2, pickle.HIGHEST_PROTOCOL + 1))
def test_plain_data_is_read(protocol):
    value = OrderedDict(weights=np.eye(2, dtype="f4"), count=np.int64(3))
    actual = read_pickle(io.BytesIO(pickle.dumps(value, protocol)), "data.pkl")
    assert (actual["weights"].tolist(), actual["count"]) == ([[1, 0], [0, 1]], 3)


@pytest.mark.parametrize(
    "data", [pickle.dumps(FileCreatingPayload()), pickle.dumps([1])[:-2], b"<html>"]
)
def test_unsafe_or_corrupt_pickle_is_rejected_without_execution(data):
    with pytest.raises(InputError, match=r"data\.pkl"):
        read_pickle(io.BytesIO(data), "data.pkl")
    assert not Path("touched").exists()
