"""Finding the layers that are nested inside a network's own."""

from collections.abc import Iterator

import keras


def sublayers(layer: keras.Layer) -> Iterator[keras.Layer]:
    """Yield every layer inside `layer`, at any depth. A shared layer may come more than once."""
    public = [value for name, value in vars(layer).items() if not name.startswith("_")]
    for value in layer.layers if isinstance(layer, keras.Model) else public:
        for child in value if isinstance(value, list) else [value]:
            if isinstance(child, keras.Layer):
                yield child
                yield from sublayers(child)
