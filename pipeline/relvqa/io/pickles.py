"""Read untrusted pickles without executing arbitrary code."""

import pickle
from pathlib import Path
from typing import IO, Any

from relvqa.errors import InputError

ALLOWED_GLOBALS = {
    "_codecs.encode",  # Python 3 pickles bytes with this in protocol 2
    "collections.OrderedDict",
    "numpy.dtype",
    "numpy.ndarray",
    "numpy._core.multiarray._reconstruct",
    "numpy._core.multiarray.scalar",
    "numpy._core.numeric._frombuffer",
}


class _RestrictedUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        module = module.replace("numpy.core", "numpy._core")
        if f"{module}.{name}" not in ALLOWED_GLOBALS:
            raise pickle.UnpicklingError(f"it would run {module}.{name}")
        return super().find_class(module, name)


def read_pickle(file: IO[bytes], source: Path | str) -> Any:
    """Load a Python 2 or 3 pickle of only containers, numbers, strings and NumPy arrays."""
    try:
        return _RestrictedUnpickler(file, encoding="latin1").load()
    except Exception as error:  # a corrupt pickle can raise any exception
        raise InputError(f"Cannot read {source} as plain data: {error}") from None
