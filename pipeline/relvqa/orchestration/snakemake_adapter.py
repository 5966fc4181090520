"""All use of Snakemake's internals, which any minor version may change.

Modification times survive neither `dvc pull` nor `git checkout`, so recipes decide what runs:

- A call() job that is up to date has `ancient` inputs, whose times Snakemake ignores. One that is
  outdated is forced, and its inputs are not ancient, because Snakemake skips the check for a forced
  job downstream of another that runs, and only propagates along inputs that are not ancient.
- A plain rule, which is a user's rule without call(), keeps Snakemake's check of modification
  times. It is also forced if its code, params, inputs or outputs differ from its recipe.
"""

import logging
import sys
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import snakemake
from snakemake.common import NOTHING_TO_BE_DONE_MSG
from snakemake.exceptions import WorkflowError
from snakemake.io import IOFile, ancient, is_callable, strip_wildcard_constraints
from snakemake.iocontainers import InputFiles, Wildcards
from snakemake.logging import logger
from snakemake.scheduling.job_scheduler import _ERROR_MSG_FINAL
from snakemake_interface_logger_plugins.base import LogHandlerBase
from snakemake_interface_logger_plugins.common import LogEvent

from relvqa.io.archives import get_disk_path
from relvqa.io.digests import digest_value
from relvqa.orchestration.build_cache import adopt_outputs, evict_builds
from relvqa.orchestration.call import Call
from relvqa.orchestration.downloads import check_download_sizes
from relvqa.orchestration.job import Files, Job, flatten_files
from relvqa.orchestration.outdated_results import archive_result, list_other_results
from relvqa.orchestration.plan import Plan
from relvqa.orchestration.raw_files import RawFiles
from relvqa.orchestration.recipes import Recipe, digest_existing_files, get_recipe_path
from relvqa.orchestration.run_id import begin_run, join_latest_run
from relvqa.runtime.error_reporting import exit_on_input_error

# Snakemake has no escape for a brace in a path. No file name contains a NUL character.
ESCAPED_OPEN, ESCAPED_CLOSE = "\0(", "\0)"
INCOMPLETE_KEY = "incomplete"
SNAKEMAKE_DIRECTORY = Path(snakemake.__file__).parent
CORE_DIRECTORIES = {SNAKEMAKE_DIRECTORY, SNAKEMAKE_DIRECTORY / "scheduling"}


