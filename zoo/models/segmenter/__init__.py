"""Word segmentation as BIES tagging with two LSTMs (Ma, Ganchev and Weiss 2018)."""

from zoo.family import Family
from zoo.models.segmenter.config import SegmenterConfig
from zoo.models.segmenter.notices import find_notices
from zoo.models.segmenter.tasks import SEGMENT

FAMILY = Family(
    name="segmenter",
    summary="A word segmenter for Chinese, or another language written without spaces.",
    config=SegmenterConfig,
    tasks={"segment": SEGMENT},
    headline="f1",
    notices=find_notices,
)
