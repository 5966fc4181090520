if P.data.is_generated:
    VQA2, VQACP2, GQA, VG = (
        RAW_INPUTS.directories[name] for name in ("vqa2", "vqacp2", "gqa", "vg")
    )

    rule generate_vqa2:
        output:
            questions=VQA2 / "v2_OpenEnded_mscoco_{split}2014_questions.json",
            annotations=VQA2 / "v2_mscoco_{split}2014_annotations.json",
            images=directory(VQA2 / "{split}2014"),
        log:
            "logs/generate_vqa2/{split}.log",
        wildcard_constraints:
            split="train|val",
        conda:
            ENVIRONMENT
        resources:
            mem_mb=2000,
        params:
            job=call(
                "relvqa.datasets.demo.generate:generate_vqa2",
                split=lambda w: w.split,
                settings=P.demo,
            ),
        shell:
            RUN

    rule generate_vqa2_test:
        output:
            questions=VQA2 / "v2_OpenEnded_mscoco_test2015_questions.json",
            testdev_questions=VQA2 / "v2_OpenEnded_mscoco_test-dev2015_questions.json",
            images=directory(VQA2 / "test2015"),
        log:
            "logs/generate_vqa2/test.log",
        conda:
            ENVIRONMENT
        resources:
            mem_mb=2000,
        params:
            job=call("relvqa.datasets.demo.generate:generate_vqa2", split="test", settings=P.demo),
        shell:
            RUN

    rule generate_vqacp2:
        input:
            questions=expand(
                VQA2 / "v2_OpenEnded_mscoco_{s}2014_questions.json", s=["train", "val"]
            ),
            annotations=expand(VQA2 / "v2_mscoco_{s}2014_annotations.json", s=["train", "val"]),
        output:
            new_questions=expand(VQACP2 / "vqacp_v2_{s}_questions.json", s=["train", "test"]),
            new_annotations=expand(VQACP2 / "vqacp_v2_{s}_annotations.json", s=["train", "test"]),
        log:
            "logs/generate_vqacp2.log",
        conda:
            ENVIRONMENT
        resources:
            mem_mb=2000,
        params:
            job=call("relvqa.datasets.demo.generate_derived:generate_vqacp2"),
        shell:
            RUN

    rule generate_vg_questions:
        output:
            pairs=VG / "question_answers.json",
        log:
            "logs/generate_vg_questions.log",
        conda:
            ENVIRONMENT
        resources:
            mem_mb=2000,
        params:
            job=call("relvqa.datasets.demo.generate_derived:generate_vg_questions", settings=P.demo),
        shell:
            RUN

    rule generate_gqa_submission:
        input:
            annotated_questions=[
                GQA / f"{split}_balanced_questions.json" for split in ("val", "testdev")
            ],
        output:
            questions=GQA / "submission_all_questions.json",
        log:
            "logs/generate_gqa_submission.log",
        conda:
            ENVIRONMENT
        resources:
            mem_mb=2000,
        params:
            job=call("relvqa.datasets.demo.generate_gqa:generate_gqa_submission"),
        shell:
            RUN

    rule generate_visual_genome:
        output:
            image_data=VG / "image_data.json",
            attributes=VG / "attributes.json",
            relationships=VG / "relationships.json",
            aliases=VG / "relationship_alias.txt",
            images=directory(VG / "VG_100K"),
        log:
            "logs/generate_visual_genome.log",
        conda:
            ENVIRONMENT
        resources:
            mem_mb=2000,
        params:
            job=call("relvqa.datasets.demo.generate:generate_visual_genome", settings=P.demo),
        shell:
            RUN

    rule generate_gqa:
        output:
            questions=GQA / "{split}_balanced_questions.json",
            scene_graphs=GQA / "{split}_sceneGraphs.json",
            choices=GQA / "{split}_choices.json",
        log:
            "logs/generate_gqa/{split}.log",
        conda:
            ENVIRONMENT
        resources:
            mem_mb=2000,
        params:
            job=call(
                "relvqa.datasets.demo.generate_gqa:generate_gqa",
                split=lambda w: w.split,
                settings=P.demo,
            ),
        shell:
            RUN

    rule generate_gqa_images:
        output:
            images=directory(GQA / "images"),
        log:
            "logs/generate_gqa_images.log",
        conda:
            ENVIRONMENT
        resources:
            mem_mb=2000,
        params:
            job=call("relvqa.datasets.demo.generate_gqa:generate_gqa_images", settings=P.demo),
        shell:
            RUN
