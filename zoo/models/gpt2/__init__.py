"""GPT-2 (Radford et al. 2019), from any checkpoint of that architecture."""

from zoo.export.gpt2_keras_nlp import KERAS_NLP
from zoo.export.gpt2_transformers import TRANSFORMERS
from zoo.family import Assets, Family
from zoo.models.gpt2.config import GPT2Config
from zoo.models.gpt2.tasks import EMBED, GENERATE, SCORE
from zoo.storage.pretrained.gpt2 import read_base
from zoo.storage.pretrained.gpt2_notices import find_notices
from zoo.tokenizers.bpe_vocabulary import BytePairVocabulary


def token_bytes_or_names(assets: Assets) -> list[bytes | str]:
    """Return each token's bytes, or a special token's name."""
    known = BytePairVocabulary(assets)
    pairs = enumerate(zip(known.token_bytes, known.tokens, strict=True))
    return [content or name or f"<|special_{index}|>" for index, (content, name) in pairs]


FAMILY = Family(
    name="gpt2",
    summary="A GPT-2 language model that continues, scores and embeds text.",
    config=GPT2Config,
    tasks={"generate": GENERATE, "score": SCORE, "embed": EMBED},
    headline="perplexity",
    has_int8=True,
    read_base=read_base,
    notices=find_notices,
    token_bytes=token_bytes_or_names,
    formats={"keras-nlp": KERAS_NLP, "transformers": TRANSFORMERS},
)
