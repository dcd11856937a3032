"""Greedy decoding, beam search and sampling, written once over a family's step function.

`options` and `task` say what users can ask for, and import no TensorFlow. `logits`, `search` and
`stops` are the algorithm, and `graph` makes signatures of it for a `Generator`.
"""
