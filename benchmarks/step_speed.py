"""Images per second on the PyTorch peer's DCGAN at batch 64: our step against plain Keras.

python benchmarks/step_speed.py
"""

import sys
import time

import keras
import numpy as np
import tables
import tensorflow as tf
from absl import app

from tfgan_zoo.config.defaults import resolve_defaults
from tfgan_zoo.data.sources import load_dataset
from tfgan_zoo.networks import factory
from tfgan_zoo.training.batch_sources import BatchSource
from tfgan_zoo.training.distribution import select_hardware
from tfgan_zoo.training.model_builder import build_architecture, build_model
from tfgan_zoo.training.step_runner import StepRunner
from tfgan_zoo.variants import GAN

BATCH, LATENT, STEPS = 64, 100, 150


def build_plain_networks():
    """The layers of `--network=dcgan`, from stock Keras."""
    layers = keras.layers
    generator = keras.Sequential(
        [keras.Input((LATENT,)), layers.Dense(7 * 7 * 128, use_bias=False)]
    )
    generator.add(layers.Reshape((7, 7, 128)))
    for filters, activation in ((64, None), (1, "tanh")):
        generator.add(layers.BatchNormalization())
        generator.add(layers.ReLU())
        up = layers.Conv2DTranspose(
            filters, 4, 2, "same", activation=activation, use_bias=bool(activation)
        )
        generator.add(up)
    critic = [
        keras.Input((28, 28, 1)),
        layers.Conv2D(64, 4, 2, "same"),
        layers.LeakyReLU(0.2),
        layers.Conv2D(128, 4, 2, "same", use_bias=False),
        layers.BatchNormalization(),
        layers.LeakyReLU(0.2),
        layers.Flatten(),
        layers.Dense(1),
    ]
    return generator, keras.Sequential(critic)


class PlainGAN(keras.Model):
    """The usual float32 `train_step`: a critic update, then a generator update."""

    def __init__(self):
        super().__init__()
        self.generator, self.critic = build_plain_networks()
        self.critic_optimizer = keras.optimizers.Adam(1e-3, 0.5)
        self.compile(keras.optimizers.Adam(1e-3, 0.5))
        self.built = True

    def score_generated(self):
        fake = self.generator(tf.random.normal((BATCH, LATENT)), training=True)
        return self.critic(fake, training=True)

    def train_step(self, real):
        with tf.GradientTape() as tape:
            on_real = self.critic(real, training=True)
            loss = tf.reduce_mean(tf.nn.softplus(-on_real) + tf.nn.softplus(self.score_generated()))
        weights = self.critic.trainable_weights
        self.critic_optimizer.apply(tape.gradient(loss, weights), weights)
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.nn.softplus(-self.score_generated()))
        weights = self.generator.trainable_weights
        self.optimizer.apply(tape.gradient(loss, weights), weights)
        return {"generator_loss": loss}


def measure_throughput(run_steps):
    run_steps(3)
    start_time = time.perf_counter()
    run_steps(STEPS)
    return STEPS * BATCH / (time.perf_counter() - start_time)


def main(_):
    dataset = load_dataset("fashion_mnist_10k")
    plain, real = PlainGAN(), dataset.examples[:BATCH] / np.float32(127.5) - 1
    batches = tf.data.Dataset.from_tensors(real)
    speed = measure_throughput(lambda n: plain.fit(batches.repeat(n), verbose=0, shuffle=False))
    speeds = {"a plain float32 Keras `train_step`": speed}
    for precision in ("auto", "float32"):
        overrides = {"network": "dcgan", "batch_size": BATCH, "latent_size": LATENT}
        settings = resolve_defaults(
            overrides | {"precision": precision}, GAN.spec, dataset.spec, len(dataset)
        )
        hardware, architecture = (
            select_hardware(settings),
            build_architecture(settings, GAN, dataset),
        )
        if (name := f"tfgan_zoo, {hardware.precision}") in speeds:
            continue
        networks = factory.build_networks(architecture, hardware.precision)
        if networks[0].count_params() != plain.generator.count_params():
            sys.exit("the two generators are no longer the same")
        model = build_model(settings, GAN, networks, architecture, hardware.precision, hardware.xla)
        runner = StepRunner(
            model, hardware, BatchSource(dataset, np.arange(len(dataset)), settings), BATCH
        )
        speeds[name] = measure_throughput(
            lambda n, runner=runner: runner.run_steps(0, np.full((n, 2), 1e-3))
        )
    rows = [{"step": n, "images/s": x, "against plain Keras": x / speed} for n, x in speeds.items()]
    tables.replace_table("step", rows)


if __name__ == "__main__":
    app.run(main)
