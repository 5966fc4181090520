"""Hardware and parallelism settings.

Only `shards`, `training_processes` and `micro_batch` invalidate existing outputs when changed.
"""

from typing import Annotated, Literal

from pydantic import Field

from relvqa.settings.section import Section

ThreadCount = Annotated[int, Field(ge=1, le=1024)]


class ComputeSettings(Section):
    shards: int = Field(16, ge=1, le=256, description="Number of extraction jobs per image set.")
    detector_threads: ThreadCount = Field(8, description="Threads for detector training.")
    extraction_threads: ThreadCount = Field(2, description="Threads per extraction job.")
    training_threads: ThreadCount = Field(
        8, description="Threads per VQA model or relation classifier training job."
    )
    device: Literal["auto", "cpu", "cuda"] = Field(
        "auto", description="cpu, cuda or auto (cuda if available on the Snakemake host)."
    )
    training_processes: int = Field(
        1, ge=1, le=64, description="Data-parallel processes per VQA model, with one GPU each."
    )
    micro_batch: int | None = Field(
        None, ge=1, description="Maximum questions per forward pass; null fits 4 GB on a CPU."
    )
    checkpoint_seconds: float = Field(
        120, ge=0, description="Checkpoint interval of training and extraction jobs."
    )
