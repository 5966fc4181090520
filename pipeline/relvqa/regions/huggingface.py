"""A Hugging Face DETR as the detector. Region features are the queries' last hidden states."""

from pathlib import Path

import torch
import transformers
from PIL import Image
from safetensors import SafetensorError
from torch import Tensor, nn
from torchvision.ops import box_convert
from transformers.models.detr.modeling_detr import DetrFrozenBatchNorm2d

from relvqa.errors import InputError
from relvqa.io.files import read_document, write_document
from relvqa.regions.detections import Detections, compute_scaled_size
from relvqa.regions.hub import resolve_revision
from relvqa.regions.store import NO_ATTRIBUTE
from relvqa.settings.regions import HuggingFaceSettings

NORM_EPSILON = 1e-5


def fetch_detector(
    detector: Path, settings: HuggingFaceSettings, model_directory: Path | None = None
) -> None:
    """Copy the model to `detector`, so that extraction is offline and DVC versions the weights.

    `model_directory` is the resolved path of `settings.model`, if that is a local directory.
    """
    source = model_directory or settings.model
    is_local = Path(source).is_dir()
    revision = resolve_revision(source, settings.revision, "detector.huggingface")
    try:
        # Other model types score labels differently: they would load, but give wrong results.
        config = transformers.AutoConfig.from_pretrained(source, revision=revision)
        if config.model_type != "detr":
            raise InputError(
                f"{source} is a {config.model_type} model, and only DETR is supported."
            )
        for component_class in transformers.DetrForObjectDetection, transformers.AutoImageProcessor:
            component_class.from_pretrained(source, revision=revision).save_pretrained(detector)
    except (OSError, ValueError, SafetensorError) as error:
        cause = " ".join(str(error).split())
        raise InputError(f"Cannot fetch the detector {source}: {cause}") from None
    # This file is part of the extractor fingerprint and of exports, so it omits local paths.
    stored_settings = settings.model_dump(
        exclude={"revision", "model"} if is_local else {"revision"}
    )
    write_document(
        detector / "detector.json", "detector", kind="huggingface", settings=stored_settings
    )


class InPlaceNorm(nn.Module):
    """An in-place, bit-identical DetrFrozenBatchNorm2d, which makes three copies of its input."""

    scale_C11: Tensor
    shift_C11: Tensor

    def __init__(self, norm: DetrFrozenBatchNorm2d) -> None:
        super().__init__()
        scale_C = norm.weight * (norm.running_var + NORM_EPSILON).rsqrt()
        self.register_buffer("scale_C11", scale_C[:, None, None])
        self.register_buffer("shift_C11", (norm.bias - norm.running_mean * scale_C)[:, None, None])

    def forward(self, feature_maps: Tensor) -> Tensor:
        return feature_maps.float().mul_(self.scale_C11).add_(self.shift_C11)


class Detr(nn.Module):
    def __init__(self, directory: Path) -> None:
        super().__init__()
        metadata = read_document(directory / "detector.json", "detector")
        self.settings = HuggingFaceSettings.model_validate(metadata["settings"])
        self.processor = transformers.AutoImageProcessor.from_pretrained(directory)
        self.network = transformers.DetrForObjectDetection.from_pretrained(directory)
        for name, layer in list(self.network.named_modules()):
            if isinstance(layer, DetrFrozenBatchNorm2d):
                self.network.set_submodule(name, InPlaceNorm(layer))
        self.network.to(memory_format=torch.channels_last)
        config = self.network.config
        self.label_names = [config.id2label[label] for label in range(config.num_labels)]
        self.attribute_names: list[str] = []
        self.feature_width: int = config.d_model
        self.max_region_count: int = config.num_queries

    def detect(self, image: Image.Image) -> Detections:
        size = compute_scaled_size(image.size, self.settings.short_side, self.settings.long_side)
        resized = image.resize(size, Image.Resampling.BILINEAR)
        pixels = self.processor(resized, do_resize=False, return_tensors="pt")["pixel_values"]
        pixels = pixels.to(self.network.device, memory_format=torch.channels_last)
        features_NF = self.network.model(pixels).last_hidden_state[0].float()
        with torch.autocast(pixels.device.type, enabled=False):  # bfloat16 boxes are pixels off
            probabilities_NL = self.network.class_labels_classifier(features_NF).softmax(dim=1)
            relative_N4 = self.network.bbox_predictor(features_NF).sigmoid()
        confidences_N, labels_N = probabilities_NL[:, :-1].max(dim=1)
        return Detections(
            features_NF,
            box_convert(relative_N4, "cxcywh", "xyxy") * relative_N4.new_tensor(image.size * 2),
            labels_N,
            confidences_N,
            torch.full_like(labels_N, NO_ATTRIBUTE),
            torch.zeros_like(confidences_N),
        )
