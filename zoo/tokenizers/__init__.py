"""Tokenizers and look-up tables that run inside a TensorFlow graph."""
