"""Learning a language model's vocabulary, of words or of SentencePiece pieces."""

import io
import logging
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import sentencepiece
import tensorflow as tf
from sentencepiece.sentencepiece_model_pb2 import ModelProto  # type: ignore[attr-defined]

from training.data.readers.passages import Passage, lines_of
from training.data.redaction import is_sensitive
from zoo.errors import ZooError
from zoo.family import Assets
from zoo.io.chunks import chunked
from zoo.models.lstm_lm import tokens as t
from zoo.models.lstm_lm.config import LanguageModelConfig
from zoo.runtime import tensorflow_ops
from zoo.runtime.tensorflow_engine import TensorFlowBackend
from zoo.storage.assets import pack

log = logging.getLogger(__name__)

ENCODE_CHARACTERS = 200_000
PIECE_WORDS = 3_000_000  # SentencePiece learns from an even sample of about this many


def learn_assets(passages: Sequence[Passage], config: LanguageModelConfig, redact: bool) -> Assets:
    """Learn the vocabulary. With `redact`, it holds no address, URL or long number."""
    assets = {}
    if config.uses_pieces:
        assets[t.PIECE_MODEL], vocabulary = _piece_vocabulary(passages, config, redact)
    else:
        vocabulary = _word_vocabulary(passages, config, redact)
    assets[t.VOCABULARY] = pack(vocabulary._asdict())
    log.info("The vocabulary has %s tokens.", f"{len(vocabulary.tokens):,}")
    return assets


def encode(passages: Sequence[Passage], assets: Assets) -> Iterator[np.ndarray]:
    """Yield the passages' token ids as flat arrays, one for each chunk of lines."""
    tokenizer = t.Tokenizer(assets, TensorFlowBackend())

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string)])
    def ids(lines: tf.Tensor) -> tf.Tensor:
        return tokenizer.lines(lines)[0].values

    for chunk in chunked(lines_of(passages), ENCODE_CHARACTERS):
        yield ids(tf.constant(chunk)).numpy()


def _word_vocabulary(
    passages: Sequence[Passage], config: LanguageModelConfig, redact: bool
) -> t.Vocabulary:
    """Keep the most frequent words. Punctuation is split off unless the corpus is tokenised."""
    counts: Counter[str] = Counter()
    for line in lines_of(passages):
        counts.update(line.split())
    attached = sum(n for word, n in counts.items() if len(word) > 1 and word[-1] in ".,")
    tokenised = counts["."] + counts[","] > attached
    # This comes before splitting, so that the parts of an address are not counted either.
    sensitive = sum(counts.pop(word) for word in list(counts) if redact and is_sensitive(word))
    if tokenised:
        log.info("The corpus is already tokenised, so its words are taken as they are.")
    else:
        split_words = t.split_words(
            tensorflow_ops, tf.constant(list(counts), tf.string), lambda w: w == t.UNKNOWN_TOKEN
        )
        raw, counts = counts, Counter()
        for words, count in zip(split_words.to_list(), raw.values(), strict=True):
            for word in words:
                counts[word.decode()] += count
    # Some words must be unknown in training, or the model would learn that none ever is.
    min_count = config.min_count or (1 if t.UNKNOWN_TOKEN in counts else 2)
    special = [t.END_TOKEN, t.UNKNOWN_TOKEN]
    words = [word for word, n in counts.most_common() if n >= min_count and word not in special]
    kept = words[: config.max_vocab_size - len(special)]
    unknown_share = 1 - sum(counts[word] for word in kept) / max(counts.total() + sensitive, 1)
    log.info(
        "%.1f%% of the training words are <unk>. With tokenizer=pieces, none is.",
        100 * unknown_share,
    )
    if not kept:
        raise ZooError(f"No word occurs {min_count} times. Add text, or set tokenizer=pieces.")
    return t.Vocabulary([*special, *kept], unknown=1, unwritable=[1])


def _piece_vocabulary(
    passages: Sequence[Passage], config: LanguageModelConfig, redact: bool
) -> tuple[bytes, t.Vocabulary]:
    """Train or read a SentencePiece model, and return its bytes with its vocabulary."""
    is_file = isinstance(config.tokenizer, Path)
    try:
        if is_file:
            model = Path(config.tokenizer).read_bytes()
        else:
            model = _train_pieces(passages, config, redact)
        pieces = sentencepiece.SentencePieceProcessor(model_proto=model)
        pieces.id_to_piece(0)
    except (OSError, RuntimeError, IndexError) as error:
        advice = (
            "Give words, pieces or a SentencePiece .model" if is_file else "Try more vocab_size"
        )
        raise ZooError(f"tokenizer={config.tokenizer} failed: {error}. {advice}.") from None
    if is_file and redact:
        model = _without_sources(model)
    names = [pieces.id_to_piece(i) for i in range(len(pieces))]
    unwritable = [i + 1 for i in range(len(pieces)) if pieces.is_control(i) or pieces.is_unknown(i)]
    # BPEmb, for one, saw only lower case and zeros. Its file does not say so, but its pieces do.
    used = {char for i, name in enumerate(names) if not pieces.is_byte(i) for char in name}
    return model, t.Vocabulary(
        [t.END_TOKEN, *names],
        unknown=pieces.unk_id() + 1,
        unwritable=unwritable,
        lower_case=not any(char.isupper() for char in used),
        zero_digits="0" in used and used.isdisjoint("123456789"),
    )


def _without_sources(model: bytes) -> bytes:
    """Remove the file paths that SentencePiece's trainer saves in a model."""
    parsed = ModelProto.FromString(model)
    parsed.trainer_spec.ClearField("input")
    parsed.trainer_spec.ClearField("model_prefix")
    parsed.normalizer_spec.ClearField("normalization_rule_tsv")
    return parsed.SerializeToString()


def _split_sensitive(line: str) -> str:
    """Put spaces inside sensitive words, so that their characters are learnt but never merged."""
    return re.sub(
        r"\S+", lambda word: " ".join(word[0]) if is_sensitive(word[0]) else word[0], line
    )


def _train_pieces(passages: Sequence[Passage], config: LanguageModelConfig, redact: bool) -> bytes:
    stride = 1 + sum(each.words for each in passages) // PIECE_WORDS
    lines = islice(filter(str.strip, lines_of(passages)), 0, None, stride)
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=map(_split_sensitive, lines) if redact else lines,
        model_writer=model,
        model_type="bpe",
        vocab_size=config.max_vocab_size - 1,  # the end token is added separately
        hard_vocab_limit=False,
        character_coverage=1.0,
        max_sentence_length=2**30,
        bos_id=-1,
        eos_id=-1,
        num_threads=1,
        minloglevel=2,
    )
    return model.getvalue()
