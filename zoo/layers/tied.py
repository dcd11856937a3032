"""The base of layers that share another layer's embedding table."""

from typing import Any, Self

import keras


class TiedToEmbedding(keras.layers.Layer):
    """A layer that uses the embedding layer `tied`. A .keras file keeps the two shared."""

    def __init__(self, embedding: Any, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.tied = embedding

    def get_config(self) -> dict[str, Any]:
        embedding = keras.saving.serialize_keras_object(self.tied)
        # Keras marks a shared object at its second use, by when it has copied a nested first use.
        embedding["shared_object_id"] = id(self.tied)
        return {**super().get_config(), "embedding": embedding}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        embedding = keras.saving.deserialize_keras_object(config["embedding"])
        return cls(**{**config, "embedding": embedding})
