"""Helpers for testing jobs that resume after an interruption."""

import tempfile
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import pytest

from relvqa.settings.compute import ComputeSettings


def make_compute_arguments(scratch=None, **overrides):
    scratch = Path(scratch or tempfile.mkdtemp(dir="."))
    scratch.mkdir(exist_ok=True)
    return {"compute": ComputeSettings(**overrides), "scratch": scratch}


@contextmanager
def count_calls(owner, name):
    with mock.patch.object(owner, name, autospec=True, side_effect=getattr(owner, name)) as spy:
        yield spy


@contextmanager
def interrupt_after(call_count, owner, name):
    original = getattr(owner, name)

    def call_or_interrupt(*arguments):
        if spy.call_count > call_count:
            raise KeyboardInterrupt
        return original(*arguments)

    with count_calls(owner, name) as spy, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        spy.side_effect = call_or_interrupt
        yield
