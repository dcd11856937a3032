"""Trains tiny runs as one of a team: python -m tests.training.engine.worker OUT DEVICES JOB..."""

import os
import signal
import sys
from pathlib import Path

import keras
import tensorflow as tf

import training
from tests.bare import bare_runs
from tests.tiny import TINY
from training.callbacks import control

# Nothing is drawn at random for each row. SGD, unlike Adam, does not magnify a float's last digits.
SHARED = {
    "epochs": 2,
    "steps_per_epoch": 3,
    "optimizer": "sgd",
    "learning_rate": 0.1,
    "clip_norm": 0.5,
    "l2": 1e-3,
    "weight_decay": 0.01,
    "precision": "float32",
    "dropout": 0.0,
    "batch_size": 3,
}
OWN = {
    "segmenter": {"char_dropout": 0.0, "bigram_dropout": 0.0, "fold_traditional": False},
    "seq2seq": {"layers": 1},
    "lstm-lm": {"softmax_samples": 0},
    "gpt2": {"softmax_samples": 0, "accumulation_steps": 2},
    "turngpt": {"softmax_samples": 0},
    "vib": {"head": "deterministic", "batch_size": 2},  # so that some batches have a single row
}


class Killed(keras.callbacks.Callback):
    def on_train_batch_begin(self, batch, logs=None):
        if self.model.optimizer.iterations.numpy() == 4:
            os.kill(os.getpid(), signal.SIGKILL)


def train(family, out, **more):
    settings = {**TINY[family].settings, **SHARED, **OWN[family]}
    return training.fit(family, train=TINY[family].data, out=out, **settings, **more)


def train_without_export(family, out, **more):
    with bare_runs():
        train(family, out, **more)


if __name__ == "__main__":
    home, devices, *jobs = sys.argv[1:]
    (cpu,) = tf.config.list_physical_devices("CPU")
    parts = [tf.config.LogicalDeviceConfiguration()] * int(devices)
    tf.config.set_logical_device_configuration(cpu, parts)
    control.CHECKPOINT_SECONDS = 0
    for job in jobs:
        if job in TINY:
            train_without_export(job, Path(home, job))
        elif job == "resume":
            print(train("lstm-lm", Path(home, "broken"), resume=True))
        else:
            extra = [Killed()] if job == "die" else []
            train_without_export("lstm-lm", Path(home, "broken"), callbacks=extra)
