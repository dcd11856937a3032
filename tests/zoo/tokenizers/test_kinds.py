"""Both versions of each kind of tokenizer, on random texts."""

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from tests.engines import ENGINES, on_both, on_lists, text_backend, texts_with
from tests.tiny import BERT, CHECKPOINT
from tests.zoo.tokenizers.test_added_tokens import unigram
from tests.zoo.tokenizers.variants import checkpoint
from zoo.models.vib.encoders import open_base
from zoo.runtime.backend import TEXT
from zoo.storage.folder import open_folder
from zoo.storage.pretrained.bert import SENTENCEPIECE
from zoo.tokenizers import KINDS

WORDS = ["the", "my", "é", "e\u0301", "\0", "中"]
TEXTS = texts_with(*WORDS, " parcel", "<s>", "<unk>", "[UNK]", "##s") | st.text()


@pytest.fixture(scope="module")
def arguments(tmp_path_factory):
    unigram(base := checkpoint(tmp_path_factory.mktemp("kinds"), "tiny-roberta"))
    assets = open_base(str(base))[0]
    return {
        "bpe": open_folder(CHECKPOINT).spec.assets,
        "wordpiece": open_base(str(BERT))[0],
        "sentencepiece": assets[SENTENCEPIECE],
        "xlm-roberta": assets,
        "words": WORDS,
    }


@pytest.fixture(scope="module", params=KINDS)
def ids(request, arguments):
    kind = request.param
    return on_both(lambda backend: backend.tokenizer(kind, arguments[kind]).ids, TEXT)


@given(texts=st.lists(TEXTS, max_size=6))
@example(texts=[*WORDS, "", " ", "a" * 300])
def test_the_engines_give_the_same_ids_alone_and_in_a_batch(ids, texts):
    assert ids(texts)[-1:] == ids(texts[-1:])


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("kind", ["bpe", "wordpiece", "xlm-roberta"])
def test_unknown_ids_are_those_of_an_unreadable_text(arguments, kind, engine):
    backend = text_backend(engine)
    tokenizer = backend.tokenizer(kind, arguments[kind])
    unreadable, word, joined = on_lists(backend, tokenizer.ids, TEXT)(["ภาษา €", "my", "my😡"])
    assert set(tokenizer.unknown_ids) == (set() if kind == "bpe" else set(unreadable))
    assert joined[: len(word)] == word and set(word) - set(tokenizer.unknown_ids)
