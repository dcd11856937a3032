import io
import math
import shutil

import numpy as np
import pytest
import sentencepiece
import tensorflow as tf
from hypothesis import example, given
from hypothesis import strategies as st

import training
import zoo
from tests.bare import bare_runs
from tests.engines import ENGINES, as_lists, on_both, text_backend, texts_with
from tests.test_contract import assert_same
from tests.tiny import TINY
from tests.training.test_runner import assert_same_run
from training.data.pipelines import BpttBatches
from training.data.readers.passages import lines_of, read_passages
from training.engine.objective import Batch
from training.tasks.lstm_lm import TASK
from training.tasks.lstm_lm.objective import NextToken
from zoo.models.lstm_lm import signatures
from zoo.models.lstm_lm import tokens as t
from zoo.models.lstm_lm.network import forward
from zoo.runtime.backend import TEXT
from zoo.runtime.sequences import prepend
from zoo.storage.assets import pack

DATA = TINY["lstm-lm"].data
QUICK = {"units": 8, "embedding_dim": 8, "epochs": 2, "min_epoch_steps": 1, "batch_size": 4}


@pytest.fixture(scope="module")
def model(trained):
    return trained("lstm-lm")


def plain_log_probs(model, tokens, cache_size=0, cache_weight=0.0, cache_sharpness=0.0):
    """One pass of the Keras network, and Grave et al.'s formula in loops."""
    known = t.read_vocabulary(model.spec.assets).tokens
    ids = np.array([known.index(token) for token in tokens])
    previous = np.int32([[0, *ids[:-1]]])
    layers = {layer.name: layer for layer in model.network.layers}
    hidden = forward(layers, model.spec.config, previous, None)[0][0].numpy().astype(float)
    chances = tf.nn.softmax(model.network(previous))[0].numpy()[range(len(ids)), ids].astype(float)
    for i in range(1, len(ids) if cache_size else 0):
        recent = slice(max(0, i - cache_size), i)
        weights = np.exp(cache_sharpness * hidden[recent] @ hidden[i])
        recalled = weights[ids[recent] == ids[i]].sum() / weights.sum()
        chances[i] = (1 - cache_weight) * chances[i] + cache_weight * recalled
    return np.log(chances)


@pytest.mark.parametrize(
    "cache", [{}, {"cache_size": 70, "cache_weight": 0.3, "cache_sharpness": 0.2}]
)
@pytest.mark.parametrize("runtime", ["float32", "savedmodel"])
def test_scores_over_several_chunks_equal_one_plain_pass(model, cache, runtime):
    text = DATA.read_text() * 2
    long, _ = model.score([text, "Rain will"], runtime=runtime, **cache)
    assert len(long["tokens"]) > signatures.POSITIONS_PER_CHUNK
    np.testing.assert_allclose(
        long["log_probs"], plain_log_probs(model, long["tokens"], **cache), atol=2e-3
    )
    assert long["perplexity"] == pytest.approx(math.exp(-np.mean(long["log_probs"])))


@pytest.mark.parametrize("cache_size", [0, 4, 100])
def test_generation_scores_what_score_does(model, cache_size):
    prompts = ["Rain will", "Fog will lift during the morning, and the"]
    options = {"max_new_tokens": 4, "num_beams": 2, "no_repeat_ngram_size": 0}
    results = model.generate(prompts, cache_size=cache_size, **options)
    for prompt, result in zip(prompts, results, strict=True):
        before, whole = model.score(
            [prompt, prompt + result["texts"][0] + "\n"], cache_size=cache_size
        )
        new = whole["log_probs"][len(before["tokens"]) :][:4]
        assert result["scores"][0] == pytest.approx(np.mean(new), abs=1e-3)


def test_corpus_perplexity_is_token_weighted_and_counts_unknown_words(model):
    values = training.evaluate(model, ["Rain will spread from the west", "zzz"]).values
    tokens = ["Rain", "will", "spread", "from", "the", "west", "<eos>", "<unk>", "<eos>"]
    expected = math.exp(-plain_log_probs(model, tokens).mean())
    assert values == {
        "perplexity": pytest.approx(expected, 1e-3),
        "unit": "word",
        "tokens": 9,
        "unknown": 1,
    }


def test_the_shipped_model_ranks_sentences_and_writes_readable_text():
    shipped = zoo.load("lstm-lm-wikitext")
    texts = ["He was born in London.", "London in born was He.", "Xq vbnz qqw zzkj plm."]
    good, *bad = (result["perplexity"] for result in shipped.score(texts))
    assert good < min(bad)
    (result,) = shipped.generate(
        ["The well-known album"], do_sample=True, num_return_sequences=20, seed=0
    )
    assert not any(mark in text for text in result["texts"] for mark in (" ,", " .", "@", "<unk>"))


