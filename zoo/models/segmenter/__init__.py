"""Word segmentation as BIES tagging with two LSTMs (Ma, Ganchev and Weiss 2018)."""

from dataclasses import replace

from zoo.family import Family, Task
from zoo.models.segmenter.base import read_base
from zoo.models.segmenter.config import SegmenterConfig
from zoo.models.segmenter.notices import find_notices
from zoo.models.segmenter.tasks import SEGMENT
from zoo.models.segmenter.vocabulary import POS_TAGS

MAX_BASE_REQUEST = 20_000  # characters. BERT is a thousand times slower than the LSTMs


def _adapt(task: Task, config: SegmenterConfig) -> Task:
    return replace(task, max_request=lambda options: MAX_BASE_REQUEST) if config.base else task


FAMILY = Family(
    name="segmenter",
    summary="A word segmenter for Chinese, or another language written without spaces.",
    config=SegmenterConfig,
    tasks={"segment": SEGMENT},
    adapt=_adapt,
    unsupported_options=lambda manifest: [] if POS_TAGS in manifest.assets else ["pos"],
    headline="f1",
    has_int8=True,
    read_base=read_base,
    notices=find_notices,
)
