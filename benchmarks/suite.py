"""The command behind `make bench`; see docs/performance.md."""

import multiprocessing
import pkgutil
import platform
from pathlib import Path
from typing import Annotated, get_args

import torch
import typer
from harness import BenchmarkConfig, Size

CPU_BENCHMARKS = {
    "training": "training:run_benchmark",
    "han": "han:run_benchmark",
    "extraction": "extraction:run_benchmark",
    "labels": "labels:run_benchmark",
    "hyperedges": "hyperedges:run_benchmark",
    "scoring": "scoring:run_benchmark",
    "idle": "idle:run_benchmark",
    "memory": "memory:run_benchmark",
    "training-memory": "training_memory:run_benchmark",
}
GPU_BENCHMARKS = {
    "gpu-speeds": "gpu:measure_regat_rates",
    "gpu-han": "gpu:measure_han_rates",
    "gpu-job": "gpu:measure_training_job",
}
BENCHMARKS = CPU_BENCHMARKS | GPU_BENCHMARKS
DEFAULT_DIRECTORY = Path("work/bench")


def main(
    names: Annotated[list[str] | None, typer.Argument(help=", ".join(BENCHMARKS))] = None,
    size: Annotated[Size | None, typer.Option(help="Run only this size.")] = None,
    peers: Annotated[
        str | None, typer.Option(help="A command that times other implementations.")
    ] = None,
    directory: Annotated[Path, typer.Option(help="Needs 30 GB of space.")] = DEFAULT_DIRECTORY,
    seed: Annotated[int, typer.Option(help="Seed of the generated data.")] = 0,
) -> None:
    """Without names, run all CPU benchmarks."""
    if unknown := set(names or []) - set(BENCHMARKS):
        raise typer.BadParameter(f"{min(unknown)} is not one of {', '.join(BENCHMARKS)}.")
    gpu_name = torch.cuda.get_device_name() if torch.cuda.is_available() else None
    if not gpu_name and set(names or []) & set(GPU_BENCHMARKS):
        raise typer.BadParameter("PyTorch sees no GPU.")
    threads = f"{torch.get_num_threads()} threads of {platform.machine()}"
    print(f"PyTorch {torch.__version__}, {threads}, {gpu_name or 'no GPU'}")
    for current_size in [size] if size else get_args(Size):
        config = BenchmarkConfig(
            current_size, directory.resolve() / f"{current_size}{seed}", seed, peers
        )
        config.directory.mkdir(parents=True, exist_ok=True)
        for name in names or CPU_BENCHMARKS:
            print(f"\n{name}, {current_size}", flush=True)
            # A new process inherits no allocator settings and no warm caches.
            child = multiprocessing.get_context("spawn").Process(
                target=print_results, args=(name, config)
            )
            child.start()
            child.join()
            if child.exitcode:
                raise typer.Exit(1)


def print_results(name: str, config: BenchmarkConfig) -> None:
    for result in pkgutil.resolve_name(BENCHMARKS[name])(config):
        print(result, flush=True)


if __name__ == "__main__":
    typer.run(main)
