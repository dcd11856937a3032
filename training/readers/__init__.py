"""Users' data, as examples."""
