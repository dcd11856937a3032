"""Other people's data in the assets of a model on a BERT-like encoder."""

from collections.abc import Iterator

from zoo.family import ModelSpec
from zoo.storage.assets import unpack
from zoo.storage.notices import Notice
from zoo.storage.pretrained.bert import WORDPIECES

BERT = Notice(
    "The WordPiece vocabulary is that of BERT, converted to JSON.\n"
    "Copyright 2018 The Google AI Language Team Authors.\nhttps://github.com/google-research/bert",
    "apache-2.0.txt",
)
# Checkpoints of many names reuse BERT's vocabularies, so these are recognised by a reserved token.
_RESERVED_TOKEN = "[unused98]"


def find_notices(spec: ModelSpec) -> Iterator[Notice]:
    """Yield the licence notice of BERT's vocabulary, if the model uses one."""
    assets = spec.assets
    if WORDPIECES in assets and _RESERVED_TOKEN in unpack(assets, WORDPIECES)["tokens"]:
        yield BERT
