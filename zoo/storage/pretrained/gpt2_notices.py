"""Other people's data in the assets of a model with a byte-level BPE vocabulary."""

from collections.abc import Iterator

from zoo.family import ModelSpec
from zoo.storage.notices import Notice
from zoo.storage.pretrained.gpt2 import VOCABULARY, read_vocabulary

GPT2 = Notice(
    "The vocabulary and its merges are those of OpenAI's GPT-2.\nhttps://github.com/openai/gpt-2",
    "gpt-2.txt",
)
# Checkpoints of many names reuse GPT-2's vocabulary, so it is recognised by a token peculiar to it.
_PECULIAR_TOKEN = "ĠSolidGoldMagikarp"


def find_notices(spec: ModelSpec) -> Iterator[Notice]:
    """Yield GPT-2's licence notice if the model uses GPT-2's vocabulary."""
    assets = spec.assets
    if VOCABULARY in assets and _PECULIAR_TOKEN in read_vocabulary(assets).tokens:
        yield GPT2
