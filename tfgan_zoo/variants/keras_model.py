"""The Keras conventions for a model with two optimisers: compile, fit, metrics and saving."""

from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfgan_zoo.config.defaults import DEFAULT_MOMENTUM
from tfgan_zoo.storage import migrations
from tfgan_zoo.variants.optimizers import build_optimizer

_MAX_LOG_COUNT = 64


class TwoOptimizerModel(keras.Model):
    """Generators and critics as two parameter groups. Keras' `optimizer` is the generators'."""

    def __new__(cls, *args: Any, **kwargs: Any) -> TwoOptimizerModel:
        # Recorded here so that subclasses need no `get_config`, and in a closure to stay untracked.
        model: TwoOptimizerModel = super().__new__(cls)
        object.__setattr__(model, "_get_arguments", lambda: {"args": list(args)} | kwargs)
        return model

    def __init__(self, generators: Any, critics: Any, frozen_networks: Any, name: Any) -> None:
        super().__init__(name=name, dtype="float32", autocast=False)
        self.generators, self.critics = keras.tree.flatten(generators), keras.tree.flatten(critics)
        self.frozen_networks = keras.tree.flatten(frozen_networks)
        for network in self.frozen_networks:
            network.trainable = False
        self._log_means = _LogMeans()

    @property
    def generator(self) -> keras.Model:
        return self.generators[0]

    @property
    def critic(self) -> keras.Model:
        return self.critics[0]

    @property
    def generator_weights(self) -> list[keras.Variable]:
        return list({id(w): w for g in self.generators for w in g.trainable_weights}.values())

    @property
    def critic_weights(self) -> list[keras.Variable]:
        """The critics' trainable weights, and the variant's own."""
        generator_ids = set(map(id, self.generator_weights))
        return [weight for weight in self.trainable_weights if id(weight) not in generator_ids]

    @property
    def seed_states(self) -> list[keras.Variable]:
        """The random state of layers such as Dropout."""
        ids = {id(rng.state) for layer in self._flatten_layers() for rng in layer._seed_generators}
        return [variable for variable in self.variables if id(variable) in ids]

    def call(self, inputs: Any, training: bool = False) -> Any:
        return self.generator(inputs, training=training)

    def compile(
        self,
        generator_optimizer: Any = None,
        critic_optimizer: Any = None,
        *,
        optimizer: Any = None,
        **options: Any,
    ) -> None:
        """Each group gets its own optimiser, or a copy of `optimizer`, which defaults to Adam.

        `options` are Keras' own, such as `steps_per_execution` and `jit_compile`.
        """
        template = keras.optimizers.get(optimizer or generator_optimizer)
        template = template or build_optimizer("adam", 1e-3, DEFAULT_MOMENTUM, 0)

        def prepare_optimizer(value: Any, networks: Any, weights: list[keras.Variable]) -> Any:
            value = keras.optimizers.get(value) or type(template).from_config(template.get_config())
            dtypes = {x.compute_dtype for network in networks for x in network._flatten_layers()}
            if "float16" in dtypes and not isinstance(value, keras.optimizers.LossScaleOptimizer):
                value = keras.optimizers.LossScaleOptimizer(value)
            if not value.built:
                value.build(weights)
            return value

        if critic_optimizer is generator_optimizer:
            critic_optimizer = None
        self.critic_optimizer = prepare_optimizer(
            critic_optimizer, self.critics, self.critic_weights
        )
        optimizer = prepare_optimizer(generator_optimizer, self.generators, self.generator_weights)
        super().compile(optimizer=optimizer, **{"auto_scale_loss": False} | options)

    def fit(self, *args: Any, callbacks: Any = None, **kwargs: Any) -> keras.callbacks.History:
        """A callback that changes the generator's learning rate scales the critic's with it."""
        callbacks = kwargs["callbacks"] = callbacks or []
        if isinstance(callbacks, Sequence):
            link = LearningRateLink()
            kwargs["callbacks"] = [item for callback in callbacks for item in (callback, link)]
        return super().fit(*args, **kwargs)

    def _make_function(self, step_function: Callable[[Any], Any]) -> Any:
        """Make `fit` and `evaluate` report the mean of each log over the batches so far."""

        def step_with_means(batch: Any) -> dict[str, Any]:
            logs, tracked = step_function(batch), {metric.name for metric in self.metrics}
            scalars = {n: v for n, v in logs.items() if n not in tracked and np.shape(v) == ()}
            batch_size = tf.shape(keras.tree.flatten(batch)[0])[0]
            return logs | self._log_means.update_means(scalars, batch_size)

        return super()._make_function(step_with_means)

    def save_own_variables(self, store: Any) -> None:
        """Keras omits random state, without which a resumed `fit` draws other Dropout masks."""
        for index, variable in enumerate(self._get_own_variables()):
            store[str(index)] = variable

    def load_own_variables(self, store: Any) -> None:
        variables, stored_count = self._get_own_variables(), len(store.keys())
        if stored_count not in (len(variables), len(variables) - len(self.seed_states)):
            raise ValueError(f"expected {len(variables)} variables, but received {stored_count}")
        for index, variable in enumerate(variables[:stored_count]):
            variable.assign(np.asarray(store[str(index)]))
        migrations.redirect_keras_weights(store)

    def _get_own_variables(self) -> list[keras.Variable]:
        return [*self._trainable_variables, *self._non_trainable_variables, *self.seed_states]

    def get_compile_config(self) -> dict[str, Any] | None:
        if not self.compiled:
            return None
        config = {"generator_optimizer": self.optimizer, "critic_optimizer": self.critic_optimizer}
        config |= {"jit_compile": self.jit_compile, "steps_per_execution": self.steps_per_execution}
        return dict(keras.saving.serialize_keras_object(config))

    def compile_from_config(self, config: dict[str, Any]) -> None:
        self.compile(**keras.saving.deserialize_keras_object(config))

    def get_config(self) -> dict[str, Any]:
        return dict(keras.saving.serialize_keras_object(self._get_arguments()))

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> TwoOptimizerModel:
        arguments = keras.saving.deserialize_keras_object(config)
        return cls(*arguments.pop("args", ()), **arguments)


