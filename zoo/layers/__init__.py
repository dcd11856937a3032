"""Keras layers that several families use. Importing this registers every layer of the zoo."""

from zoo.family import FAMILIES, get_family

for _name in FAMILIES:
    get_family(_name).module("network")
