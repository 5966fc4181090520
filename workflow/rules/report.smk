rule draw_graphs:
    input:
        images="artifacts/data/images/{images}/000.parquet",
        regions="artifacts/regions/{images}/000.h5",
        spatial="artifacts/graphs/spatial/{images}/000.parquet",
        semantic="artifacts/graphs/semantic/{images}/000.parquet",
    output:
        figure=report("results/graphs_{images}.png", category="Graphs"),
    log:
        "logs/draw_graphs/{images}.log",
    conda:
        ENVIRONMENT
    resources:
        mem_mb=2000,
    params:
        job=call(
            "relvqa.report.graphs:draw_graphs",
            image_directories=lambda w: IMAGE_SETS.locate_directories(w.images),
        ),
    shell:
        RUN


rule tabulate_results:
    input:
        results=REPORT.list_results(),
        gains=f"results/{P.data.main_split}_gains.json",
    output:
        table=report(TABLE, category="Scores"),
    log:
        "logs/tabulate_results.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        job=call("relvqa.report.table:tabulate_results"),
    shell:
        RUN


rule summarize_for_dvc:
    input:
        unpack(lambda w: REPORT.list_curves()),
        results=REPORT.list_results(),
    output:
        metrics="results/metrics.json",
        mean_curves=expand("results/curves/{variant}.csv", variant=REPORT.variants),
        hyperedges="results/hyperedges.json",
    log:
        "logs/summarize_for_dvc.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        job=call(
            "relvqa.report.dvc_files:summarize_for_dvc",
            han=P.han.model_dump(include={"num_hyperedges", "steps", "question_steps"}),
        ),
    shell:
        RUN


rule sample_gallery:
    input:
        questions=ARTIFACTS.get_questions(REPORT.dataset, REPORT.split),
        images=ARTIFACTS.list_shards(
            *(f"data/images/{images}" for images in REPORT.list_image_sets())
        ),
    output:
        sample="artifacts/data/gallery/questions.parquet",
        thumbnails="artifacts/data/gallery/pictures.parquet",
    log:
        "logs/sample_gallery.log",
    conda:
        ENVIRONMENT
    resources:
        mem_mb=2000,
    params:
        job=call(
            "relvqa.report.sample:sample_gallery",
            image_directories=lambda w: REPORT.locate_image_directories(),
        ),
    shell:
        RUN


rule explain_answers:
    input:
        unpack(lambda w: REPORT.list_gallery_inputs()),
        sample="artifacts/data/gallery/questions.parquet",
        thumbnails="artifacts/data/gallery/pictures.parquet",
    output:
        gallery="artifacts/answers/gallery.json",
    log:
        "logs/explain_answers.log",
    conda:
        ENVIRONMENT
    resources:
        mem_mb=4000,
    params:
        job=call(
            "relvqa.report.gallery:explain_answers",
            code=REPORT.list_gallery_code(),
            source=DATASETS[P.data.dataset].source,
            member_names=list(REPORT.explainers),
            shard_count=P.compute.shards,
        ),
    shell:
        RUN


rule write_page:
    input:
        unpack(lambda w: REPORT.list_classifier_scores()),
        template="workflow/report/page",
        results=REPORT.list_results(),
        gains=f"results/{P.data.main_split}_gains.json",
        curves=expand("results/curves/{variant}.csv", variant=REPORT.variants),
        gallery="artifacts/answers/gallery.json",
    output:
        page=report("results/report.html", category="Scores"),
    log:
        "logs/write_page.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        job=call("relvqa.report.page:write_page", dataset=REPORT.dataset, split=REPORT.split),
    shell:
        RUN
