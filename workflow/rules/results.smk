rule combine_models:
    input:
        unpack(lambda w: RESULTS.list_ensemble_inputs(w.dataset, w.split, w.model, w.seed)),
    output:
        answers="artifacts/answers/{dataset}_{split}_{model}/seed{seed}.parquet",
    log:
        "logs/combine_models/{dataset}_{split}_{model}/seed{seed}.log",
    conda:
        ENVIRONMENT
    resources:
        mem_mb=2000,
    params:
        job=call(
            "relvqa.evaluation.ensemble:combine_models",
            members=lambda w: P.get_members(w.model),
            weights=lambda w: P.get_weight_rule(w.model),
        ),
    shell:
        RUN


rule score_model:
    input:
        unpack(lambda w: RESULTS.list_scorer_inputs(w.dataset, w.split)),
        bad_images=lambda w: RESULTS.list_bad_images(w.dataset, w.split, [w.model]),
        questions=lambda w: RESULTS.get_scored_questions(w.dataset, w.split),
        answers=lambda w: RESULTS.list_answers(w.dataset, w.split, [w.model]),
    output:
        result=report("results/{dataset}_{split}_{model}.json", category="Scores"),
    log:
        "logs/score_model/{dataset}_{split}_{model}.log",
    conda:
        ENVIRONMENT
    resources:
        mem_mb=2000,
    params:
        job=call(
            "relvqa.evaluation.results:score_model",
            code=lambda w: [get_source(w.dataset).scorer],
            source=lambda w: DATASETS[w.dataset].source,
            seeds=P.seeds,
            labels=lambda w: {"model": w.model}
            | RESULTS.get_labels(w.dataset, w.split, [w.model]),
        ),
    shell:
        RUN


rule compare_models:
    input:
        questions=lambda w: RESULTS.get_scored_questions(w.dataset, w.split),
        answers=lambda w: RESULTS.list_answers(w.dataset, w.split, REPORT.models),
    output:
        gains=report("results/{dataset}_{split}_gains.json", category="Scores"),
    log:
        "logs/compare_models/{dataset}_{split}.log",
    conda:
        ENVIRONMENT
    resources:
        mem_mb=2000,
    params:
        job=call(
            "relvqa.evaluation.results:compare_models",
            code=lambda w: [get_source(w.dataset).scorer],
            source=lambda w: DATASETS[w.dataset].source,
            models=REPORT.models,
            ablations=REPORT.list_ablations(),
            labels=lambda w: RESULTS.get_labels(w.dataset, w.split, REPORT.variants),
        ),
    shell:
        RUN


rule write_submission:
    input:
        questions=lambda w: ARTIFACTS.get_questions(w.dataset, w.split),
        answers=f"artifacts/answers/{{dataset}}_{{split}}_{{model}}/seed{P.seeds[0]}.parquet",
    output:
        submission="results/submissions/{dataset}_{split}_{model}.json",
    log:
        "logs/write_submission/{dataset}_{split}_{model}.log",
    conda:
        ENVIRONMENT
    resources:
        mem_mb=4000,
    params:
        job=call(
            "relvqa.evaluation.submission:write_submission",
            code=lambda w: [RESULTS.get_submission_format(w.dataset)],
            source=lambda w: DATASETS[w.dataset].source,
        ),
    shell:
        RUN


rule build_table:
    input:
        unpack(lambda w: TABLES.list_inputs(w.table)),
    output:
        markdown=report("results/tables/{table}.md", category="Tables"),
        csv="results/tables/{table}.csv",
        latex="results/tables/{table}.tex",
    log:
        "logs/build_table/{table}.log",
    wildcard_constraints:
        table="|".join(TABLES.tables),
    conda:
        ENVIRONMENT
    resources:
        mem_mb=4000,
    params:
        job=call(
            "relvqa.report.paper_tables:build_table",
            code=lambda w: [get_source(TABLES.tables[w.table].dataset).scorer],
            table=lambda w: TABLES.tables[w.table],
            models=lambda w: TABLES.list_models(w.table),
            labels=lambda w: TABLES.get_labels(w.table),
        ),
    shell:
        RUN


rule tables:
    input:
        lambda w: TABLES.list_available(),
