"""The training data of TurnGPT's recipes: corpora, pauses and generated exchanges."""
