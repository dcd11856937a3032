"""Running an exported model: the choice of runtime, batching and cancellation."""
