"""Keras layers and transformer code that several families can use."""
