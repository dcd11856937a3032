"""Training without what takes most of a tiny run's time, for tests of the rest."""

from contextlib import contextmanager
from unittest import mock

import keras

from training import runner
from training.callbacks import monitors


@contextmanager
def bare_runs():
    """No export, pictures or samples."""
    with (
        mock.patch.object(runner, "finish"),
        mock.patch.object(runner, "draw_network", return_value=b""),
        mock.patch.object(monitors, "draw_curves", return_value=b""),
        mock.patch.object(monitors, "TensorBoard", return_value=keras.callbacks.Callback()),
    ):
        yield