TYPED = "Mr. Ames's \"well-known\" U.S. song (1,000 copies, 3.5%) didn't cost $5; "
TYPED += "O'Brien left at 10:30 in -5."
TOKENISED = (
    'Mr. Ames \'s " well @-@ known " U.S. song ( 1 @,@ 000 copies , 3 @.@ 5 % ) '
    "didn 't cost $ 5 ; O 'Brien left at 10 : 30 in -5 ."
)
TOKENS = TOKENISED.split()


KNOWN = t.Vocabulary(["<eos>", "<unk>", *sorted(set(TOKENS))], 1, [1])
WORDS = {t.VOCABULARY: pack(KNOWN._asdict())}


@pytest.mark.parametrize("engine", ENGINES)
def test_typed_text_becomes_wikitexts_tokens_and_comes_back(engine):
    tokenizer = t.Tokenizer(WORDS, backend := text_backend(engine))
    curly = TYPED.replace("'", "’").replace('"well-known"', "“well-known”")
    ids, tokens = tokenizer.texts(backend.ops.constant([TYPED, curly, TOKENISED], "string"))
    assert as_lists(tokens) == [TOKENS] * 3
    ids = ids.to_tensor()[:1]
    for cut, typed in ((1, "Mr."), (4, "Mr. Ames's \""), (7, "Mr. Ames's \"well-known")):
        rest = as_lists(tokenizer.detokenize(ids[:, :cut], ids[:, None, cut:]))[0][0]
        assert typed + rest == TYPED
    assert t.END not in tokenizer.texts(backend.ops.constant(["<eos>"], "string"))[0].values


@pytest.mark.parametrize("engine", ENGINES)
def test_single_quotation_marks_and_possessives_get_their_spaces_back(engine):
    typed = "It is known as 'red dogs', the players' 'best' ('old') name."
    tokenised = "It is known as ' red dogs ' , the players ' ' best ' ( ' old ' ) name ."
    words = tokenised.split()
    known = t.Vocabulary(["<eos>", "<unk>", *sorted(set(words))], 1, [1])
    backend = text_backend(engine)
    tokenizer = t.Tokenizer({t.VOCABULARY: pack(known._asdict())}, backend)
    ids = backend.ops.constant([[t.END, *map(known.tokens.index, words)]], "int32")
    for cut in (2, 6, 9, 14):
        start = as_lists(tokenizer.detokenize(ids[:, :1], ids[:, None, 1:cut]))[0][0]
        rest = as_lists(tokenizer.detokenize(ids[:, :cut], ids[:, None, cut:]))[0][0]
        assert start + rest == f" {typed}"


def piece_assets():
    """The assets of a lower-cased SentencePiece model that spells unknown characters in bytes."""
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        input=DATA, model_writer=model, vocab_size=350, byte_fallback=True, minloglevel=2
    )
    pieces = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    tokens = ["<eos>", *map(pieces.id_to_piece, range(len(pieces)))]
    known = t.Vocabulary(tokens, 1, [1, 2, 3], lower_case=True, zero_digits=True)
    return {t.VOCABULARY: pack(known._asdict()), t.PIECE_MODEL: model.getvalue()}


@pytest.fixture(scope="module", params=["words", "pieces"])
def tokenize_and_detokenize(request):
    assets = WORDS if request.param == "words" else piece_assets()

    def build(backend):
        tokenizer = t.Tokenizer(assets, backend)

        def run(texts):
            ids, tokens = tokenizer.texts(texts)
            # Backwards, the bytes of a character are broken UTF-8.
            padded = prepend(backend.ops, ids, t.END).to_tensor(t.END)
            return ids, tokens, tokenizer.detokenize(padded[:, :2], padded[:, None, ::-1])

        return run

    return on_both(build, TEXT)


@given(texts=st.lists(texts_with(*TOKENS, *" -.,'’“\"1a\n", "<unk>", "<eos>", "..."), max_size=4))
@example(texts=["", "\n", "A\0B", "ΟΔΟΣ İ", "1,2.3-a-b"])
def test_the_engines_agree_on_tokens_and_their_text(tokenize_and_detokenize, texts):
    ids, tokens, _ = tokenize_and_detokenize(texts)
    assert [row.count(t.END) for row in ids] == [text.count("\n") for text in texts]
    assert list(map(len, tokens)) == list(map(len, ids))


