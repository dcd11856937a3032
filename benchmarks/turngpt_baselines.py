"""Two baselines for turn shifts, on TurnGPT's words and measure: word bigrams, and an LSTM.

python -m benchmarks.turngpt_baselines DATA, with DATA as for the recipe of turngpt-en.
"""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import keras
import numpy as np
import pandas as pd
import tensorflow as tf
from scipy.special import expit

from training.recipes.turngpt_data.corpora import TESTS, read
from training.tasks.turngpt.scoring import shift_metrics, turn_end_labels
from zoo.layers.lstm import LSTM
from zoo.models.turngpt.words import normalise
from zoo.runtime import tensorflow_ops

VOCABULARY, UNITS, STEPS, BATCH_SIZE, EPOCHS = 10_000, 128, 64, 32, 2


class Words(NamedTuple):
    """A corpus as one array of words, with a flag for each word that ends a turn."""

    words: np.ndarray
    ends: np.ndarray  # whether each is a turn's last

    @property
    def opens(self) -> np.ndarray:
        """Return, for each word, whether it is the first of its turn."""
        return np.roll(self.ends, 1)


Predict = Callable[[Words], np.ndarray]


def words_of(data: Path, corpus: str, split: str) -> Words:
    """Read a corpus's split as one sequence of words, normalised as TurnGPT does."""
    texts = normalise(
        tensorflow_ops, tf.constant(["\n".join(dialog) for dialog in read(data, corpus, split)])
    )
    turns = [line.split() for text in texts.numpy() for line in text.decode().split("\n")]
    words = np.array([word for turn in turns for word in turn], object)
    return Words(words, turn_end_labels([len(turn) for turn in turns]))


def bigrams(train: Words) -> Predict:
    """Fit a bigram baseline, and return a function that gives each word's shift probability.

    The share of shifts after a pair of words is smoothed towards the share after the second word.
    """

    def keys(text: Words) -> tuple[np.ndarray, np.ndarray]:
        return text.words, np.where(text.opens, "", np.roll(text.words, 1)) + " " + text.words

    tables = [pd.Series(train.ends).groupby(key).agg(["sum", "size"]) for key in keys(train)]

    def predict(text: Words) -> np.ndarray:
        estimate = np.full(len(text.words), train.ends.mean())
        for table, key in zip(tables, keys(text), strict=True):
            shifts, uses = table.reindex(key, fill_value=0).to_numpy().T
            estimate = (shifts + 5 * estimate) / (uses + 5)
        return estimate

    return predict


def lstm(train: Words) -> Predict:
    """Train an LSTM baseline, and return a function that gives each word's shift probability."""
    known = pd.Series(train.words).value_counts().index[:VOCABULARY]
    keras.utils.set_random_seed(0)
    word, opens = (keras.Input((None,), dtype="int32") for _ in range(2))
    x = keras.layers.Embedding(VOCABULARY + 1, 64)(word) + keras.layers.Embedding(2, 64)(opens)
    x = LSTM(UNITS, return_sequences=True)(x)
    model = keras.Model([word, opens], keras.layers.Dense(1)(x))

    def cut(values: np.ndarray, steps: int) -> np.ndarray:
        return np.pad(values.astype(np.int32), (0, -len(values) % steps)).reshape(-1, steps)

    def inputs(text: Words, steps: int) -> list[np.ndarray]:
        return [cut(known.get_indexer(text.words) + 1, steps), cut(text.opens, steps)]

    rate = keras.optimizers.schedules.CosineDecay(
        8e-3, EPOCHS * len(train.ends) // STEPS // BATCH_SIZE
    )
    model.compile(keras.optimizers.Adam(rate), keras.losses.BinaryCrossentropy(from_logits=True))
    labels = cut(train.ends, STEPS)[..., None]
    model.fit(inputs(train, STEPS), labels, batch_size=BATCH_SIZE, epochs=EPOCHS, verbose=0)
    return lambda text: expit(
        model.predict(inputs(text, 1024), verbose=0).ravel()[: len(text.ends)]
    )


def joined(texts: list[Words]) -> Words:
    """Concatenate several corpora into one."""
    return Words(*map(np.concatenate, zip(*texts, strict=True)))


def main(data: Path) -> None:
    """Print each baseline's balanced accuracy on each corpus, at its best validation threshold."""
    corpora = {
        name: [words_of(data, corpus, split) for split in ("train", "valid", "test")]
        for name, corpus in TESTS.items()
    }
    shared = lstm(joined([train for train, _, _ in corpora.values()]))
    for name, (train, valid, test) in corpora.items():
        for label, predict in (("word bigrams", bigrams(train)), ("LSTM", shared)):
            guesses = predict(valid)
            on_valid = {
                threshold: shift_metrics(guesses, valid.ends, threshold)["balanced_accuracy"] or 0
                for threshold in np.arange(0.02, 0.2, 0.01)
            }
            best = max(on_valid, key=on_valid.__getitem__)
            on_test = shift_metrics(predict(test), test.ends, best)["balanced_accuracy"]
            print(f"{name:<12} {label:<13} validation {on_valid[best]:.3f}  test {on_test:.3f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
