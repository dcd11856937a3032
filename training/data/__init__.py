"""From a user's files to batches: readers, splits, the data report and tf.data pipelines."""
