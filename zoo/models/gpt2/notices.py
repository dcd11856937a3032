"""Other people's data in the assets of a model with a byte-level BPE vocabulary."""

from collections.abc import Iterator

from zoo.family import Blueprint
from zoo.models.gpt2.checkpoint import VOCABULARY, read_vocabulary
from zoo.notices import Notice

GPT2 = Notice(
    "The vocabulary and its merges are those of OpenAI's GPT-2.\nhttps://github.com/openai/gpt-2",
    "gpt-2.txt",
)
# Checkpoints of many names reuse GPT-2's vocabulary, so it is recognised by a token peculiar to it.
_PECULIAR_TOKEN = "ĠSolidGoldMagikarp"


def find_notices(blueprint: Blueprint) -> Iterator[Notice]:
    assets = blueprint.assets
    if VOCABULARY in assets and _PECULIAR_TOKEN in read_vocabulary(assets).tokens:
        yield GPT2