class SnakemakeAdapter:
    def __init__(self, workflow: Any, raw: RawFiles, internal_rules: Collection[str] = ()) -> None:
        """`internal_rules` names rules without call() that need no recipe, as downloads do not."""
        self._workflow, self._raw, self._internal_rules = workflow, raw, internal_rules
        self._call_rules: dict[Any, Call] = {}
        self._plain_rules: list[Any] = []
        self._original_expand_input: dict[Any, Any] = {}
        self._user_forced_files: set[str] = set()
        self._find_producer = cache(self._find_producer_uncached)
        self.plan = Plan(self, raw, self._is_forced_by_user)
        if not workflow.is_main_process:
            join_latest_run()
        # Deferred, so that it also applies to the rules that are defined after freshness.smk.
        _run_before(workflow, "_build_dag", self._attach)

    def find_job(self, path: str) -> Job | None:
        return producer[1] if (producer := self._find_producer(path)) else None

    def has_plain_rule(self, path: str) -> bool:
        return any(rule.is_producer(path) for rule in self._plain_rules)

    def has_target(self, name: str) -> bool:
        return name in self._workflow.dag_settings.targets

    @exit_on_input_error()
    def prepare_run(self) -> None:
        """Call it while holding the project's lock, before any job starts."""
        scheduled = list(self._workflow.dag.needrun_jobs())
        self._check_downloads({Path(path) for job in scheduled for path in job.output})
        begin_run()
        # `persistence.started` is called only after the job's process has been launched.
        _run_before(self._workflow.scheduler, "run", self._plain_recipes.record_starts, True)
        for output in (str(job.output[0]) for job in scheduled if job.rule in self._call_rules):
            if (job := self.find_job(output)) and self._is_forced_by_user(job):
                evict_builds(job, keep_count=0)
            elif job:  # its inputs may be rebuilt with the same content
                adopt_outputs(job)

    def list_raw_files(self, targets: list[str]) -> list[Path]:
        """List the raw inputs of `targets` and of other built results, for a clone's record."""
        paths = {*self.plan.list_raw_files(targets)}
        for result in list_other_results(self.plan.list_phase_files(targets, "results")):
            with suppress(SystemExit, WorkflowError):  # the settings no longer allow building it
                if self.find_job(result):
                    paths.update(filter(self._raw.exists, self.plan.list_raw_files([result])))
        return sorted(paths)

    @exit_on_input_error()
    def archive_outdated_results(self, targets: Iterable[str]) -> None:
        """Move outdated results that `targets` do not rebuild out of results/."""
        plan, rebuilt = Plan(self, self._raw), self.plan.list_phase_files(targets, "results")
        for path in list_other_results(rebuilt):
            job = None
            with suppress(SystemExit, WorkflowError):  # the settings no longer allow building it
                job = self.find_job(path)
                if self._is_up_to_date(plan, path):
                    continue
            if job:
                adopt_outputs(job)
            archive_result(path, flatten_files(job.outputs) if job else [])

    def _is_up_to_date(self, plan: Plan, path: str) -> bool:
        """Unlike `plan`, this also checks plain rules, which a run leaves to Snakemake."""
        if job := self.find_job(path):
            is_current = plan.is_up_to_date(path)
            inputs = flatten_files(job.inputs) if plan.depends_on_plain_rule(path) else []
        elif self.has_plain_rule(path) and Path(path).exists():
            plain_job, *_ = self._workflow.async_run(self._workflow.dag.file2jobs(path))
            is_current = not self._plain_recipes.is_outdated(plain_job)
            inputs = list(map(str, plain_job.input))
        else:  # a raw file, a temporary file, or the output of a rule that no longer exists
            return not (Path(path).exists() and get_recipe_path(path).exists())
        return is_current and all(self._is_up_to_date(plan, file) for file in inputs)

    def _attach(self) -> None:
        workflow, raw = self._workflow, self._raw
        downloads = {str(raw.get_download_target(file)) for file in raw.downloads}
        self._user_forced_files = {*workflow.dag.forcefiles}
        for rule in workflow.rules:
            if isinstance(call := rule.params.get("job"), Call):
                self._call_rules[rule] = call
                rule.params.job.get_job = partial(self._create_job, rule)
            elif rule.name not in self._internal_rules and {*rule.output} - downloads:
                self._plain_rules.append(rule)
            _escape_braces_in_inputs(rule, raw)
            self._original_expand_input[rule] = rule.expand_input
            rule.expand_input = partial(self._expand_input, rule)
        # A process that was spawned for one job runs it unconditionally.
        if workflow.is_main_process:
            self._plain_recipes = _PlainRecipes(workflow.persistence, self._plain_rules)
            _run_before(workflow.dag, "update_needrun", self._force_outdated_jobs)

    def _expand_input(self, rule: Any, wildcards: dict[str, str], groupid: Any = None) -> Any:
        """Replace raw inputs with paths that Snakemake can resolve, and set `ancient` flags."""
        files, patterns, *rest = self._original_expand_input[rule](wildcards, groupid=groupid)
        is_up_to_date = rule not in self._plain_rules
        if rule in self._call_rules and self._workflow.is_main_process:
            output = str(rule.expand_output(wildcards)[0][0])
            if not (is_up_to_date := self.plan.is_up_to_date(output)):
                self.plan.check_raw_inputs(self.find_job(output))  # type: ignore[arg-type]
        replaced = InputFiles()
        for file in files:
            path = _unescape_braces(file)
            placeholder = self._raw.get_placeholder_path(Path(path))
            replacement = file
            if placeholder != Path(file):
                replacement = IOFile(str(placeholder), rule=rule)
                replacement.clone_flags(file)
                patterns[replacement] = patterns[file]
            if is_up_to_date and not (self._plain_rules and self.plan.depends_on_plain_rule(path)):
                replacement = ancient(replacement)
            elif rule in self._call_rules:
                replacement.flags.pop("ancient", None)
            replaced.append(replacement)
        replaced._take_names(files._get_names())
        return replaced, patterns, *rest

    def _force_outdated_jobs(self) -> None:
        dag = self._workflow.dag
        for job in dag.jobs:
            if job.rule in self._call_rules:
                is_outdated = not self.plan.is_up_to_date(str(job.output[0]))
            elif job.incomplete_input_expand:  # checked again once its checkpoint is evaluated
                is_outdated = False
            else:
                is_outdated = job.rule in self._plain_rules and self._plain_recipes.is_outdated(job)
            if is_outdated:
                dag.forcefiles.update(job.output)

    def _is_forced_by_user(self, job: Job) -> bool:
        rule, _ = self._find_producer(job.name) or (None, None)
        is_file_forced = not self._user_forced_files.isdisjoint(flatten_files(job.outputs))
        return is_file_forced or rule in self._workflow.dag.forcerules

    def _check_downloads(self, scheduled_outputs: set[Path]) -> None:
        """A dry run plans any download, but a real run makes only those that the user chose."""
        raw = self._raw
        files = {f for f in raw.downloads if raw.get_download_target(f) in scheduled_outputs}
        if disabled := {file for file in files if not raw.is_download_enabled(file)}:
            members = [
                path for path in self.plan.missing_downloads if get_disk_path(path) in disabled
            ]
            raise SystemExit(raw.format_missing_error(members or disabled))
        if files:
            with exit_on_input_error():
                logger.info(
                    check_download_sizes({file: raw.get_url(file) for file in sorted(files)})
                )

    def _find_producer_uncached(self, path: str) -> tuple[Any, Job] | None:
        rule = next((rule for rule in self._call_rules if rule.is_producer(path)), None)
        return rule and (rule, self._create_job(rule, rule.get_wildcards(path)))

    def _create_job(self, rule: Any, wildcards: dict[str, str]) -> Job:
        inputs = _get_named_files(self._original_expand_input[rule](wildcards)[0])
        outputs = _get_named_files(rule.expand_output(wildcards)[0])
        with exit_on_input_error():
            return self._call_rules[rule].create_job(Wildcards(fromdict=wildcards), inputs, outputs)


