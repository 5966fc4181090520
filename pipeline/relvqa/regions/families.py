"""Architecture differences between the C4 Faster R-CNN implementations.

Few of them change a weight's shape, so an incorrect value would load without an error.
"""

from typing import Literal, NamedTuple

BGR = tuple[float, float, float]


class DetectorFamily(NamedTuple):
    pixel_mean: BGR = (103.53, 116.28, 123.675)
    pixel_std: BGR = (1.0, 1.0, 1.0)
    has_caffe_pool: bool = False  # the stem's max pool has no padding and uses ceil_mode
    strides_in_1x1: bool = True  # in a stage's first convolution, and not in its 3x3
    dilates_res5: bool = False  # instead of striding, so the pooled grid keeps its size
    rpn_width: int = 16  # in stem widths
    pre_nms_top_k: int | None = 6000  # anchors passed to NMS; None means 20 per proposal
    pooler: Literal["ROIAlignV2", "ROIPool"] = "ROIAlignV2"
    pooler_samples: int = 0  # sampling ratio per bin; 0 adapts to the box size
    embeds_background: bool = True  # the attribute head's input label may be the background
    no_attribute: Literal["scored", "ignored", "absent"] = "absent"  # the last attribute output
    stores_constants: bool = True  # anchors and pixel statistics are among the weights


SCRATCH_FAMILY = "scratch"
DETECTOR_FAMILIES = {
    SCRATCH_FAMILY: DetectorFamily(
        pixel_std=(57.375, 57.12, 58.395),
        strides_in_1x1=False,
        pre_nms_top_k=None,
        embeds_background=False,
        no_attribute="scored",
        stores_constants=False,
    ),
    "airsplay": DetectorFamily(
        pixel_mean=(102.9801, 115.9465, 122.7717),
        has_caffe_pool=True,
        dilates_res5=True,
        rpn_width=8,
        pooler="ROIPool",
        no_attribute="ignored",
    ),
    "bua-d2": DetectorFamily(pooler_samples=2),
}
