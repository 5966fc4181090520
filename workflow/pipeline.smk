# The names that rules use, and the packaged rules. A Snakefile includes this file, its own rules,
# and then rules/freshness.smk.
import re
import shlex
import sys
from functools import partial
from pathlib import Path

from snakemake.utils import min_version

from relvqa.errors import InputError
from relvqa.runtime.error_reporting import exit_on_input_error
from relvqa.orchestration.project_files import check_files

min_version("9.27")

with exit_on_input_error():  # first, since another version may not have the modules below
    check_files(Path(workflow.basedir))

from relvqa.runtime.job_status import LOG_PATH_VARIABLE
from relvqa.orchestration.artifacts import Artifacts
from relvqa.orchestration.call import call, escape_template
from relvqa.orchestration.console import ConsoleLogHandler
from relvqa.orchestration.export_inputs import ExportInputs
from relvqa.orchestration.hardware import list_visible_gpus
from relvqa.orchestration.raw_inputs import RawInputs
from relvqa.orchestration.result_inputs import (
    ReportInputs,
    ResultInputs,
    TableInputs,
    expand_result_patterns,
)
from relvqa.orchestration.snakemake_adapter import SnakemakeRuntime
from relvqa.settings.datasets import DATASETS, SOURCES, VISUAL_GENOME, get_source, list_splits
from relvqa.settings.params import ENSEMBLES, load_params

with exit_on_input_error():
    if config:
        raise InputError("Settings come from params.yaml alone. Edit it, or use `dvc exp run -S`.")
    P = load_params()

ENVIRONMENT = escape_template(Path(workflow.basedir) / "environment.yml")
GPU = int(P.compute.device == "cuda" or (P.compute.device == "auto" and bool(list_visible_gpus())))
INTERPRETER = escape_template(shlex.quote(sys.executable))
PYTHON = f"{LOG_PATH_VARIABLE}={{log:q}} exec >{{log:q}} 2>&1 {INTERPRETER}"
DOWNLOAD = f"{PYTHON} -m relvqa.orchestration.downloads {{params.url:q}} {{params.path:q}}"
RUN = f"{PYTHON} -m relvqa.orchestration {{params.job:q}}"
RUN_ON_GPUS = f"{RUN} {{resources.gpu}}"
TABLE = "results/table.txt"
SUMMARY = [TABLE, "results/metrics.json", "results/report.html"]

RAW_INPUTS = RawInputs(P)
RAW = RAW_INPUTS.files
ARTIFACTS = Artifacts(RAW_INPUTS)
IMAGE_SETS = ARTIFACTS.image_sets
RESULTS = ResultInputs(ARTIFACTS)
REPORT = ReportInputs(ARTIFACTS)
TABLES = TableInputs(ARTIFACTS)
EXPORTS = ExportInputs(ARTIFACTS)
REGION_SOURCE, FEATURES = P.detector.source, None
if not REGION_SOURCE.has_detector:  # HDF5 is slow to import
    from relvqa.orchestration.feature_inputs import FeatureInputs

    FEATURES = FeatureInputs(RAW_INPUTS)

SPLITS = list(dict.fromkeys(split for source in SOURCES for split in list_splits(source)))
VARIANT = "|".join(map(re.escape, P.all_variants))

RUNTIME = SnakemakeRuntime(workflow, partial(expand_result_patterns, ARTIFACTS))
RUNTIME.install_log_handler(ConsoleLogHandler)


wildcard_constraints:
    dataset="|".join(DATASETS),
    source="|".join(SOURCES),
    images="|".join(IMAGE_SETS.names),
    shard="|".join(ARTIFACTS.shards),
    variant=VARIANT,
    model=rf"{'|'.join(ENSEMBLES)}|(?:{VARIANT})(?:\+(?:{VARIANT})){{0,5}}",
    seed=r"\d+",
    split="|".join([*SPLITS, VISUAL_GENOME]),


include: "rules/downloads.smk"
include: "rules/demo.smk"
include: "rules/data.smk"
include: "rules/regions.smk"
include: "rules/graphs.smk"
include: "rules/models.smk"
include: "rules/results.smk"
include: "rules/export.smk"
include: "rules/report.smk"
