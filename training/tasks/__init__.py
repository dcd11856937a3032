"""One `TrainingTask` for each family, which says how that family learns."""
