"""Fetching and reading other people's GPT-2 and BERT checkpoints."""
