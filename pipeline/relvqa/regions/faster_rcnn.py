"""Detectron2's C4 Faster R-CNN at any size, with the attribute head of Anderson et al. (2018).

N regions, F feature width, L labels and then the background, A attributes.
"""

from pathlib import Path
from typing import Self

import numpy as np
import torch
from detectron2.config import CfgNode, get_cfg
from detectron2.layers import ShapeSpec
from detectron2.modeling import GeneralizedRCNN, build_proposal_generator
from detectron2.modeling.backbone.resnet import BasicStem, BottleneckBlock, ResNet
from detectron2.modeling.roi_heads import Res5ROIHeads
from detectron2.structures import Boxes, Instances
from PIL import Image
from safetensors.torch import load_model, save_model
from torch import Tensor, nn
from torch.nn import functional

from relvqa.io.files import read_document, write_document
from relvqa.regions.detections import Detections, compute_scaled_size
from relvqa.regions.families import DETECTOR_FAMILIES, SCRATCH_FAMILY, DetectorFamily
from relvqa.settings.regions import FasterRCNNSettings

ATTRIBUTE_LOSS_WEIGHT = 0.5
REGION_CHUNK_SIZE = 16  # on a CPU, larger chunks allocate new pages in every layer


class CaffeStem(BasicStem):
    def forward(self, pixels: Tensor) -> Tensor:
        feature_maps = self.conv1(pixels).relu_()
        if (
            1 in feature_maps.shape[2:]
        ):  # too small to pool; zero padding after ReLU keeps the maxima
            feature_maps = functional.pad(
                feature_maps,
                (0, int(feature_maps.shape[3] == 1), 0, int(feature_maps.shape[2] == 1)),
            )
        return functional.max_pool2d(feature_maps, kernel_size=3, stride=2, ceil_mode=True)


