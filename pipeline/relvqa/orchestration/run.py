"""Runs a job, or restores its outputs if a build with the same key exists."""

import inspect
import logging
import pkgutil
import sys
from pathlib import Path

from pydantic import validate_call

from relvqa.errors import InputError
from relvqa.io.digests import digest_path
from relvqa.io.storage import get_main_checkout
from relvqa.orchestration.build_cache import Build, evict_builds, get_publication_lock
from relvqa.orchestration.code_digest import PROJECT_SOURCE_DIRECTORY
from relvqa.orchestration.environment import describe_environment
from relvqa.orchestration.hardware import acquire_gpus
from relvqa.orchestration.job import Job, flatten_files, map_files
from relvqa.orchestration.run_id import is_superseded
from relvqa.runtime.job_status import JobStatus, report_status

SUPERSEDED_MESSAGE = "A later run has started in this project, so this job publishes nothing."

log = logging.getLogger(__name__)


def run_job(job: Job, gpu_count: int = 0) -> None:
    try:
        _restore_or_build(job, gpu_count)
    except Exception:
        # Snakemake deletes the outputs of a failed job, and they now belong to the later run.
        if not is_superseded():
            raise
        log.exception(SUPERSEDED_MESSAGE)


def _restore_or_build(job: Job, gpu_count: int) -> None:
    digests = {path: digest_path(path) for path in map(Path, flatten_files(job.inputs))}
    key, initial_recipe = job.compute_key(digests.__getitem__), job.read_valid_recipe()
    build = Build(job, key)
    with build.lock:
        with get_publication_lock(job):
            if is_superseded():
                log.info(SUPERSEDED_MESSAGE)
                return
            if build.restore():
                log.info("The inputs are unchanged, so the previous outputs are reused.")
                report_status(JobStatus(is_reused=True))
                return
        try:
            build.begin()
            with acquire_gpus(gpu_count):
                _call_function(job, build)
        except BaseException:
            build.discard_outputs()  # on a full disk, this also frees space for the error message
            raise
        if changed := [path for path, digest in digests.items() if digest_path(path) != digest]:
            build.discard()
            raise InputError(
                f"Input {changed[0]} changed while {job.function} ran; "
                "its outputs were discarded. Run the command again."
            )
        with get_publication_lock(job):
            # `dvc checkout` replaces outputs without starting a run.
            recipe = job.read_valid_recipe()
            is_replaced = recipe is not None and recipe != initial_recipe and recipe.key != key
            build.finish(describe_environment(job), not (is_replaced or is_superseded()))
    if is_superseded():
        log.info(SUPERSEDED_MESSAGE)
    elif is_replaced:
        raise InputError(
            f"Another command replaced {job.name} while {job.function} ran. Run the command again."
        )
    elif get_main_checkout() == Path():  # a sweep must not evict the main checkout's builds
        evict_builds(job)


def _call_function(job: Job, build: Build) -> None:
    sys.path.append(str(Path.cwd() / PROJECT_SOURCE_DIRECTORY))
    function = pkgutil.resolve_name(job.function)
    outputs = map_files(build.get_stored_path, job.outputs)
    arguments = job.inputs | outputs | job.settings | job.context
    if "scratch" in inspect.signature(function).parameters:
        arguments["scratch"] = build.scratch_directory
    # validate_call converts JSON values to the paths and settings that the function declares.
    validate_call(function)(**arguments)
    for path in flatten_files(job.outputs):
        if not build.get_stored_path(path).exists():
            raise InputError(f"{job.function} did not write its output {path}.")
