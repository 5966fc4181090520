# A self-contained model directory for inference outside the project: see `relvqa export`.
rule pack_vectors:
    input:
        unpack(lambda w: RAW_INPUTS.list_glove_input()),
    output:
        vectors="artifacts/exports/glove.safetensors",
    log:
        "logs/pack_vectors.log",
    conda:
        ENVIRONMENT
    resources:
        mem_mb=3000,
    params:
        job=call("relvqa.inference.vectors:pack_vectors"),
    shell:
        RUN


rule export_model:
    input:
        unpack(lambda w: EXPORTS.list_inputs(w.dataset, w.model)),
    output:
        export=directory("artifacts/exports/{dataset}_{model}"),
    log:
        "logs/export_model/{dataset}_{model}.log",
    conda:
        ENVIRONMENT
    resources:
        mem_mb=2000,
    params:
        job=call(
            "relvqa.inference.export:export_model",
            labels=lambda w: EXPORTS.get_labels(w.dataset, w.model),
            members=lambda w: P.get_members(w.model),
            weights=lambda w: P.get_weight_rule(w.model),
            stages=lambda w: EXPORTS.get_stage_settings(w.dataset, w.model),
        ),
    shell:
        RUN
