"""The epochs and their steps, with Keras's callbacks.

Keras's own `fit` fails under the multi-worker strategy (keras-team/keras#20585), and cannot enter
an epoch in its middle.
"""

from collections.abc import Callable, Sequence
from typing import Any

import keras
import tensorflow as tf

from training.data import pipelines
from training.data.pipelines import Batch
from training.engine.cluster import shard_batch
from training.engine.objective import Objective
from training.engine.run import Run


def run_epochs(
    objective: Objective,
    run: Run,
    batches: pipelines.Batches,
    validation: pipelines.Batches,
    callbacks: Sequence[keras.callbacks.Callback],
) -> None:
    """Go on until the run is finished, or a callback sets `stop_training`."""
    steps = run.steps_per_epoch
    events = keras.callbacks.CallbackList(
        callbacks, add_history=True, model=objective, epochs=run.config.epochs, steps=steps
    )
    train, test = (_everywhere(objective, s) for s in (objective.train_step, objective.test_step))
    stream = iter(pipelines.training_stream(batches, run.step))
    validation_pass = pipelines.validation_pass(validation)
    objective.stop_training = False
    events.on_train_begin()
    while not (run.finished or objective.stop_training):
        epoch, done = divmod(run.step, steps)
        if not done:
            objective.reset_metrics()
        events.on_epoch_begin(epoch)
        for step in range(done, steps):
            events.on_train_batch_begin(step)
            logs = train(stream)
            run.step += 1
            events.on_train_batch_end(step, logs)
            if objective.stop_training:
                break

        objective.reset_metrics()
        events.on_test_begin()
        one_pass = iter(validation_pass)
        for step in range(validation.steps):
            events.on_test_batch_begin(step)
            measured = test(one_pass)
            events.on_test_batch_end(step, measured)
        events.on_test_end(measured)
        logs |= {f"val_{name}": value for name, value in measured.items()}
        events.on_epoch_end(epoch, logs)
    events.on_train_end(logs)


def _everywhere(
    objective: Objective, step: Callable[[Batch], None]
) -> Callable[[Any], dict[str, float]]:
    """Takes an iterator's next batch, a share on each replica, and gives the running means."""
    if objective.jit_compile:
        step = tf.function(step, jit_compile=True)

    @tf.function
    def take(batches: Any) -> dict[str, tf.Tensor]:
        objective.distribute_strategy.run(lambda batch: step(shard_batch(batch)), (next(batches),))
        return objective.get_metrics_result()

    return lambda batches: {name: float(value) for name, value in sorted(take(batches).items())}
