"""Both engines' tokenizers against Hugging Face's, on GPT-2's real vocabulary."""

import json

import pytest
import tokenizers
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.engines import on_both
from tests.tiny import DATA
from zoo.runtime.backend import IDS, TEXT
from zoo.storage.folder import open_folder
from zoo.storage.pretrained.gpt2 import read_vocabulary
from zoo.tokenizers.bpe_vocabulary import BYTES

ASSETS = open_folder("turngpt-en").spec.assets
CASES = json.loads((DATA / "distilgpt2_cases.json").read_bytes())["token_ids"]
TRICKY = [*" \n\t\r\xa0\x85\x1c\u2028\ufeff\0'sStmdrevl1६.!aé你😀", "'ll", "'re", "  ", "aaa", "--"]
TEXTS = st.text() | st.lists(st.sampled_from(TRICKY) | st.characters(codec="utf-8")).map("".join)


@pytest.fixture(scope="module")
def tokenize():
    return on_both(lambda backend: backend.tokenizer("bpe", ASSETS).tokenize, TEXT)


@pytest.fixture(scope="module")
def detokenize():
    return on_both(lambda backend: backend.tokenizer("bpe", ASSETS).detokenize, IDS)


@pytest.fixture(scope="module")
def reference():
    tokens, merges, _ = read_vocabulary(ASSETS)
    pairs = [(tokens[a], tokens[b]) for a, b in zip(merges[::2], merges[1::2], strict=True)]
    theirs = tokenizers.Tokenizer(
        tokenizers.models.BPE({token: i for i, token in enumerate(tokens)}, pairs)
    )
    theirs.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    theirs.decoder = tokenizers.decoders.ByteLevel()
    return theirs


def test_the_recorded_ids(tokenize):
    assert tokenize([case["text"] for case in CASES])[0] == [case["ids"] for case in CASES]


@settings(max_examples=300)
@given(texts=st.lists(TEXTS, max_size=6))
@example(texts=["", "a'", "s", " ", "x", "<|endoftext|>", "=" * 301, "\uffff\ufffe\U0010ffff"])
def test_any_texts_get_the_reference_ids_and_tokens_that_spell_them(tokenize, reference, texts):
    ids, tokens = tokenize(texts)
    assert ids == [reference.encode(text).ids for text in texts]
    assert list(map("".join, tokens)) == texts


@given(ids=st.lists(st.integers(0, 400) | st.integers(0, 50_255), max_size=12))
def test_any_ids_spell_valid_text(detokenize, reference, ids):
    assert detokenize([[*ids, -1]]) == [reference.decode(ids)]


# Surrogates, overlong forms, code points that are too large, non-characters and cut characters.
@given(content=st.lists(st.sampled_from(bytes.fromhex("00418090a0bbbebfc0c2e0edeff0f4f5ff"))))
def test_broken_utf8_is_replaced_as_python_does(detokenize, reference, content):
    ids = {byte: reference.token_to_id(char) for char, byte in BYTES.items()}
    assert detokenize([[ids[byte] for byte in content]]) == [
        bytes(content).decode(errors="replace")
    ]
