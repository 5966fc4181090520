# A rule for each source of questions: read_vqa2, read_gqa and so on.
for source, entry in SOURCES.items():

    rule:
        name:
            f"read_{source}"
        input:
            unpack(lambda w, source=source: RAW_INPUTS.list_reader_inputs(source, w.get("split"))),
        output:
            **ARTIFACTS.list_reader_outputs(source),
        log:
            f"logs/read_{source}.log"
            if entry.reads_all_splits
            else f"logs/read_{source}/{{split}}.log",
        wildcard_constraints:
            split="|".join(list_splits(source)),
        conda:
            ENVIRONMENT
        resources:
            mem_mb=entry.reader.mem_mb,
        params:
            job=call(entry.reader.function, **entry.reader.get_arguments(RAW_INPUTS)),
        shell:
            RUN


rule read_vg_questions:
    input:
        pairs=lambda w: RAW_INPUTS.locate("vg", "question_answers.json"),
        image_data=lambda w: RAW_INPUTS.locate("vg", "image_data.json"),
        training=["artifacts/data/vqa2/train.parquet", "artifacts/data/vqa2/val.parquet"],
    output:
        table="artifacts/data/vqa2/vg.parquet",
    log:
        "logs/read_vg_questions.log",
    conda:
        ENVIRONMENT
    resources:
        mem_mb=2000,
    params:
        job=call("relvqa.datasets.vg_questions:read_vg_questions"),
    shell:
        RUN


rule read_scene_graphs:
    input:
        scene_graphs=lambda w: RAW_INPUTS.locate("gqa", f"{w.split}_sceneGraphs.json"),
    output:
        scenes="artifacts/data/gqa/scenes_{split}.parquet",
    log:
        "logs/read_scene_graphs/{split}.log",
    conda:
        ENVIRONMENT
    resources:
        mem_mb=2000,
    params:
        job=call("relvqa.datasets.gqa:read_scene_graphs"),
    shell:
        RUN


rule list_evaluated_images:
    input:
        unpack(lambda w: RAW_INPUTS.list_evaluated_inputs()),
    output:
        table="artifacts/data/evaluated.parquet",
    log:
        "logs/list_evaluated_images.log",
    conda:
        ENVIRONMENT
    resources:
        mem_mb=2000,
    params:
        job=call("relvqa.datasets.visual_genome:list_evaluated_images"),
    shell:
        RUN


rule read_objects:
    input:
        image_data=lambda w: RAW_INPUTS.locate("vg", "image_data.json"),
        objects=lambda w: RAW_INPUTS.locate_genome_objects(),
        evaluated_images="artifacts/data/evaluated.parquet",
    output:
        table="artifacts/data/vg/objects.parquet",
    log:
        "logs/read_objects.log",
    conda:
        ENVIRONMENT
    resources:
        mem_mb=2000,
    params:
        job=call("relvqa.datasets.visual_genome:read_objects"),
    shell:
        RUN


rule read_relations:
    input:
        image_data=lambda w: RAW_INPUTS.locate("vg", "image_data.json"),
        relationships=lambda w: RAW_INPUTS.locate("vg", "relationships.json"),
        evaluated_images="artifacts/data/evaluated.parquet",
    output:
        scenes="artifacts/data/vg/scenes.parquet",
    log:
        "logs/read_relations.log",
    conda:
        ENVIRONMENT
    resources:
        mem_mb=2000,
    params:
        job=call("relvqa.datasets.visual_genome:read_relations"),
    shell:
        RUN


rule list_images:
    input:
        unpack(lambda w: IMAGE_SETS.list_image_id_inputs(w.images)),
        image_directories=lambda w: IMAGE_SETS.locate_directories(w.images),
    output:
        shards=ARTIFACTS.list_shards("data/images/{images}"),
        bad_images="artifacts/data/images/{images}/bad.json",
    log:
        "logs/list_images/{images}.log",
    conda:
        ENVIRONMENT
    resources:
        mem_mb=2000,
    params:
        job=call(
            "relvqa.datasets.images:list_images",
            max_bad_fraction=P.data.max_bad_images,
            use_path_as_id=lambda w: IMAGE_SETS.is_named_by_path(w.images),
        ),
    shell:
        RUN


rule build_vocabulary:
    input:
        unpack(lambda w: ARTIFACTS.list_vocabulary_inputs(w.dataset)),
    output:
        vocabulary="artifacts/data/{dataset}/vocabulary.json",
    log:
        "logs/build_vocabulary/{dataset}.log",
    conda:
        ENVIRONMENT
    resources:
        mem_mb=2000,
    params:
        job=call(
            "relvqa.datasets.build_vocabulary:build_vocabulary",
            min_answer_count=lambda w: (
                P.vocabulary.min_answer_count if get_source(w.dataset).drops_rare_answers else 1
            ),
        ),
    shell:
        RUN


rule embed_vocabulary:
    input:
        unpack(lambda w: RAW_INPUTS.list_glove_input()),
        vocabulary="artifacts/data/{dataset}/vocabulary.json",
    output:
        vectors="artifacts/data/{dataset}/vectors.safetensors",
    log:
        "logs/embed_vocabulary/{dataset}.log",
    priority: -1  # so that it runs in parallel with the detector's training
    conda:
        ENVIRONMENT
    resources:
        mem_mb=2000,
    params:
        job=call(
            "relvqa.datasets.build_vocabulary:embed_vocabulary",
            spacy_model=P.vocabulary.spacy_model,
        ),
    shell:
        RUN


rule build_targets:
    input:
        unpack(lambda w: ARTIFACTS.list_training_tables(w.dataset)),
        vocabulary="artifacts/data/{dataset}/vocabulary.json",
    output:
        fit="artifacts/data/{dataset}/fit.parquet",
        holdout="artifacts/data/{dataset}/holdout.parquet",
    log:
        "logs/build_targets/{dataset}.log",
    conda:
        ENVIRONMENT
    resources:
        mem_mb=2000,
    params:
        job=call("relvqa.datasets.targets:build_targets", holdout_fraction=P.data.holdout),
    shell:
        RUN
