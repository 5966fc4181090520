"""Runs Snakemake in a subprocess on behalf of a command."""

import subprocess
import sys
from pathlib import Path

from relvqa.errors import InputError
from relvqa.runtime.error_reporting import ERROR_PREFIX


def run_snakemake(*arguments: str, project_directory: Path = Path()) -> str:
    """Return its stdout, or raise InputError with its error messages."""
    command = [sys.executable, "-m", "snakemake", *arguments, "--quiet", "rules", "progress"]
    process = subprocess.run(
        command, cwd=project_directory, capture_output=True, text=True, errors="replace"
    )
    if process.returncode:
        errors = f"\n{process.stderr}".partition(f"\n{ERROR_PREFIX}")[2]  # skip the preamble
        raise InputError((errors or process.stderr).strip())
    return process.stdout