class SnakemakeRuntime:
    """The interface of a running workflow for the console and the supervisor."""

    def __init__(
        self, workflow: Any, expand_patterns: Callable[[list[str]], Iterable[str]] = list
    ) -> None:
        """`expand_patterns` turns output patterns into the paths to suggest as targets."""
        self._workflow, self._expand_patterns = workflow, expand_patterns
        self._is_executing = self._has_failed = False

    def install_log_handler(self, create_handler: Callable[[Any, Any], LogHandlerBase]) -> None:
        """Replace the default console handler, unless the user's --logger has replaced it.

        Snakemake selects plugins before it reads the Snakefile, so `logger:` in a profile would be
        lost with --workflow-profile. It also queues their records, which would race with the jobs.
        """
        logging.raiseExceptions = False  # on a full disk, every record would print a traceback
        settings = self._workflow.output_settings
        for default_handler in list(logger.handlers):
            if default_handler.name == "DefaultStreamHandler" and self._workflow.is_main_process:
                handler = create_handler(settings, self)
                handler.setFormatter(default_handler.formatter)
                logger.addHandler(handler)
                if not settings.verbose:
                    logger.removeHandler(default_handler)

    def is_routine_message(self, record: logging.LogRecord) -> bool:
        """True for the core's INFO records during execution, and for its summary of job failures.

        Commands that execute no jobs, such as --delete-all-output, report through INFO records.
        """
        self._is_executing |= getattr(record, "event", None) == LogEvent.WORKFLOW_STARTED
        self._is_executing |= record.funcName == "execute_workflow"  # may precede that event
        self._has_failed |= record.msg == _ERROR_MSG_FINAL
        if Path(record.pathname).parent not in CORE_DIRECTORIES:
            return False
        is_progress = record.levelno == logging.INFO and record.msg != NOTHING_TO_BE_DONE_MSG
        return self._has_failed or (self._is_executing and is_progress)

    def has_command(self, rule_name: str) -> bool:
        return not self._workflow.get_rule(rule_name).norun

    def list_target_files(self) -> list[str]:
        return [path for job in self._workflow.dag.targetjobs for path in job.output or job.input]

    def list_unknown_targets(self) -> list[str]:
        settings = self._workflow.dag_settings
        return [
            target
            for target in sorted({*settings.targets, *settings.forcerun, *settings.until})
            if not self._workflow.is_rule(target) and not self.find_producers([str(Path(target))])
        ]

    def list_known_targets(self) -> list[str]:
        rules = self._workflow.rules
        patterns = [strip_wildcard_constraints(path) for rule in rules for path in rule.output]
        return [*(rule.name for rule in rules), *self._expand_patterns(patterns)]

    def find_producers(self, paths: list[str]) -> set[str]:
        return {rule.name for rule in self._workflow.rules if any(map(rule.is_producer, paths))}

    def list_pending_rules(self) -> set[str]:
        return {job.name for job in self._workflow.dag.needrun_jobs()}

    def is_local_execution(self) -> bool:
        return bool(self._workflow.local_exec)

    def limit_resource(self, name: str, maximum: int) -> int | None:
        """Lower the scheduler's limit to at most `maximum`. Returns the user's limit, if any."""
        requested = self._workflow.global_resources.get(name).value
        limit = maximum if requested is None else min(requested, maximum)
        self._workflow.register_resource(name, limit)
        self._workflow.scheduler.global_resources[name] = limit
        return requested

    def remove_core_limit(self) -> None:
        self._workflow.global_resources["_cores"] = sys.maxsize

    def clear_incomplete_markers(self) -> None:
        for marker_path in Path(".snakemake/incomplete").glob("*"):
            marker_path.unlink()

    def log_info(self, message: str) -> None:
        logger.info(message)


