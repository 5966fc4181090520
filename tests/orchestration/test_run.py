import json
import os
import platform
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from relvqa.errors import InputError
from relvqa.orchestration.build_cache import adopt_outputs
from relvqa.orchestration.job import Job
from relvqa.orchestration.recipes import Recipe, digest_existing_files
from relvqa.orchestration.run import run_job
from relvqa.orchestration.run_id import RUN_ID_PATH, RUN_ID_VARIABLE, begin_run
from relvqa.runtime import devices

SOURCE, TARGET, CALLS = Path("source"), Path("out/target"), Path("calls")
JOB = Job(
    f"{__name__}:repeat_text",
    {"source": "source"},
    {"target": "out/target"},
    {"repeat_count": 2},
    {},
)


def repeat_text(source: Path, target: Path, repeat_count: int, precision: str = ""):
    with CALLS.open("a") as calls:
        calls.write("x")
    text = source.read_text()
    if text != "skip":
        target.write_text(text * repeat_count)
    if "supersede" in text:
        RUN_ID_PATH.write_text("a later run")
    if "fail" in text:
        raise RuntimeError
    if text == "edit":
        source.write_text("edited")
    if text == "checkout":
        TARGET.write_text("checked out")
        Recipe("other", digest_existing_files([TARGET])).write(JOB.recipe_path)


def is_up_to_date(job):
    recipe = job.read_valid_recipe()
    return recipe is not None and recipe.key == job.compute_key()


@pytest.fixture(autouse=True)
def _build_once(monkeypatch):
    monkeypatch.setenv(RUN_ID_VARIABLE, "")
    begin_run()
    SOURCE.write_text("a")
    assert not is_up_to_date(JOB)
    run_job(JOB)
    assert is_up_to_date(JOB)


