"""Model folders: their manifest, card, weights and vocabularies, and the bases they build on."""