class _PlainRecipes:
    """Writes and checks the recipes of plain rules."""

    def __init__(self, persistence: Any, rules: Collection[Any]) -> None:
        self._persistence, self._rules = persistence, rules
        self._input_digests: dict[Any, dict[str, str]] = {}
        _run_before(persistence, "finished", self._record_finish, passes_argument=True)

    def is_outdated(self, job: Any) -> bool:
        if not (recipe := Recipe.read(get_recipe_path(job.output[0]))):
            # Without Snakemake's metadata, the output is a file that the user supplied.
            return get_recipe_path(job.output[0]).exists() or self._persistence.has_metadata(job)
        # Missing files are left to Snakemake, which knows whether they are temporary.
        recorded = recipe.inputs | recipe.outputs
        digests = _digest_inputs(job) | digest_existing_files(job.output)
        return recipe.key != self._compute_key(job) or not digests.items() <= recorded.items()

    def record_starts(self, jobs: Iterable[Any]) -> None:
        for job in (each for unit in jobs for each in (unit.jobs if unit.is_group() else [unit])):
            if job.rule in self._rules:
                Recipe(INCOMPLETE_KEY, {}).write(get_recipe_path(job.output[0]))
                self._input_digests[job] = _digest_inputs(job)

    def _compute_key(self, job: Any) -> str:
        persistence, rule = self._persistence, job.rule
        scripts = [
            job._path_to_source_file(script).get_path_or_uri(secret_free=True)
            for script in (rule.script, rule.notebook)
            if script
        ]
        code = [persistence._code(rule), rule.wrapper, *digest_existing_files(scripts).values()]
        software = persistence._software_stack_hash(job)
        return digest_value([code, software, persistence._params(job), persistence._input(job)])

    def _record_finish(self, job: Any) -> None:
        if job.rule in self._rules:
            # In a group job, some inputs do not exist at the start.
            inputs = _digest_inputs(job) | self._input_digests.pop(job, {})
            recipe = Recipe(self._compute_key(job), digest_existing_files(job.output), inputs)
            recipe.write(get_recipe_path(job.output[0]))


def _digest_inputs(job: Any) -> dict[str, str]:
    """In a plain rule, `ancient` means that a change of the input must rerun nothing."""
    return digest_existing_files(file for file in job.input if not file.is_ancient)


def _run_before(instance: Any, method_name: str, hook: Any, passes_argument: bool = False) -> None:
    """Call `hook` before each call of a method, with its first argument if `passes_argument`."""
    method = getattr(instance, method_name)

    def run_both(*arguments: Any, **keywords: Any) -> Any:
        hook(*arguments[:passes_argument])
        return method(*arguments, **keywords)

    setattr(instance, method_name, run_both)


def _get_named_files(files: Any) -> Files:
    return {
        name: _unescape_braces(paths) if isinstance(paths, str) else [*map(_unescape_braces, paths)]
        for name, paths in files.items()
    }


def _escape_braces_in_inputs(rule: Any, raw: RawFiles) -> None:
    """Take braces literally in an existing path, and in any Path that an input function returns."""
    for index, file in enumerate(rule.input):
        if not is_callable(file) and "{" in file and raw.exists(Path(file)):
            rule.input[index] = IOFile(_escape_braces(Path(file)), rule=rule)
            rule.input[index].clone_flags(file)
            rule.input._take_names(list(rule.input._get_names()))
    apply_input_function = rule.apply_input_function

    def apply_and_escape(*arguments: Any, **keywords: Any) -> tuple[Any, bool]:
        value, is_incomplete = apply_input_function(*arguments, **keywords)
        is_input = "is_unpack" in keywords and "input" not in keywords  # not params or resources
        return _escape_braces(value) if is_input else value, is_incomplete

    rule.apply_input_function = apply_and_escape


def _escape_braces(value: Any) -> Any:
    if isinstance(value, Path):
        return str(value).replace("{", ESCAPED_OPEN).replace("}", ESCAPED_CLOSE)
    if type(value) is dict:
        return {name: _escape_braces(item) for name, item in value.items()}
    return list(map(_escape_braces, value)) if type(value) in (list, tuple) else value


def _unescape_braces(path: str) -> str:
    return str(path).replace(ESCAPED_OPEN, "{").replace(ESCAPED_CLOSE, "}")
