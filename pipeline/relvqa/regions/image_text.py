"""A SigLIP model as a region source. It embeds grid windows and strings in one space.

P patches, R regions, E embedding width, S strings.
"""

from collections.abc import Sequence
from pathlib import Path

import torch
import transformers
from PIL import Image
from safetensors import SafetensorError
from torch import Tensor, nn

from relvqa.errors import InputError
from relvqa.io.digests import digest_path
from relvqa.io.files import read_document, write_document
from relvqa.regions.detections import Detections
from relvqa.regions.hub import resolve_revision
from relvqa.regions.store import NO_ATTRIBUTE
from relvqa.runtime.devices import get_default_device
from relvqa.settings.regions import ImageTextSettings
from relvqa.structures.grid import GRID_REGION_COUNT, create_windows


def fetch_encoder(
    detector: Path, settings: ImageTextSettings, model_directory: Path | None = None
) -> None:
    """Save a float16 copy, which both the pipeline and its exports load.

    `model_directory` is the resolved path of `settings.model`, if that is a local directory.
    """
    source = model_directory or settings.model
    is_local = Path(source).is_dir()
    revision = resolve_revision(source, settings.revision, "detector.image_text")
    try:
        config = transformers.AutoConfig.from_pretrained(source, revision=revision)
        if config.model_type != "siglip":
            raise InputError(
                f"detector.image_text.model: {source} has model_type {config.model_type}, but only "
                "siglip (SigLIP, or SigLIP 2 at a fixed resolution) is supported."
            )
        for component in transformers.AutoTokenizer, transformers.AutoImageProcessor:
            component.from_pretrained(source, revision=revision).save_pretrained(detector)
        model = transformers.SiglipModel.from_pretrained(
            source, revision=revision, dtype=torch.float16
        )
    except (OSError, ValueError, ImportError, SafetensorError) as error:
        raise InputError(
            f"Cannot load the encoder {source}. To use a local copy, set detector.image_text.model "
            f"to its directory. Cause: {' '.join(str(error).split())}"
        ) from None
    model.save_pretrained(detector)
    # A local path is omitted, because these bytes enter the extractor's fingerprint.
    name = None if is_local else settings.model
    digest = digest_path(detector)
    write_document(
        detector / "detector.json", "detector", kind="image_text", model=name, digest=digest
    )


class GridEncoder(nn.Module):
    """A region's features are the model's attention pooling, masked to the window's patches."""

    label_names = ["region"]
    attribute_names: list[str] = []
    max_region_count = GRID_REGION_COUNT
    has_fixed_regions = True

    def __init__(self, directory: Path) -> None:
        super().__init__()
        self.processor = transformers.AutoImageProcessor.from_pretrained(directory)
        self.tower = transformers.SiglipVisionModel.from_pretrained(directory, dtype=torch.float32)
        config = self.tower.config
        self.feature_width: int = config.hidden_size
        side = config.image_size // config.patch_size
        windows_R14, index_P = create_windows(side)[:, None], torch.arange(side**2)
        patches_P2 = torch.stack([index_P % side, index_P // side], dim=1)
        is_outside_RP2 = (patches_P2 < windows_R14[..., :2]) | (patches_P2 >= windows_R14[..., 2:])
        self.is_outside_RP = nn.Buffer(is_outside_RP2.any(dim=2))
        self.boxes_R4 = nn.Buffer(windows_R14[:, 0] / side)

    def detect(self, image: Image.Image) -> Detections:
        pixels = self.processor(image, return_tensors="pt")["pixel_values"].to(self.tower.device)
        patches_1PE, head = self.tower(pixels).last_hidden_state, self.tower.head
        pooled_RE = head.attention(
            head.probe.expand(1, GRID_REGION_COUNT, -1),
            patches_1PE,
            patches_1PE,
            attn_mask=self.is_outside_RP,
            need_weights=False,
        )[0][0]
        labels_R = torch.zeros(GRID_REGION_COUNT, dtype=torch.long)
        return Detections(
            (pooled_RE + head.mlp(head.layernorm(pooled_RE))).float().cpu(),
            self.boxes_R4.cpu() * torch.tensor(image.size * 2),
            labels_R,
            torch.ones(GRID_REGION_COUNT),
            torch.full_like(labels_R, NO_ATTRIBUTE),
            torch.zeros(GRID_REGION_COUNT),
        )


class TextEncoder:
    """Computes in float32, so that the rest of a batch changes a vector only by rounding."""

    def __init__(self, directory: Path) -> None:
        digest = read_document(directory / "detector.json", "detector")["digest"]
        self.source = f"image-text encoder {digest[:12]}"
        self._tokenizer = transformers.AutoTokenizer.from_pretrained(directory)
        self._tower = transformers.SiglipTextModel.from_pretrained(directory, dtype=torch.float16)
        for name, parameter in self._tower.named_parameters():
            if "token_embedding" not in name:  # most of the weights, and only indexed
                parameter.data = parameter.data.float()
        self._tower.eval().to(get_default_device())

    @torch.inference_mode()
    def encode_strings(self, strings: Sequence[str]) -> Tensor:
        # SigLIP was trained on lower case at full length, and uses its padding as registers.
        tokens = self._tokenizer(
            [string.lower() for string in strings],
            padding="max_length",
            truncation=True,
            max_length=self._tower.config.max_position_embeddings,
            return_tensors="pt",
        )["input_ids"]
        return self._tower(tokens.to(self._tower.device)).pooler_output.cpu()
