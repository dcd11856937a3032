"""What coarse mode and search mode add to the network's words."""
