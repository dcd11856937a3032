"""The tiny checkpoints with other tokenizer settings, in the forms that transformers saves."""

import json
import shutil

import numpy as np
import safetensors.numpy
import tokenizers
from tokenizers import processors

from tests.tiny import DATA

SPARE_ROWS = 8


def size_of(name):
    return json.loads((DATA / name / "config.json").read_bytes())["vocab_size"]


def edit(path, changes):
    found = json.loads(path.read_bytes()) if path.exists() else {}
    path.write_text(json.dumps(found | changes))


def checkpoint(folder, name, **files):
    """A copy of `name` with rows for added tokens. `files` has entries for its JSON files."""
    base, size = shutil.copytree(DATA / name, folder / "base"), size_of(name)
    weights = safetensors.numpy.load_file(base / "model.safetensors")
    for key, table in weights.items():
        if key.endswith(("wte.weight", "word_embeddings.weight")):
            weights[key] = np.concatenate([table, -table[:SPARE_ROWS]])
    safetensors.numpy.save_file(weights, base / "model.safetensors", {"format": "pt"})
    edit(base / "config.json", {"vocab_size": size + SPARE_ROWS})
    for stem, changes in files.items():
        edit(base / f"{stem}.json", changes)
    return base


def library_tokenizer(name, **options):
    """The `tokenizers` library's tokenizer for a tiny checkpoint."""
    if name == "tiny-bert":
        found = tokenizers.BertWordPieceTokenizer(str(DATA / name / "vocab.txt"), **options)
    else:
        files = (str(DATA / name / file) for file in ("vocab.json", "merges.txt"))
        found = tokenizers.ByteLevelBPETokenizer(*files, **options)
    return tokenizers.Tokenizer.from_str(found.to_str())


def whole(name, added=(), post_processor=None, **options):
    """The content of a tokenizer.json."""
    found = library_tokenizer(name, **options)
    found.add_tokens(list(added))
    if post_processor:
        found.post_processor = post_processor
    return json.loads(found.to_str())


ADDED = [
    tokenizers.AddedToken("<tag>", normalized=False),
    tokenizers.AddedToken("Zoë", single_word=True),
    tokenizers.AddedToken("<l>", lstrip=True),
    tokenizers.AddedToken("<r>", rstrip=True),
    tokenizers.AddedToken("new york"),
    tokenizers.AddedToken("<s2>", special=True),
    tokenizers.AddedToken("</s2>", special=True),
]


def decoder(first):
    """ADDED as tokenizer_config.json lists it."""
    return {"added_tokens_decoder": {first + i: t.__getstate__() for i, t in enumerate(ADDED)}}


GPT2, BERT, ROBERTA = map(size_of, ("tiny-gpt2", "tiny-bert", "tiny-roberta"))
OWN_ENDS = {"bos_token": "<s2>", "eos_token": "</s2>"}
OWN_FRAME = {"cls_token": "<s2>", "sep_token": "</s2>"}
GENERIC = {"tokenizer_class": "PreTrainedTokenizerFast"}
START = processors.TemplateProcessing("<s2> $A", special_tokens=[("<s2>", GPT2 + 5)])
VARIANTS = {
    "gpt2 with everything": (
        "tiny-gpt2",
        {
            "tokenizer": whole("tiny-gpt2", ADDED, START, add_prefix_space=True),
            "tokenizer_config": {**OWN_ENDS, "add_prefix_space": True},
            "generation_config": {
                "bos_token_id": GPT2 + 5,
                "eos_token_id": [GPT2 + 6, 22],
                "no_repeat_ngram_size": 1,
            },
        },
    ),
    "gpt2 with added_tokens.json": (
        "tiny-gpt2",
        {
            "added_tokens": {"<tag>": GPT2, "<s2>": GPT2 + 1, "</s2>": GPT2 + 2},
            "special_tokens_map": OWN_ENDS,
            "tokenizer_config": {"add_bos_token": True},
        },
    ),
    "gpt2 with added_tokens_decoder": ("tiny-gpt2", {"tokenizer_config": decoder(GPT2)}),
    "gpt2 whose tokenizer.json overrides add_bos_token": (
        "tiny-gpt2",
        {"tokenizer": whole("tiny-gpt2"), "tokenizer_config": {"add_bos_token": True}},
    ),
    "bert": (
        "tiny-bert",
        {"tokenizer_config": {**decoder(BERT), **OWN_FRAME, "unk_token": "[MASK]"}},
    ),
    "bert of a generic class": (
        "tiny-bert",
        {
            "tokenizer": whole("tiny-bert", ADDED, lowercase=False, handle_chinese_chars=False),
            "tokenizer_config": {**GENERIC, "do_lower_case": True},
        },
    ),
    "roberta": (
        "tiny-roberta",
        {"tokenizer_config": {**decoder(ROBERTA), **OWN_FRAME, "add_prefix_space": True}},
    ),
}
