rule train_model:
    input:
        unpack(lambda w: ARTIFACTS.list_model_inputs(w.dataset, w.variant, "train")),
        unpack(lambda w: ARTIFACTS.list_word_vectors(w.dataset, w.variant)),
        fit="artifacts/data/{dataset}/fit.parquet",
        holdout="artifacts/data/{dataset}/holdout.parquet",
        vocabulary="artifacts/data/{dataset}/vocabulary.json",
    output:
        model=directory("artifacts/models/{dataset}/{variant}/seed{seed}/model"),
        curve="artifacts/models/{dataset}/{variant}/seed{seed}/curve.csv",
    log:
        "logs/train_model/{dataset}/{variant}/seed{seed}.log",
    conda:
        ENVIRONMENT
    threads: max(P.compute.training_threads, P.compute.training_processes)
    resources:
        mem_mb=4000,
        gpu=GPU * P.compute.training_processes,
    params:
        job=call(
            "relvqa.training.train:train_model",
            code=lambda w: ARTIFACTS.list_model_code(w.dataset, [w.variant]),
            variant=lambda w: ARTIFACTS.get_variant(w.variant, w.dataset),
            seed=lambda w: int(w.seed),
            compute=P.compute,
            # They change the dropout masks, and the batches that batch normalization sees.
            depends_on=P.compute.model_dump(include={"micro_batch", "training_processes"}),
        ),
    shell:
        RUN_ON_GPUS


rule predict:
    input:
        unpack(lambda w: ARTIFACTS.list_model_inputs(w.dataset, w.variant, w.split)),
        model="artifacts/models/{dataset}/{variant}/seed{seed}/model",
        questions=lambda w: ARTIFACTS.get_questions(w.dataset, w.split),
    output:
        predictions="artifacts/models/{dataset}/{variant}/seed{seed}/{split}.parquet",
    log:
        "logs/predict/{dataset}/{variant}/seed{seed}/{split}.log",
    wildcard_constraints:
        split="|".join(["holdout", *SPLITS]),
    conda:
        ENVIRONMENT
    threads: P.compute.training_threads
    resources:
        mem_mb=4000,
        gpu=GPU,
    params:
        job=call(
            "relvqa.training.predict:predict",
            code=lambda w: ARTIFACTS.list_model_code(w.dataset, [w.variant]),
        ),
    shell:
        RUN_ON_GPUS
