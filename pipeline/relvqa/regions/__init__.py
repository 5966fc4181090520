"""Detectors and the region store."""

import warnings

# Detectron2 triggers these warnings. The filters must be set before it is imported.
warnings.filterwarnings("ignore", "`torch.jit.script`", FutureWarning, "torch")
warnings.filterwarnings("ignore", "torch.meshgrid")
