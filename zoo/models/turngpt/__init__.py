"""TurnGPT (Ekstedt and Skantze 2020): GPT-2 that predicts where a speaker's turn ends."""

from zoo.family import Family
from zoo.models.turngpt.config import TurnConfig
from zoo.models.turngpt.tasks import PROJECT, TURNS
from zoo.storage.pretrained.gpt2 import read_base
from zoo.storage.pretrained.gpt2_notices import find_notices

FAMILY = Family(
    name="turngpt",
    summary="A model of dialog that tells, after each word, whether the speaker has finished.",
    config=TurnConfig,
    tasks={"turns": TURNS, "project": PROJECT},
    headline="balanced_accuracy",
    needs_tensorflow_text=lambda config: True,
    has_int8=True,
    read_base=read_base,
    notices=find_notices,
)
