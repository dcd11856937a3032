"""The training loop with its losses, optimisers, schedules, checkpoints and devices."""
