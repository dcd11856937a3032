"""Text Zoo: small text models that train, export and serve the same way."""

from zoo.errors import ZooError
from zoo.model import Model, build, load

__all__ = ["Model", "ZooError", "build", "load"]
