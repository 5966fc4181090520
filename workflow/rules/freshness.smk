# Connects the cache to Snakemake and to DVC.
from relvqa.orchestration.raw_files import RAW_RECORD_PATH
from relvqa.orchestration.snakemake_adapter import SnakemakeAdapter
from relvqa.orchestration.supervisor import Supervisor

PHASES = ["data", "regions", "graphs", "models", "answers"]
ADAPTER = SnakemakeAdapter(
    workflow, RAW, internal_rules=["build_phase", "fingerprint_phase", "fingerprint_raw_files"]
)
PLAN = ADAPTER.plan
SUPERVISOR = Supervisor(workflow, needs_gpu=bool(GPU))


onstart:
    # These two targets precede a full run, so they check the packages for all of it.
    later_phases = PHASES if any(map(ADAPTER.has_target, ["check", "fingerprints"])) else []
    SUPERVISOR.check_packages(
        P, [f for phase in later_phases for f in PLAN.list_phase_files(SUMMARY, phase)]
    )
    SUPERVISOR.start()
    ADAPTER.prepare_run()
    if ADAPTER.has_target("fingerprints"):  # DVC's first stage, which always runs
        ADAPTER.archive_outdated_results(SUMMARY)


rule build_phase:
    input:
        lambda w: PLAN.list_phase_files(SUMMARY, phase=w.phase),
    output:
        touch("artifacts/{phase}/.built"),
    log:
        "logs/build_phase/{phase}.log",
    wildcard_constraints:
        phase="|".join(PHASES),
    localrule: True


rule fingerprint_phase:
    # DVC forces this rule and the next, so neither is out of date when it reads them.
    input:
        lambda w: PLAN.list_downloads(SUMMARY),
    output:
        "artifacts/fingerprints/{phase}",
    log:
        "logs/fingerprint_phase/{phase}.log",
    wildcard_constraints:
        phase="[a-z]+",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        fingerprint=lambda w: PLAN.compute_fingerprint(SUMMARY, phase=w.phase),
    shell:
        "echo {params.fingerprint} >{output:q} 2>{log:q}"


rule fingerprint_raw_files:
    input:
        lambda w: PLAN.list_downloads(SUMMARY),
    output:
        RAW_RECORD_PATH,
    log:
        "logs/fingerprint_raw_files.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        record=lambda w: RAW.format_record(ADAPTER.list_raw_files(SUMMARY)),
    shell:
        "echo {params.record:q} >{output:q} 2>{log:q}"


rule fingerprints:
    input:
        RAW_RECORD_PATH,
        expand("artifacts/fingerprints/{phase}", phase=[*PHASES, "results"]),


rule check:
    input:
        lambda w: PLAN.list_files_to_check(SUMMARY),
        ["artifacts/regions/detector"] if P.detector.kind == "published" else [],
