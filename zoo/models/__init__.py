"""One folder for each family: its settings, network, signatures and tasks."""