def test_the_key_depends_on_content_and_not_on_modification_times():
    stat = SOURCE.stat()
    os.utime(SOURCE, (4e9, 4e9))
    assert is_up_to_date(JOB)
    SOURCE.write_text("b")
    os.utime(SOURCE, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert not is_up_to_date(JOB)


def test_recent_builds_are_restored_and_older_ones_are_evicted():
    for repeat_count in 3, 2, 4, 3, 2:
        job = replace(JOB, settings={"repeat_count": repeat_count})
        assert not is_up_to_date(job)
        run_job(job)
        assert TARGET.read_text() == "a" * repeat_count
    assert CALLS.read_text() == "xxx"
    run_job(replace(JOB, settings={"repeat_count": 5}))
    stored = [path.read_text() for path in Path("work").rglob("target") if path.is_file()]
    assert sorted(stored) == ["aa", "aaa", "aaaaa"]


def test_an_experiment_shares_the_main_checkouts_builds_and_evicts_none(monkeypatch):
    main = Path.cwd()
    monkeypatch.setenv("DVC_ROOT", str(main))
    Path("experiment").mkdir()
    monkeypatch.chdir("experiment")
    begin_run()
    SOURCE.write_text("a")
    for repeat_count in 3, 4, 5, 6, 2:
        run_job(replace(JOB, settings={"repeat_count": repeat_count}))
    assert CALLS.read_text() == "xxxx"
    assert TARGET.samefile(main / TARGET)


def test_outputs_built_elsewhere_are_adopted():
    shutil.rmtree("work/built")
    adopt_outputs(JOB)
    TARGET.unlink()
    run_job(JOB)
    assert (TARGET.read_text(), CALLS.read_text()) == ("aa", "x")


def count_attempts(source: Path, target: Path, scratch: Path):
    (scratch / str(len([*scratch.iterdir()]))).touch()
    target.write_text("partial")
    if (count := len([*scratch.iterdir()])) < 2:
        (scratch / ".temporary").mkdir()
        raise RuntimeError
    target.write_text(str(count))


def test_scratch_survives_a_failure_and_belongs_to_one_key():
    job = replace(JOB, function=f"{__name__}:count_attempts", settings={})
    for text in "ab":
        SOURCE.write_text(text)
        with pytest.raises(RuntimeError):
            run_job(job)
    run_job(job)
    assert TARGET.read_text() == "2"


@pytest.mark.parametrize(
    "content",
    [b"", b'{"version": 2, "key": "a', b"\0\xff", b"[]", b"7", b'{"key": "a", "outputs": "b"}'],
)
def test_a_damaged_or_version_1_recipe_is_out_of_date_and_is_replaced(content):
    for path in JOB.recipe_path, *Path("work").rglob("recipe"):
        path.write_bytes(content)
    assert not is_up_to_date(JOB)
    adopt_outputs(JOB)
    run_job(JOB)
    assert is_up_to_date(JOB)


def test_a_deleted_output_is_restored():
    TARGET.unlink()
    run_job(JOB)
    assert (TARGET.read_text(), CALLS.read_text()) == ("aa", "x")


def test_a_modified_output_is_recomputed():
    TARGET.write_text("zz")
    assert not is_up_to_date(JOB)
    run_job(JOB)
    assert TARGET.read_text() == "aa"


@pytest.mark.parametrize(
    ("text", "error"), [("fail", RuntimeError), ("edit", InputError), ("skip", InputError)]
)
def test_a_failed_job_publishes_nothing_and_keeps_earlier_builds(text, error):
    SOURCE.write_text(text)
    with pytest.raises(error):
        run_job(JOB)
    assert TARGET.read_text() == "aa"
    assert not is_up_to_date(JOB)
    SOURCE.write_text("a")
    TARGET.unlink()
    run_job(JOB)
    assert (TARGET.read_text(), CALLS.read_text()) == ("aa", "xx")


def test_a_superseded_job_publishes_nothing_but_its_build_is_reused():
    SOURCE.write_text("supersede")
    run_job(JOB)
    assert TARGET.read_text() == "aa"
    begin_run()
    run_job(JOB)
    assert (TARGET.read_text(), CALLS.read_text()) == ("supersede" * 2, "xx")


def test_a_superseded_job_does_not_fail_so_that_snakemake_deletes_no_output():
    SOURCE.write_text("supersede and fail")
    run_job(JOB)
    assert TARGET.read_text() == "aa"


def test_a_job_does_not_overwrite_outputs_that_were_checked_out_while_it_ran():
    SOURCE.write_text("checkout")
    with pytest.raises(InputError, match="replaced out/target"):
        run_job(JOB)
    assert TARGET.read_text() == "checked out"


def write_files(paths: list[Path]):
    for path in paths:
        path.write_text(path.name)


def test_an_output_that_the_job_no_longer_has_is_removed_unless_it_was_edited():
    job = Job(f"{__name__}:write_files", {}, {"paths": ["a", "b", "c"]}, {}, {})
    run_job(job)
    Path("c").write_text("edited")
    run_job(replace(job, outputs={"paths": ["a"]}))
    assert [Path(name).exists() for name in "abc"] == [True, False, True]


def test_an_output_may_have_an_absolute_path(tmp_path):
    job = replace(JOB, outputs={"target": str(tmp_path / "absolute")})
    run_job(job)
    assert Path("absolute").read_text() == "aa"
    assert is_up_to_date(job)


def test_the_environment_is_recorded_and_is_not_in_the_key(monkeypatch):
    job = replace(JOB, settings={"repeat_count": 2, "precision": "auto"})
    monkeypatch.setattr(devices, "supports_bfloat16", lambda device: True)
    run_job(job)
    environment = json.loads(job.recipe_path.read_text())["environment"]
    assert environment["libraries"]["torch"] == torch.__version__
    assert environment["python"] == platform.python_version()
    assert (environment["device"], environment["precision"]) == ("cpu", "bfloat16")

    monkeypatch.setattr(devices, "supports_bfloat16", lambda device: False)
    monkeypatch.setattr(torch, "__version__", "1.0")
    TARGET.unlink()
    run_job(job)
    assert CALLS.read_text() == "xx"
    assert job.read_valid_recipe().environment == environment
