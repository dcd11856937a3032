"""A classifier with a variational information bottleneck (Mahabadi et al. 2021)."""

from zoo.family import Family
from zoo.models.vib.config import VibConfig
from zoo.models.vib.encoders import read_base
from zoo.models.vib.tasks import CLASSIFY, EMBED, adapt
from zoo.storage.pretrained import bert_notices, gpt2_notices

FAMILY = Family(
    name="vib",
    summary="A classifier or regressor of texts or pairs of texts, learnt from few labels.",
    config=VibConfig,
    tasks={"classify": CLASSIFY, "embed": EMBED},
    adapt=adapt,
    unsupported_options=lambda manifest: ["abstain"] if manifest.config.get("regression") else [],
    headline="accuracy",
    needs_tensorflow_text=lambda config: True,
    has_int8=True,
    read_base=read_base,
    notices=lambda spec: [*gpt2_notices.find_notices(spec), *bert_notices.find_notices(spec)],
)
