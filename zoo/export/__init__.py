"""Writing a model as a SavedModel that takes strings, in float32 or int8."""
