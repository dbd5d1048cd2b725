"""Variants on `BaseGAN`, each with its SGD step in NumPy. Every network is x -> x W."""

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from tests.helpers import compute_numerical_gradient
from tfgan_zoo.variants import BaseGAN, Losses, state

X, Y = np.float32(np.random.default_rng(0).normal(size=(2, 8, 2)))
LEARNING_RATE = 0.1


class TwoGenerators(BaseGAN):
    def train_step(self, batch):
        forward, inverse = self.generators

        def compute_losses(batch):
            fake = forward(batch["inputs"])
            outputs = self.call_critic(self.critic, batch["real"], fake)
            distance = outputs.compute_loss(lambda r, f: ops.square(ops.mean(r) - ops.mean(f)))
            cycle_loss = ops.mean(ops.square(inverse(fake) - batch["inputs"]))
            return Losses(critic=-distance, generator=distance + cycle_loss)

        return self.update_weights(batch, compute_losses)


class FrozenFeatures(BaseGAN):
    def train_step(self, batch):
        (features,) = self.frozen_networks

        def compute_losses(batch):
            fake = self.generator(batch["inputs"])
            outputs = self.call_critic(self.critic, batch["real"], fake)
            distance = outputs.compute_loss(lambda r, f: ops.square(ops.mean(r) - ops.mean(f)))
            feature_loss = ops.mean(ops.square(features(fake) - features(batch["real"])))
            return Losses(critic=-distance, generator=distance + feature_loss)

        return self.update_weights(batch, compute_losses)


def assert_sgd_step(variant_name, strategy):
    is_frozen = variant_name == "FrozenFeatures"
    with strategy.scope():
        keras.utils.set_random_seed(0)
        first, second, critic = (
            keras.Sequential([keras.Input((2,)), keras.layers.Dense(units, use_bias=False)])
            for units in (2, 2, 1)
        )
        if is_frozen:
            model = FrozenFeatures(first, critic, frozen_networks=second)
        else:
            model = TwoGenerators([first, second], critic)
        model.compile(optimizer=keras.optimizers.SGD(LEARNING_RATE))
    networks = first, second, critic
    initial = [np.float64(network.get_weights()[0]) for network in networks]

    def compute_losses(a, b, c):
        distance = (np.mean(Y @ c) - np.mean(X @ a @ c)) ** 2
        loss = distance + np.mean((X @ a @ b - (Y @ b if is_frozen else X)) ** 2)
        return loss, loss * (not is_frozen), -distance

    batches = tf.data.Dataset.from_tensors({"inputs": X, "real": Y})
    logs = model.fit(batches, verbose=0, shuffle=False).history
    np.testing.assert_allclose(logs["generator_loss"], compute_losses(*initial)[0], rtol=1e-5)
    for index, network in enumerate(networks):
        gradient = compute_numerical_gradient(
            lambda w, i=index: compute_losses(*initial[:i], w, *initial[i + 1 :])[i], initial[index]
        )
        expected = initial[index] - LEARNING_RATE * gradient
        np.testing.assert_allclose(network.get_weights()[0], expected, atol=1e-5)
    is_stored = any(x is second.weights[0] for x in state.get_named_variables(model).values())
    assert is_stored != is_frozen
