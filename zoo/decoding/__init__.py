"""Greedy decoding, beam search, sampling and scoring, shared by every language model."""
