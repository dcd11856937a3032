"""The loop over epochs and steps, which drives Keras's callbacks.

Keras's own `fit` fails under the multi-worker strategy (keras-team/keras#20585), and cannot enter
an epoch in its middle.
"""

from collections.abc import Callable, Sequence
from typing import Any

import keras
import tensorflow as tf

from training.data.pipelines import Batches
from training.engine.objective import Batch, Objective
from training.engine.run import Run


def run_epochs(
    objective: Objective,
    run: Run,
    batches: Batches,
    validation: Batches,
    callbacks: Sequence[keras.callbacks.Callback],
) -> None:
    """Train until the run is finished, or a callback sets `stop_training`."""
    steps = run.steps_per_epoch
    callback_list = keras.callbacks.CallbackList(
        callbacks, add_history=True, model=objective, epochs=run.config.epochs, steps=steps
    )
    train_step = _make_distributed_step(objective, objective.train_step, batches.steps)
    test_step = _make_distributed_step(objective, objective.test_step, validation.steps)
    validation_pass = validation.in_order().enumerate()
    objective.stop_training = False
    callback_list.on_train_begin()
    while not (run.finished or objective.stop_training):
        epoch, steps_done = divmod(run.step, steps)
        if not steps_done:
            objective.reset_metrics()
        iterator = iter(batches.shuffled(run.step, steps - steps_done).enumerate(run.step))
        callback_list.on_epoch_begin(epoch)
        for step in range(steps_done, steps):
            callback_list.on_train_batch_begin(step)
            logs = train_step(iterator)
            run.step += 1
            callback_list.on_train_batch_end(step, logs)
            if objective.stop_training:
                break

        objective.reset_metrics()
        callback_list.on_test_begin()
        iterator = iter(validation_pass)
        for step in range(validation.steps):
            callback_list.on_test_batch_begin(step)
            validation_logs = test_step(iterator)
            callback_list.on_test_batch_end(step, validation_logs)
        callback_list.on_test_end(validation_logs)
        logs |= {f"val_{name}": value for name, value in validation_logs.items()}
        callback_list.on_epoch_end(epoch, logs)
    callback_list.on_train_end(logs)


def _make_distributed_step(
    objective: Objective, step: Callable[[Batch], None], steps_per_pass: int
) -> Callable[[Any], dict[str, float]]:
    """Make a function that runs `step` on an iterator's next batch, and returns the running means.

    Each replica takes a share of the batch's rows.
    """
    if objective.jit_compile:
        step = tf.function(step, jit_compile=True)

    @tf.function
    def run(iterator: Any) -> dict[str, tf.Tensor]:
        number, element = next(iterator)
        batch = Batch.of(element, starts_pass=number % steps_per_pass == 0)
        objective.distribute_strategy.run(lambda whole: step(whole.shard()), (batch,))
        return objective.get_metrics_result()

    return lambda iterator: {name: float(value) for name, value in sorted(run(iterator).items())}
