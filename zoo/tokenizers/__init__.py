"""What the tokenizers of pretrained checkpoints share."""
