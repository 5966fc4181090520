rule label_spatial:
    input:
        regions="artifacts/regions/{images}/{shard}.h5",
    output:
        graphs="artifacts/graphs/spatial/{images}/{shard}.parquet",
    log:
        "logs/label_spatial/{images}/{shard}.log",
    conda:
        ENVIRONMENT
    resources:
        mem_mb=2000,
    params:
        job=call("relvqa.relations.spatial:label_spatial", settings=P.spatial),
    shell:
        RUN


rule train_classifier:
    input:
        scenes="artifacts/data/vg/scenes.parquet",
        aliases=lambda w: RAW_INPUTS.locate("vg", "relationship_alias.txt"),
        regions=ARTIFACTS.list_shards("regions/vg", suffix="h5"),
    output:
        classifier=directory("artifacts/graphs/classifier"),
        report=report("artifacts/graphs/classifier_scores.json", category="Relation classifier"),
    log:
        "logs/train_classifier.log",
    priority: 1  # see extract_regions
    conda:
        ENVIRONMENT
    threads: P.compute.training_threads
    resources:
        mem_mb=4000,
        gpu=GPU,
    params:
        job=call(
            "relvqa.relations.train_classifier:train_classifier",
            settings=P.semantic,
            compute=P.compute,
        ),
    shell:
        RUN_ON_GPUS


rule label_semantic:
    input:
        regions="artifacts/regions/{images}/{shard}.h5",
        classifier="artifacts/graphs/classifier",
    output:
        graphs="artifacts/graphs/semantic/{images}/{shard}.parquet",
    log:
        "logs/label_semantic/{images}/{shard}.log",
    priority: 1
    conda:
        ENVIRONMENT
    threads: P.compute.extraction_threads
    resources:
        mem_mb=2000,
        gpu=GPU,
    params:
        job=call("relvqa.relations.classifier:label_semantic", precision=P.semantic.precision),
    shell:
        RUN_ON_GPUS


rule count_prior:
    input:
        scenes=lambda w: RAW_INPUTS.get_prior_scenes(),
        evaluated_images="artifacts/data/evaluated.parquet",
    output:
        prior="artifacts/graphs/prior.parquet",
    log:
        "logs/count_prior.log",
    conda:
        ENVIRONMENT
    resources:
        mem_mb=4000,
    params:
        job=call("relvqa.graphs.prior:count_prior"),
    shell:
        RUN


rule predict_scene_graphs:
    input:
        lambda w: FEATURES.check_labels(IMAGE_SETS.get_source(w.images)) if FEATURES else [],
        regions="artifacts/regions/{images}/{shard}.h5",
        prior="artifacts/graphs/prior.parquet",
    output:
        graphs="artifacts/graphs/scenes/{images}/{shard}.parquet",
    log:
        "logs/predict_scene_graphs/{images}/{shard}.log",
    wildcard_constraints:
        images="|".join(IMAGE_SETS.list_with_predicted_scenes()),
    conda:
        ENVIRONMENT
    resources:
        mem_mb=2000,
    params:
        job=call("relvqa.graphs.scene_graphs:predict_scene_graphs", settings=P.scene_graphs),
    shell:
        RUN


if P.is_oracle("gqa"):

    rule copy_scene_graphs:
        input:
            scenes="artifacts/data/gqa/scenes_{split}.parquet",
            image_id_table="artifacts/data/gqa/{split}.parquet",
        output:
            shards=ARTIFACTS.list_shards("graphs/scenes/gqa_{split}"),
        log:
            "logs/copy_scene_graphs/{split}.log",
        conda:
            ENVIRONMENT
        resources:
            mem_mb=4000,
        params:
            job=call("relvqa.graphs.scene_graphs:copy_scene_graphs"),
        shell:
            RUN


rule parse_questions:
    input:
        unpack(lambda w: ARTIFACTS.list_existing_parses(w.source, w.split, w.shard)),
        questions="artifacts/data/{source}/{split}.parquet",
    output:
        graphs="artifacts/graphs/parses/{source}_{split}/{shard}.parquet",
    log:
        "logs/parse_questions/{source}_{split}/{shard}.log",
    priority: -1  # so that it runs in parallel with the detector's training
    conda:
        ENVIRONMENT
    resources:
        mem_mb=3000,
    params:
        job=call(
            "relvqa.graphs.parses:parse_questions",
            shard_index=lambda w: int(w.shard),
            shard_count=P.compute.shards,
            spacy_model=P.vocabulary.spacy_model,
        ),
    shell:
        RUN


rule embed_symbols:
    input:
        unpack(lambda w: RAW_INPUTS.list_glove_input()),
        graphs=lambda w: ARTIFACTS.list_symbolic_graphs(w.dataset, w.split),
        vocabulary="artifacts/data/{dataset}/vocabulary.json",
    output:
        lexicon="artifacts/graphs/lexicon/{dataset}_{split}.parquet",
    log:
        "logs/embed_symbols/{dataset}_{split}.log",
    conda:
        ENVIRONMENT
    resources:
        mem_mb=3000,
    params:
        job=call("relvqa.graphs.lexicon:embed_symbols", spacy_model=P.vocabulary.spacy_model),
    shell:
        RUN


if P.architecture == "similarities":

    rule encode_words:
        input:
            unpack(lambda w: ARTIFACTS.list_word_encoder_inputs(w.dataset, w.split)),
            vocabulary="artifacts/data/{dataset}/vocabulary.json",
            detector="artifacts/regions/detector",
        output:
            words="artifacts/graphs/words/{dataset}_{split}.parquet",
        log:
            "logs/encode_words/{dataset}_{split}.log",
        priority: 2  # the longest job that is not sharded
        conda:
            ENVIRONMENT
        threads: P.compute.extraction_threads
        resources:
            mem_mb=2000,
            gpu=GPU,
        params:
            job=call("relvqa.graphs.encode_words:encode_words"),
        shell:
            RUN_ON_GPUS


rule sample_hyperedges:
    input:
        graphs="artifacts/graphs/{graphs}/{shard}.parquet",
    output:
        hypergraphs="artifacts/graphs/hypergraphs/{variant}/{graphs}/{shard}.parquet",
    log:
        "logs/sample_hyperedges/{variant}/{graphs}/{shard}.log",
    wildcard_constraints:
        graphs=r"(parses|scenes)/\w+",
    conda:
        ENVIRONMENT
    resources:
        mem_mb=2000,
    params:
        job=call(
            "relvqa.graphs.walks:sample_hyperedges",
            settings=lambda w: ARTIFACTS.get_walk_settings(w.variant, w.graphs),
        ),
    shell:
        RUN
