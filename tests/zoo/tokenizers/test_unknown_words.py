"""WordPiece on words with characters that the vocabulary lacks, on both engines."""

import functools
import string

import pytest
import tokenizers
from hypothesis import given
from hypothesis import strategies as st

from tests.engines import on_both, texts_with
from tests.zoo.tokenizers.unknown import same_but_for_unknown
from zoo.runtime.backend import TEXT
from zoo.storage.assets import pack
from zoo.storage.pretrained.bert import WORDPIECES
from zoo.tokenizers.unknown_words import EMOJI_NAMES

CHARACTERS = string.ascii_lowercase + "1♥"
TOKENS = [
    *("[UNK]", "[CLS]", "[SEP]", *CHARACTERS, *(f"##{char}" for char in CHARACTERS)),
    *["bad", "film", "pouting", "face", "thumbs", "up", "sign", "palm"],
    *"★!-[\\]^",  # these have no "##" form
    "##ðir",  # the only token with "ð"
]


@functools.cache
def tokenizer_pair(lowercase):
    """Return our tokenizer and Hugging Face's, as functions from a text to its spaced tokens."""
    options = {"lowercase": lowercase, "strip_accents": None, "handle_chinese_chars": True}
    assets = {WORDPIECES: pack({"tokens": TOKENS, "normalizer": options})}
    ours = on_both(lambda backend: backend.tokenizer("wordpiece", assets).ids, TEXT)
    ids = {token: index for index, token in enumerate(TOKENS)}
    theirs = tokenizers.BertWordPieceTokenizer(ids, lowercase=lowercase)
    return (
        lambda text: " ".join(TOKENS[index] for index in ours(["😡a", text, ""])[1]),
        lambda text: " ".join(theirs.encode(text, add_special_tokens=False).tokens),
    )


each_case = pytest.mark.parametrize("lowercase", [True, False])
EXPECTED = {
    "bad😡": "bad pouting face",
    "😡bad": "pouting face bad",
    "bad😡film!": "bad pouting face film !",
    "bad 😡": "bad pouting face",
    "bad😡\ufe0f": "bad pouting face",
    "bad👍🏽": "bad thumbs up sign",
    "bad👨\u200d👩\u200d👧film": "bad [UNK] film",
    "bad🤦\u200d♂\ufe0f": "bad face palm",
    "bad🎬🍿😡🍿": "bad [UNK] pouting face",
    "bad🇫🇷": "bad [UNK]",
    "bad1\ufe0f\u20e3": "bad ##1 [UNK]",
    "bad" + "😡👍" * 200 + "film": "bad pouting face film",
    "bad\U0001fa77": "bad [UNK]",  # of Unicode 15, which Python 3.11 cannot name
    "bad€": "bad [UNK]",
    "badภาษาfilm": "bad [UNK] film",
    "ภาษา ภาษา 中文": "[UNK] [UNK] [UNK] [UNK]",
    "bad★★film": "bad ★ ★ film",
    "bad♥ ♥😡": "bad ##♥ ♥ pouting face",
    "baðir badð": "b ##a ##ðir bad [UNK]",
    "a" * 101 + "😡": "[UNK] pouting face",
}


@each_case
@pytest.mark.parametrize("text", EXPECTED, ids=range(len(EXPECTED)))
def test_a_missing_character_leaves_the_rest_of_its_word(text, lowercase):
    assert tokenizer_pair(lowercase)[0](text) == EXPECTED[text]


@each_case
@given(text=texts_with(*CHARACTERS, *"★ð😡🏽-]^", "ðir", "bad"))
def test_only_an_unknown_token_differs_from_hugging_faces(lowercase, text):
    ours, theirs = (tokenize(text) for tokenize in tokenizer_pair(lowercase))
    assert same_but_for_unknown(ours.split(), theirs.split(), "[UNK]")


# BERT's normaliser deletes U+FFFD, and the vocabulary has the other two.
SYMBOLS = st.characters(categories=["So"], exclude_characters="\ufffd♥★")


@each_case
@given(symbols=st.text(SYMBOLS, min_size=1))
def test_no_symbols_erase_the_words_beside_them(lowercase, symbols):
    tokens = tokenizer_pair(lowercase)[0](f"bad{symbols}film").split()
    assert (tokens[0], tokens[-1]) == ("bad", "film")


def test_every_name_is_of_plain_words():
    """The names are not normalised again, so they must have no capitals or punctuation."""
    assert set("".join(EMOJI_NAMES.values())) <= set(string.ascii_lowercase + string.digits + " ")
