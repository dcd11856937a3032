"""Text Zoo: small text models that train, export and serve the same way."""

import os

from zoo.errors import ZooError
from zoo.model import Model, build, load

# TensorFlow reads these when it is first imported, which nothing above does.
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
# By itself it uses oneDNN's kernels on some makes of CPU only.
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")

__all__ = ["Model", "ZooError", "build", "load"]
