"""Functional reference for the published detectors, without Detectron2 or DETECTOR_FAMILIES."""

import math

import torch
from torch.nn import functional
from torchvision import ops

WIDTH, LABEL_COUNT, ATTRIBUTE_COUNT = 2, 3, 4
STAGES = {"backbone.res2": 3, "backbone.res3": 4, "backbone.res4": 6, "roi_heads.res5": 3}
RPN, BOX = "proposal_generator.rpn_head", "roi_heads.box_predictor"
ANCHORS = "proposal_generator.anchor_generator.cell_anchors.0"
ATTRIBUTE_LAYERS = {
    "airsplay": [f"{BOX}.{name}" for name in ("cls_embedding", "fc_attr", "attr_score")],
    "bua-d2": [f"roi_heads.attribute_predictor.{n}" for n in ("obj_embed", "fc.0", "attr_score")],
}
MEANS = {"airsplay": [102.9801, 115.9465, 122.7717], "bua-d2": [103.53, 116.28, 123.675]}
SIZES = {"airsplay": [64, 128, 256, 512], "bua-d2": [32, 64, 128, 256, 512]}


def make_random_checkpoint(family, stages=STAGES):
    weights, is_caffe = {}, family == "airsplay"

    def add_layer(name, *shape, gain=1.0, has_norm=False):
        weights[f"{name}.weight"] = gain * torch.randn(shape) / math.prod(shape[1:]) ** 0.5
        weights[f"{name}.norm.bias" if has_norm else f"{name}.bias"] = 0.1 * torch.rand(shape[0])
        if has_norm:
            weights[f"{name}.norm.weight"] = 0.5 + torch.rand(shape[0])
            weights[f"{name}.norm.running_mean"] = -0.1 * torch.rand(shape[0])
            weights[f"{name}.norm.running_var"] = 0.5 + torch.rand(shape[0])

    add_layer("backbone.stem.conv1", WIDTH, 3, 7, 7, gain=0.02, has_norm=True)
    input_width = WIDTH
    for index, (stage, block_count) in enumerate(stages.items()):
        bottleneck_width = WIDTH * 2**index
        add_layer(f"{stage}.0.shortcut", 4 * bottleneck_width, input_width, 1, 1, has_norm=True)
        for block in range(block_count):
            add_layer(f"{stage}.{block}.conv1", bottleneck_width, input_width, 1, 1, has_norm=True)
            add_layer(
                f"{stage}.{block}.conv2", bottleneck_width, bottleneck_width, 3, 3, has_norm=True
            )
            add_layer(
                f"{stage}.{block}.conv3",
                input_width := 4 * bottleneck_width,
                bottleneck_width,
                1,
                1,
                has_norm=True,
            )
    hidden_width, anchor_count = (
        input_width // 4 if is_caffe else input_width // 2,
        3 * len(SIZES[family]),
    )
    add_layer(f"{RPN}.conv", hidden_width, input_width // 2, 3, 3)
    add_layer(f"{RPN}.objectness_logits", anchor_count, hidden_width, 1, 1)
    add_layer(f"{RPN}.anchor_deltas", 4 * anchor_count, hidden_width, 1, 1, gain=0.05)
    add_layer(f"{BOX}.cls_score", LABEL_COUNT + 1, input_width, gain=0.1)
    weights[f"{BOX}.cls_score.bias"][-1] = 3  # the background scores highest, as for most proposals
    add_layer(f"{BOX}.bbox_pred", 4 * LABEL_COUNT, input_width, gain=0.2)
    embedding, hidden_layer, scores = ATTRIBUTE_LAYERS[family]
    weights[f"{embedding}.weight"] = torch.randn(LABEL_COUNT + 1, input_width // 8)
    add_layer(hidden_layer, input_width // 4, input_width + input_width // 8)
    add_layer(scores, ATTRIBUTE_COUNT + is_caffe, input_width // 4, gain=0.2)
    return weights


def make_anchors(shapes):
    """Return cell anchors for (size, height-to-width ratio) pairs."""
    halves_A2 = torch.tensor([[size / ratio**0.5, size * ratio**0.5] for size, ratio in shapes]) / 2
    return torch.cat([-halves_A2, halves_A2], dim=1)


def apply_deltas(boxes_N4, deltas_N4):
    centers_N2, sides_N2 = ops.box_convert(boxes_N4, "xyxy", "cxcywh").split(2, dim=1)
    components = [centers_N2 + deltas_N4[:, :2] * sides_N2, deltas_N4[:, 2:].exp() * sides_N2]
    return ops.box_convert(torch.cat(components, dim=1), "cxcywh", "xyxy")


def detect(family, weights, rgb_HW3, proposal_count):
    """Return the fields of `Detections`, for an image that needs no resizing."""
    is_caffe = family == "airsplay"

    def linear(name, inputs):
        return functional.linear(inputs, weights[f"{name}.weight"], weights[f"{name}.bias"])

    def conv(name, maps, stride=1, dilation=1):
        kernel, bias = weights[f"{name}.weight"], weights.get(f"{name}.bias")
        padding = kernel.shape[-1] // 2 * dilation
        maps = functional.conv2d(maps, kernel, bias, stride, padding, dilation)
        if bias is not None:
            return maps
        parameter_names = "running_mean", "running_var", "weight", "bias"
        return functional.batch_norm(
            maps, *(weights[f"{name}.norm.{key}"] for key in parameter_names)
        )

    def apply_stage(name, maps, stride, dilation=1):
        for block in range(STAGES[name]):
            branch = conv(f"{name}.{block}.conv1", maps, 1 if block else stride).relu()
            branch = conv(f"{name}.{block}.conv2", branch, dilation=dilation).relu()
            shortcut = maps if block else conv(f"{name}.0.shortcut", maps, stride)
            maps = (conv(f"{name}.{block}.conv3", branch) + shortcut).relu()
        return maps

    mean = weights.get("pixel_mean", torch.tensor(MEANS[family]).view(3, 1, 1))
    pixels = (rgb_HW3.permute(2, 0, 1)[[2, 1, 0]] - mean) / weights.get("pixel_std", 1)
    maps = conv("backbone.stem.conv1", pixels[None], stride=2).relu()
    maps = functional.max_pool2d(maps, 3, 2, padding=0 if is_caffe else 1, ceil_mode=is_caffe)
    for name, stride in ("backbone.res2", 1), ("backbone.res3", 2), ("backbone.res4", 2):
        maps = apply_stage(name, maps, stride)

    shapes = [(size, ratio) for size in SIZES[family] for ratio in (0.5, 1, 2)]
    cell_A4 = weights.get(ANCHORS, make_anchors(shapes))
    positions = [[x, y, x, y] for y in range(maps.shape[2]) for x in range(maps.shape[3])]
    anchors_N4 = (16 * torch.tensor(positions)[:, None] + cell_A4).flatten(0, 1)
    hidden = conv(f"{RPN}.conv", maps).relu()
    scores_N = conv(f"{RPN}.objectness_logits", hidden).permute(0, 2, 3, 1).flatten()
    deltas_N4 = conv(f"{RPN}.anchor_deltas", hidden).permute(0, 2, 3, 1).reshape(-1, 4)
    boxes_N4 = ops.clip_boxes_to_image(apply_deltas(anchors_N4, deltas_N4), rgb_HW3.shape[:2])
    is_nonempty_N = ops.box_area(boxes_N4) > 0
    boxes_N4 = boxes_N4[is_nonempty_N][
        ops.nms(boxes_N4[is_nonempty_N], scores_N[is_nonempty_N], 0.7)
    ]
    boxes_N4 = boxes_N4[:proposal_count]

    if is_caffe:
        pooled = apply_stage(
            "roi_heads.res5", ops.roi_pool(maps, [boxes_N4], 14, 1 / 16), 1, dilation=2
        )
    else:
        pooled = apply_stage(
            "roi_heads.res5", ops.roi_align(maps, [boxes_N4], 14, 1 / 16, 2, True), 2
        )
    features_NF = pooled.mean((2, 3))
    logits_NL = linear(f"{BOX}.cls_score", features_NF)
    confidences_N, labels_N = logits_NL.softmax(1)[:, :LABEL_COUNT].max(1)
    deltas_NL4 = linear(f"{BOX}.bbox_pred", features_NF).view(-1, LABEL_COUNT, 4)
    deltas_N4 = deltas_NL4[range(len(labels_N)), labels_N] / torch.tensor([10, 10, 5, 5])
    embedding, hidden_layer, scores = ATTRIBUTE_LAYERS[family]
    attribute_inputs = torch.cat(
        [features_NF, weights[f"{embedding}.weight"][logits_NL.argmax(1)]], dim=1
    )
    best = (
        linear(scores, linear(hidden_layer, attribute_inputs).relu())[:, :ATTRIBUTE_COUNT]
        .softmax(1)
        .max(1)
    )
    boxes_N4 = apply_deltas(boxes_N4, deltas_N4)
    return features_NF, boxes_N4, labels_N, confidences_N, best.indices, best.values
