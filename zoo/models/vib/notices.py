"""Other people's data in a classifier's assets."""

from collections.abc import Iterator

from zoo.assets import unpack
from zoo.family import Blueprint
from zoo.models.gpt2 import notices as gpt2
from zoo.models.vib.checkpoint import WORDPIECES
from zoo.notices import Notice

BERT = Notice(
    "The WordPiece vocabulary is that of BERT, converted to JSON.\n"
    "Copyright 2018 The Google AI Language Team Authors.\nhttps://github.com/google-research/bert",
    "apache-2.0.txt",
)
# Checkpoints of many names reuse BERT's vocabularies, so these are recognised by a reserved token.
_RESERVED_TOKEN = "[unused98]"


def find_notices(blueprint: Blueprint) -> Iterator[Notice]:
    yield from gpt2.find_notices(blueprint)
    assets = blueprint.assets
    if WORDPIECES in assets and _RESERVED_TOKEN in unpack(assets, WORDPIECES)["tokens"]:
        yield BERT
