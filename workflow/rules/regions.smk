if REGION_SOURCE.has_detector:

    rule:
        name:
            REGION_SOURCE.rule
        input:
            unpack(lambda w: REGION_SOURCE.stage.list_inputs(RAW_INPUTS)),
        output:
            detector=directory("artifacts/regions/detector"),
        log:
            f"logs/{REGION_SOURCE.rule}.log",
        localrule: REGION_SOURCE.needs_network
        conda:
            ENVIRONMENT
        threads: P.compute.detector_threads if REGION_SOURCE.is_trained else 1
        resources:
            mem_mb=REGION_SOURCE.stage.mem_mb,
            gpu=GPU * REGION_SOURCE.is_trained,
        params:
            job=call(REGION_SOURCE.stage.function, **REGION_SOURCE.stage.get_arguments(RAW_INPUTS)),
        shell:
            RUN_ON_GPUS

    rule extract_regions:
        input:
            images="artifacts/data/images/{images}/{shard}.parquet",
            detector="artifacts/regions/detector",
        output:
            regions="artifacts/regions/{images}/{shard}.h5",
        log:
            "logs/extract_regions/{images}/{shard}.log",
        priority: 1  # so that no training job starts late and extends the run
        conda:
            ENVIRONMENT
        threads: P.compute.extraction_threads
        resources:
            mem_mb=4000,
            gpu=GPU,
        params:
            job=call(
                "relvqa.regions.extract:extract_regions",
                code=[REGION_SOURCE.loader],
                image_directories=lambda w: IMAGE_SETS.locate_directories(w.images),
                settings=P.regions,
                compute=P.compute,
            ),
        shell:
            RUN_ON_GPUS

else:

    rule import_regions:
        input:
            unpack(lambda w: FEATURES.list_inputs(IMAGE_SETS.get_source(w.images))),
            unpack(lambda w: IMAGE_SETS.list_image_id_inputs(w.images)),
        output:
            shards=ARTIFACTS.list_shards("regions/{images}", suffix="h5"),
            bad_images="artifacts/regions/{images}/bad.json",
        log:
            "logs/import_regions/{images}.log",
        conda:
            ENVIRONMENT
        resources:
            mem_mb=2000,
        params:
            job=call(
                "relvqa.regions.imported.import_regions:import_regions",
                name=P.detector.imported.name,
                feature_width=P.detector.imported.feature_width,
                compare_statistics=P.detector.imported.compare_statistics,
                npz_counts_background=P.detector.imported.npz_counts_background,
                max_bad_fraction=P.data.max_bad_images,
            ),
        shell:
            RUN