class AttributeHead(nn.Module):
    def __init__(self, feature_width: int, label_count: int, output_count: int) -> None:
        super().__init__()
        self.label_embedding = nn.Embedding(label_count + 1, feature_width // 8)
        self.hidden = nn.Linear(feature_width + feature_width // 8, feature_width // 4)
        self.scores = nn.Linear(feature_width // 4, output_count)

    def forward(self, features_NF: Tensor, labels_N: Tensor) -> Tensor:
        inputs = torch.cat([features_NF, self.label_embedding(labels_N)], dim=1)
        return self.scores(self.hidden(inputs).relu())


class FasterRCNN(nn.Module):
    def __init__(
        self,
        settings: FasterRCNNSettings,
        label_names: list[str],
        attribute_names: list[str],
        regions_per_image: int = 64,
        family: str = SCRATCH_FAMILY,
    ) -> None:
        super().__init__()
        self.settings = settings
        self.family_name, self.family = family, DETECTOR_FAMILIES[family]
        self.label_names, self.attribute_names = label_names, attribute_names
        self.feature_width, self.max_region_count = 32 * settings.width, settings.proposals
        config = _build_config(settings, self.family, len(label_names), regions_per_image)
        stages = [_build_stage(settings, self.family, index) for index in range(3)]
        stem = CaffeStem if self.family.has_caffe_pool else BasicStem
        backbone = ResNet(stem(3, settings.width, "BN"), stages, out_features=["res4"])
        shapes: dict[str, ShapeSpec] = backbone.output_shape()
        heads = Res5ROIHeads(config, shapes)
        heads.res5 = nn.Sequential(*_build_stage(settings, self.family, 3))
        self.rcnn = GeneralizedRCNN(
            backbone=backbone,
            proposal_generator=build_proposal_generator(config, shapes),
            roi_heads=heads,
            pixel_mean=self.family.pixel_mean,
            pixel_std=self.family.pixel_std,
        )
        if self.family.stores_constants:  # Detectron2 registers these buffers as non-persistent
            for module in self.rcnn, self.rcnn.proposal_generator.anchor_generator.cell_anchors:
                for name, buffer in list(module.named_buffers(recurse=False)):
                    module.register_buffer(name, buffer, persistent=True)
        output_count = len(attribute_names) + (self.family.no_attribute != "absent")
        self.attribute_head = AttributeHead(self.feature_width, len(label_names), output_count)
        self.to(memory_format=torch.channels_last)

    @classmethod
    def load(cls, directory: Path) -> Self:
        metadata = read_document(directory / "detector.json", "detector")
        settings = FasterRCNNSettings.model_validate(metadata["settings"])
        family = metadata.get("family", SCRATCH_FAMILY)
        detector = cls(
            settings, metadata["label_names"], metadata["attribute_names"], family=family
        )
        load_model(detector, directory / "weights.safetensors")
        return detector.eval()

    def save(self, directory: Path) -> None:
        directory.mkdir()
        self.to(memory_format=torch.contiguous_format)
        save_model(self, str(directory / "weights.safetensors"))
        write_document(
            directory / "detector.json",
            "detector",
            kind="faster_rcnn",
            family=self.family_name,
            settings=self.settings.model_dump(),
            label_names=self.label_names,
            attribute_names=self.attribute_names,
        )

    def compute_losses(self, pixels: list[Tensor], targets: list[Instances]) -> dict[str, Tensor]:
        """`targets` have gt_boxes, gt_classes, and gt_attributes (a distribution per box)."""
        heads = self.rcnn.roi_heads
        feature_maps, proposals, losses = self._generate_proposals(pixels, targets)
        proposals = heads.label_and_sample_proposals(proposals, targets)
        features_NF = self._compute_region_features(
            feature_maps.float(), [proposal.proposal_boxes for proposal in proposals]
        )
        predictions = self._predict_labels_and_deltas(features_NF)
        labels_N = torch.cat([sampled.gt_classes for sampled in proposals])
        targets_NA = torch.cat([sampled.gt_attributes for sampled in proposals])
        is_object_N = labels_N < len(self.label_names)
        logits_NA = self.attribute_head(features_NF[is_object_N], labels_N[is_object_N])
        attribute_loss = functional.cross_entropy(logits_NA.float(), targets_NA[is_object_N])
        losses["loss_attribute"] = ATTRIBUTE_LOSS_WEIGHT * attribute_loss
        return losses | heads.box_predictor.losses(predictions, proposals)

    def detect(self, image: Image.Image) -> Detections:
        pixels, scale_4 = prepare_image(image, self.settings)
        feature_maps, proposals, _ = self._generate_proposals([pixels])
        feature_maps = (
            feature_maps.float().contiguous()
        )  # otherwise the pooler copies them for each chunk
        chunk_size = self.settings.proposals if feature_maps.is_cuda else REGION_CHUNK_SIZE
        box_chunks = proposals[0].proposal_boxes.tensor.split(chunk_size)
        features_NF = torch.cat(
            [self._compute_region_features(feature_maps, [Boxes(chunk)]) for chunk in box_chunks]
        )
        predictions = self._predict_labels_and_deltas(features_NF)
        [boxes_N4] = self.rcnn.roi_heads.box_predictor.predict_boxes(predictions, proposals)
        confidences_N, labels_N = predictions[0].softmax(dim=1)[:, :-1].max(dim=1)
        embedded_labels_N = (
            predictions[0].argmax(dim=1) if self.family.embeds_background else labels_N
        )
        attribute_confidences_N, attributes_N = self._predict_attributes(
            features_NF, embedded_labels_N
        ).max(dim=1)
        rows_N = torch.arange(len(labels_N), device=labels_N.device)
        label_boxes_N4 = boxes_N4.unflatten(1, (-1, 4))[rows_N, labels_N]
        return Detections(
            features_NF.float(),
            label_boxes_N4 / scale_4.to(label_boxes_N4.device),
            labels_N,
            confidences_N,
            attributes_N,
            attribute_confidences_N,
        )

    def _generate_proposals(
        self, pixels: list[Tensor], targets: list[Instances] | None = None
    ) -> tuple[Tensor, list[Instances], dict[str, Tensor]]:
        backbone = self.rcnn.backbone
        images = self.rcnn.preprocess_image([{"image": image} for image in pixels])
        # In bfloat16, the stem alone would cause a quarter of the features' error.
        with torch.autocast(images.device.type, enabled=False):
            feature_maps = backbone.stem(
                images.tensor.contiguous(memory_format=torch.channels_last)
            )
        for stage in backbone.stages:
            feature_maps = stage(feature_maps)
        return feature_maps, *self.rcnn.proposal_generator(images, {"res4": feature_maps}, targets)

    def _compute_region_features(self, feature_maps: Tensor, boxes: list[Boxes]) -> Tensor:
        """Return the pooled res5 features of each image's `boxes`."""
        heads = self.rcnn.roi_heads
        pooled = heads.pooler([feature_maps], boxes)
        return heads.res5(pooled.contiguous(memory_format=torch.channels_last)).mean((2, 3))

    def _predict_labels_and_deltas(self, features_NF: Tensor) -> list[Tensor]:
        """Return label logits and box deltas, in float32."""
        return [output.float() for output in self.rcnn.roi_heads.box_predictor(features_NF)]

    def _predict_attributes(self, features_NF: Tensor, labels_N: Tensor) -> Tensor:
        """Return each region's probability of each named attribute."""
        logits_NA = self.attribute_head(features_NF, labels_N).float()
        if self.family.no_attribute == "ignored":
            logits_NA = logits_NA[:, :-1]
        return logits_NA.softmax(dim=1)[:, : len(self.attribute_names)]


def prepare_image(image: Image.Image, settings: FasterRCNNSettings) -> tuple[Tensor, Tensor]:
    """Return the resized BGR pixels, and the xyxy scale factors from `image` to them."""
    size = compute_scaled_size(image.size, settings.short_side, settings.long_side)
    pixels = torch.from_numpy(np.array(image.resize(size, Image.Resampling.BILINEAR)))
    scale_4 = torch.tensor([size[0] / image.width, size[1] / image.height] * 2)
    return pixels.flip(2).permute(2, 0, 1), scale_4


def _build_stage(
    settings: FasterRCNNSettings, family: DetectorFamily, index: int
) -> list[nn.Module]:
    """Build the blocks of a ResNet stage: `index` 0 is res2, and 3 is res5."""
    bottleneck_width, block_count = settings.width * 2**index, settings.blocks[index]
    is_dilated = index == 3 and family.dilates_res5
    return ResNet.make_stage(
        BottleneckBlock,
        block_count,
        stride_per_block=[2 if index and not is_dilated else 1] + [1] * (block_count - 1),
        stride_in_1x1=family.strides_in_1x1,
        dilation=2 if is_dilated else 1,
        in_channels=2 * bottleneck_width if index else bottleneck_width,
        bottleneck_channels=bottleneck_width,
        out_channels=4 * bottleneck_width,
        norm="BN",
    )


def _build_config(
    settings: FasterRCNNSettings, family: DetectorFamily, label_count: int, regions_per_image: int
) -> CfgNode:
    config = get_cfg()
    model = config.MODEL
    model.RESNETS.WIDTH_PER_GROUP = settings.width
    model.RESNETS.RES2_OUT_CHANNELS = 4 * settings.width
    model.ANCHOR_GENERATOR.SIZES = [settings.anchor_sizes]
    model.RPN.CONV_DIMS = [family.rpn_width * settings.width]
    candidate_count = family.pre_nms_top_k or 20 * settings.proposals
    model.RPN.PRE_NMS_TOPK_TRAIN = model.RPN.PRE_NMS_TOPK_TEST = candidate_count
    model.RPN.POST_NMS_TOPK_TRAIN = model.RPN.POST_NMS_TOPK_TEST = settings.proposals
    model.ROI_HEADS.NUM_CLASSES = label_count
    model.ROI_HEADS.BATCH_SIZE_PER_IMAGE = regions_per_image
    model.ROI_HEADS.POSITIVE_FRACTION = 0.5  # Visual Genome's images are dense with objects
    model.ROI_BOX_HEAD.POOLER_RESOLUTION = settings.pooler_size
    model.ROI_BOX_HEAD.POOLER_TYPE = family.pooler
    model.ROI_BOX_HEAD.POOLER_SAMPLING_RATIO = family.pooler_samples
    return config
