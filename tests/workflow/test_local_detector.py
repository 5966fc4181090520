import shutil

import pytest
from tests.regions.builders import save_random_detr

SHARD = "artifacts/regions/coco_val/000.h5"


@pytest.mark.slow
def test_extraction_depends_on_the_content_of_a_model_directory_and_not_its_path(unbuilt_project):
    def extracts_with(model):
        huggingface = {"model": model, "short_side": 64}
        unbuilt_project.edit_params(
            detector={"kind": "huggingface", "huggingface": huggingface}, compute={"shards": 1}
        )
        return "extract_regions/coco_val/000" in unbuilt_project.run_and_list_computed(
            "snakemake", SHARD
        )

    save_random_detr(unbuilt_project.directory / "detr")
    assert extracts_with("detr")
    copy = shutil.copytree(
        unbuilt_project.directory / "detr", unbuilt_project.directory.parent / "copy"
    )
    assert not extracts_with(str(copy))
    save_random_detr(copy)
    assert extracts_with(str(copy))
