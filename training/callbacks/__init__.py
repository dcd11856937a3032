"""Keras callbacks that control a run or show its progress."""