def test_the_streams_cover_the_text_once_and_each_row_goes_on():
    batches = BpttBatches(np.arange(23), length=2, batch_size=3, seed=0)
    for dataset in (batches.in_order(), batches.shuffled(0, 4), batches.shuffled(4, 4)):
        previous, target, weights = map(np.hstack, zip(*dataset.as_numpy_iterator(), strict=True))
        assert sorted(target[weights > 0]) == list(range(23))
        assert ((target - previous) % 23 == 1).all()
        assert (previous[:, 1:] == target[:, :-1]).all()
    ((_, _, weights),) = BpttBatches(np.arange(9), length=10, batch_size=3, seed=0).in_order()
    assert list(np.sum(weights, 1)) == [9, 0, 0]


def test_the_state_is_carried_from_batch_to_batch(model):
    config = model.spec.config.model_copy(update={"softmax_samples": 0, "batch_size": 1})
    passages = read_passages(DATA, "utf-8")[:2]
    ids = TASK().batches(passages, model.spec, True).ids
    known = t.read_vocabulary(model.spec.assets).tokens
    expected = -plain_log_probs(model, [known[i] for i in ids]).sum()
    objective = NextToken(model.network, config, BpttBatches(ids, 3, 1, 0))
    for is_training in (True, False, True):
        elements = enumerate(BpttBatches(ids, 3, 1, 0).in_order())
        batches = (Batch.of(element, starts_pass=step == 0) for step, element in elements)
        losses = [objective.compute_losses(batch, is_training)["tokens"] for batch in batches]
        assert sum(float(loss.mean * loss.items) for loss in losses) == pytest.approx(
            expected, rel=1e-3
        )


def test_a_run_with_its_own_pieces_resumes_with_its_carried_state(tmp_path):
    settings = {**QUICK, "tokenizer": "pieces", "vocab_size": 120, "softmax_samples": 50}
    model = training.fit("lstm-lm", train=DATA, out=tmp_path / "whole", **settings)
    with bare_runs():
        training.fit("lstm-lm", train=DATA, out=tmp_path / "broken", max_minutes=0, **settings)
        training.fit("lstm-lm", train=DATA, out=tmp_path / "broken", resume=True, **settings)
    assert_same_run(tmp_path / "whole", tmp_path / "broken")
    assert model.folder.manifest.needs_tensorflow_text
    assert model.folder.manifest.metrics[0].values["unit"] == "piece"
    for task, options in (("score", {}), ("generate", {"do_sample": True, "seed": 0})):
        results = model.predict(texts := TINY["lstm-lm"].inputs, task, **options)
        assert_same(results, model.predict(texts, task, runtime="savedmodel", **options))


def test_a_given_piece_model_is_used_with_its_frozen_binary_vectors(tmp_path):
    lines = DATA.read_text().lower().translate(str.maketrans("128", "000")).splitlines()
    prefix = tmp_path / "given"
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(lines),
        model_prefix=prefix,
        vocab_size=90,
        model_type="bpe",
        minloglevel=2,
    )
    vector = np.float32([1, -1]).tobytes()
    (tmp_path / "v.bin").write_bytes(b"2 2\n" + "▁the ".encode() + vector + b"\nzzz " + vector)
    with bare_runs():
        training.fit(
            "lstm-lm",
            train=DATA,
            out=tmp_path / "out",
            tokenizer=tmp_path / "given.model",
            vectors=tmp_path / "v.bin",
            freeze_vectors=True,
            **{**QUICK, "embedding_dim": 2},
        )
    model = zoo.load(tmp_path / "out")
    pieces = sentencepiece.SentencePieceProcessor(f"{prefix}.model")
    assert model.score(["The Rain, 75"])[0]["tokens"] == pieces.encode("the rain, 00", out_type=str)
    assert list(model.folder.weights()["embedding/embeddings"][pieces["▁the"] + 1]) == [0.25, -0.25]
    assert "▁" not in model.generate(["the"], do_sample=True, seed=0)[0]["texts"][0]


def test_passages_stay_on_disk_and_notice_a_change(tmp_path):
    path = shutil.copy(DATA, tmp_path / "text.txt")
    passages = read_passages(path, "utf-8")
    assert list(lines_of(passages[1::2] + passages)) == [
        *DATA.read_text().splitlines()[1::2],
        *DATA.read_text().splitlines(),
    ]
    path.write_text("other")
    with pytest.raises(zoo.ZooError, match="has changed"):
        list(lines_of(passages))


def test_a_table_gives_its_column_and_a_huge_line_all_its_words(tmp_path):
    (tmp_path / "t.csv").write_text('label,Text\npos,"Good, good."\n')
    assert list(lines_of(read_passages(tmp_path / "t.csv", "utf-8"))) == ["Good, good."]
    (tmp_path / "t.txt").write_text("one three " * 9000)
    passages = read_passages(tmp_path / "t.txt", "utf-8")
    assert len(passages) == 5
    assert " ".join(lines_of(passages)).split() == ["one", "three"] * 9000
