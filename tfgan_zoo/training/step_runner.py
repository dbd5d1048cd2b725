"""Running many training steps in one graph call, on one replica or several."""

from typing import Any

import numpy as np
import tensorflow as tf

from tfgan_zoo.errors import ZooError
from tfgan_zoo.training.batch_sources import BatchSource
from tfgan_zoo.training.distribution import Hardware
from tfgan_zoo.variants.base import BaseGAN

_MAX_BYTES_PER_CALL = 2**25


class StepRunner:
    """Calls `train_step` directly. A step's batch depends only on the seed and the step."""

    def __init__(
        self,
        model: BaseGAN,
        hardware: Hardware,
        source: BatchSource,
        batch_size: int,
    ) -> None:
        self.model, self._strategy, self._source = model, hardware.strategy, source
        replica_count = self._strategy.num_replicas_in_sync
        if batch_size % (replica_count * model.step_settings.packing):
            raise ZooError(
                f"--batch_size={batch_size} does not divide among {replica_count} replicas"
            )
        self._layout = model.batches_per_step, replica_count, batch_size // replica_count
        self.examples_per_step = model.batches_per_step * batch_size
        self.steps_per_epoch = max(1, len(source.indices) // self.examples_per_step)
        inputs = self._get_batches(0, 1), np.zeros((1, 2), np.float32)
        self.max_step_count = max(
            1, _MAX_BYTES_PER_CALL // sum(x.nbytes for x in inputs[0].values())
        )
        self._train_step = model.train_step
        if hardware.xla:
            self._train_step = tf.function(model.train_step, jit_compile=True, autograph=False)
        specs = tf.nest.map_structure(
            lambda x: tf.TensorSpec((None, *x.shape[1:]), x.dtype), inputs
        )
        self._function = tf.function(self._loop_steps, autograph=False).get_concrete_function(
            *specs
        )

    def run_steps(self, first_step: int, learning_rates: np.ndarray) -> dict[str, float]:
        """Run a step for each row of (generator, critic) rates, and return the mean logs."""
        inputs = (
            self._get_batches(first_step, len(learning_rates)),
            learning_rates.astype(np.float32),
        )
        logs = self._function(*tf.nest.map_structure(tf.constant, inputs))
        return {name: float(value) for name, value in logs.items()}

    def _get_batches(self, first_step: int, step_count: int) -> dict[str, np.ndarray]:
        """Return arrays that are indexed by step, replica and example."""
        size = self.examples_per_step
        batches = {}
        for name, array in self._source.get_batch(first_step * size, step_count * size).items():
            parts = array.reshape(step_count, *self._layout, *array.shape[1:]).swapaxes(1, 2)
            batches[name] = parts.reshape(step_count, self._layout[1], -1, *array.shape[1:])
        return batches

    def _loop_steps(self, batches: dict[str, tf.Tensor], rates: tf.Tensor) -> dict[str, Any]:
        names: list[str] = []

        def run_on_replica(batch: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
            replica = tf.distribute.get_replica_context().replica_id_in_sync_group
            return self._train_step({name: tf.gather(x, replica) for name, x in batch.items()})

        def run_step(index: tf.Tensor, totals: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            for group, optimizer in enumerate((self.model.optimizer, self.model.critic_optimizer)):
                optimizer.learning_rate.assign(rates[index, group])
            logs = self._strategy.run(run_on_replica, ({n: x[index] for n, x in batches.items()},))
            logs = self._strategy.experimental_local_results(logs)[0]  # Equal on all replicas.
            names[:] = logs
            return index + 1, totals + tf.stack(list(logs.values()))

        count, shapes = tf.shape(rates)[0], (tf.TensorShape(()), tf.TensorShape(None))
        _, totals = tf.while_loop(
            lambda index, _: index < count,
            run_step,
            (0, tf.zeros(())),
            shapes,
            parallel_iterations=1,
        )
        return {name: totals[i] / tf.cast(count, tf.float32) for i, name in enumerate(names)}