class LearningRateLink(keras.callbacks.Callback):
    """Keeps the ratio of the two learning rates when another callback sets only Keras' one."""

    def set_model(self, model: TwoOptimizerModel) -> None:
        super().set_model(model)
        self._rates = self._read_rates()
        self._ratio: float | None = None

    def _read_rates(self) -> list[float]:
        optimizers = self.model.optimizer, self.model.critic_optimizer
        inner = [getattr(optimizer, "inner_optimizer", optimizer) for optimizer in optimizers]
        has_schedule = any(callable(optimizer._learning_rate) for optimizer in inner)
        return [] if has_schedule else [float(x.learning_rate.numpy()) for x in inner]

    def _synchronize_rates(self, *_: Any, **__: Any) -> None:
        if (rates := self._read_rates()) == self._rates:
            return
        if self._rates[0]:  # After a rate of 0, the earlier ratio still applies.
            self._ratio = self._rates[1] / self._rates[0]
        if rates[1] == self._rates[1] and self._ratio is not None:
            self.model.critic_optimizer.learning_rate = rates[0] * self._ratio
        self._rates = self._read_rates()

    on_train_begin = on_epoch_begin = on_epoch_end = on_train_batch_begin = _synchronize_rates


class _LogMeans(keras.metrics.Metric):
    """Weighted running means of logs whose names are only known once a step is traced."""

    def __init__(self) -> None:
        super().__init__(name="log_means")
        self.totals = self.add_variable((_MAX_LOG_COUNT + 1,), "zeros", name="totals")

    def update_means(self, logs: dict[str, Any], batch_size: Any) -> dict[str, Any]:
        values = [1.0, *(tf.cast(value, "float32") for value in logs.values())]
        values += [0.0] * (_MAX_LOG_COUNT - len(logs))
        self.totals.assign_add(tf.stack(values) * tf.cast(batch_size, "float32"))
        return {name: self.totals[index] / self.totals[0] for index, name in enumerate(logs, 1)}

    def result(self) -> dict[str, Any]:
        return {}
