"""Tokenizers, each in two versions: one in graph operations, and one that calls a library.

Those that an encoder can have ("bpe", "wordpiece" and "xlm-roberta") list in `unknown_ids` the ids
that carry no text.
"""

import pkgutil
from typing import Any

# For each kind, the module and class of the graph's version, and those of the library's.
KINDS = {
    "bpe": ("bpe:BytePairTokenizer", "library:BytePairTokenizer"),
    "wordpiece": ("wordpiece:WordPiece", "library:WordPiece"),
    "sentencepiece": ("sentencepiece:SentencePiece", "library:SentencePiece"),
    "xlm-roberta": ("sentencepiece:XLMRoberta", "library:XLMRoberta"),
    "words": ("word_table:WordTable", "library:WordTable"),
}


def tokenizer_class(kind: str, *, in_graph: bool) -> Any:
    """Import one version of a kind of tokenizer. Both versions have the same methods."""
    return pkgutil.resolve_name(f"zoo.tokenizers.{KINDS[kind][not in_graph]}")
