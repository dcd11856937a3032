"""Text Zoo: small text models that train, export and serve the same way."""

import os

from zoo.errors import ZooError
from zoo.model import Model, build, load

# TensorFlow reads this when it is first imported, which nothing above does.
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

__all__ = ["Model", "ZooError", "build", "load"]
