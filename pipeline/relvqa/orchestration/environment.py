"""Describes the libraries and the hardware that computed a build.

They are recorded in its recipe, and are not part of its key: they differ between machines, and
an artifact pulled from another machine must be reused.
"""

import platform
import sys
from typing import Any

from relvqa.orchestration.job import Job, iterate_strings


def describe_environment(job: Job) -> dict[str, Any]:
    """Call it after the job's function, whose imports decide which libraries are listed."""
    environment = {"python": platform.python_version(), "libraries": _get_library_versions()}
    if "relvqa.runtime.devices" in sys.modules:
        environment |= _describe_device(job)
    return environment


def _get_library_versions() -> dict[str, str]:
    versions = {}
    for name, module in sorted(sys.modules.items()):
        if "." not in name and name not in sys.stdlib_module_names and not name.startswith("_"):
            # A module's own __getattr__ may import more modules, or print a deprecation warning.
            has_lazy_attributes = "__getattr__" in (attributes := getattr(module, "__dict__", {}))
            version = attributes.get("__version__")
            if version is None and not has_lazy_attributes:
                version = getattr(module, "__version__", None)
            if isinstance(version, str):
                versions[name] = str(version)
    return versions


def _describe_device(job: Job) -> dict[str, Any]:
    import torch

    from relvqa.runtime.devices import get_default_device, supports_bfloat16

    device = get_default_device()
    automatic = "bfloat16" if supports_bfloat16(device) else "float32"
    description = {
        "device": device.type,
        "gpus": [torch.cuda.get_device_name(i) for i in range(torch.cuda.device_count())],
        "thread_count": torch.get_num_threads(),
        "auto_precision": automatic,
    }
    for name, value in iterate_strings(job.settings):
        if name == "precision":
            description["precision"] = automatic if value == "auto" else value
    return description
