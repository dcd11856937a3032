"""An LSTM language model with tied embeddings, and the neural cache of Grave et al. (2017)."""

from zoo.family import Family
from zoo.models.lstm_lm.config import LanguageModelConfig
from zoo.models.lstm_lm.tasks import GENERATE, SCORE

FAMILY = Family(
    name="lstm-lm",
    summary="An LSTM language model that continues and scores text.",
    config=LanguageModelConfig,
    tasks={"generate": GENERATE, "score": SCORE},
    headline="perplexity",
    needs_tensorflow_text=lambda config: config.uses_pieces,
)
