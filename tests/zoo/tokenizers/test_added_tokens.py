"""Added tokens with every flag, against the `tokenizers` library on random texts."""

import functools
import io
import itertools

import pytest
import sentencepiece
import tokenizers
from hypothesis import example, given
from hypothesis import strategies as st
from sentencepiece import sentencepiece_model_pb2
from tokenizers import normalizers, pre_tokenizers

from tests.engines import ENGINES, on_both, text_backend, texts_with
from tests.tiny import EXAMPLES
from tests.zoo.tokenizers.unknown import same_but_for_unknown
from tests.zoo.tokenizers.variants import checkpoint, edit, library_tokenizer
from zoo import ZooError
from zoo.models.vib.encoders import open_base
from zoo.models.vib.preprocessor import Preprocessor
from zoo.runtime.backend import IDS, TEXT

FLAGS = ("single_word", "lstrip", "rstrip", "normalized")
CONTENTS = [
    "zq",
    "zqx",
    "qx",
    "Éz",
    "<z>",
    "z q",
    "中文",
    "q.",
    "ZZ",
    "[z]",
    "\\z",
    "z|q",
    "qq",
    "xz",
    "z_",
    "😀",
]
ADDED = [
    *(
        tokenizers.AddedToken(content, **dict(zip(FLAGS, flags, strict=True)))
        for content, flags in zip(CONTENTS, itertools.product([False, True], repeat=4), strict=True)
    ),
    tokenizers.AddedToken("<zq>", special=True, normalized=False),
]
PARTS = [*CONTENTS, "<zq>", "éZ", "ｚｑ", "the", *"zqx_1é.|İ\n\xa0\u3000", *" " * 6]
TEXTS = st.lists(st.lists(st.sampled_from(PARTS), max_size=10).map("".join), max_size=12)


def unigram(base):
    """Give `base` a SentencePiece model, and return it as transformers converts XLM-RoBERTa's."""
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        input=EXAMPLES / "vib.csv", model_writer=model, vocab_size=100, minloglevel=2
    )
    (base / "sentencepiece.bpe.model").write_bytes(model.getvalue())
    proto = sentencepiece_model_pb2.ModelProto.FromString(model.getvalue())
    pieces = [(token, 0.0) for token in ("<s>", "<pad>", "</s>", "<unk>")]
    pieces += [(piece.piece, piece.score) for piece in proto.pieces[3:]]
    found = tokenizers.Tokenizer(tokenizers.models.Unigram(pieces, unk_id=3))
    found.normalizer = normalizers.Sequence(
        [
            normalizers.Precompiled(proto.normalizer_spec.precompiled_charsmap),
            normalizers.Replace(tokenizers.Regex(" {2,}"), " "),
        ]
    )
    found.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace()]
    )
    return found


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    @functools.cache
    def build(kind):
        name = {"wordpiece": "tiny-bert"}.get(kind, "tiny-roberta")
        base = checkpoint(tmp_path_factory.mktemp("added"), name, config={"vocab_size": 1000})
        options = {"add_prefix_space": True} if kind == "bpe with a prefix space" else {}
        edit(base / "tokenizer_config.json", options)
        theirs = unigram(base) if kind == "sentencepiece" else library_tokenizer(name, **options)
        theirs.add_tokens(ADDED)
        theirs.encode_special_tokens = True
        theirs.save(str(base / "tokenizer.json"))
        assets = open_base(str(base))[0]

        def tokenize(backend):
            ours = Preprocessor(assets, 64, backend).tokenizer
            if kind.startswith("bpe"):
                return lambda texts: [ours.ids(texts), *ours.tokenize(texts)]
            return lambda texts: [ours.ids(texts)]

        return on_both(tokenize, TEXT), theirs, assets

    return build


each_kind = pytest.mark.parametrize(
    "kind", ["bpe", "bpe with a prefix space", "wordpiece", "sentencepiece"]
)


@each_kind
@given(texts=TEXTS)
@example(texts=[*CONTENTS, "", " ", " ".join(CONTENTS), "".join(CONTENTS), "<zq>zq"])
def test_any_texts_get_the_reference_ids(both, kind, texts):
    ours, theirs, _ = both(kind)
    ids, *tokenized = ours(texts)
    for row, text in zip(ids, texts, strict=True):
        expected = theirs.encode(text, add_special_tokens=False).ids
        assert same_but_for_unknown(row, expected, theirs.token_to_id("[UNK]"))
    if tokenized:
        assert tokenized[0] == ids and list(map("".join, tokenized[1])) == texts


@each_kind
@given(texts=st.lists(texts_with(*PARTS), max_size=6))
def test_the_engines_agree_on_added_tokens_among_any_characters(both, kind, texts):
    assert len(both(kind)[0](texts)[0]) == len(texts)


@pytest.mark.parametrize("engine", ENGINES)
def test_sentencepiece_refuses_a_normalized_token_that_ends_in_a_space(tmp_path, engine):
    unigram(base := checkpoint(tmp_path, "tiny-roberta", added_tokens={"zq ": 200}))
    with pytest.raises(ZooError, match="added_tokens='zq '"):
        Preprocessor(open_base(str(base))[0], 64, text_backend(engine))


def test_an_added_token_is_decoded_unless_it_is_special(both):
    _, theirs, assets = both("bpe")
    ids = [theirs.token_to_id(token.content) for token in ADDED]
    detokenize = on_both(lambda backend: backend.tokenizer("bpe", assets).detokenize, IDS)
    assert detokenize([[*ids, -1]]) == ["".join(CONTENTS)]
