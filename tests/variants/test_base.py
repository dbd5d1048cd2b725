import keras
import numpy as np
import pytest
import tensorflow as tf

import tfgan_zoo
from tests.helpers import build_dense_networks
from tfgan_zoo.config.variant_specs import VARIANT_SPECS
from tfgan_zoo.networks.architecture import Architecture
from tfgan_zoo.networks.factory import build_networks
from tfgan_zoo.variants import GAN, McGAN
from tfgan_zoo.variants.loader import load_variant_class

POINTS = np.random.default_rng(0).normal(2, 0.5, (65, 3)).astype(np.float32)


def find_changes(weights, before):
    return [not np.array_equal(w.numpy(), b) for w, b in zip(weights, before, strict=True)]


@pytest.mark.parametrize("variant", list(map(load_variant_class, VARIANT_SPECS)))
def test_each_variant_is_a_model_with_its_own_train_step(variant):
    assert issubclass(variant, keras.Model)
    assert "train_step" in vars(variant)


@pytest.mark.parametrize("updates", ["simultaneous", "alternating"])
@pytest.mark.parametrize("variant", [GAN, McGAN])
@pytest.mark.parametrize("active_group", [0, 1])
def test_each_update_changes_only_its_own_network(variant, updates, active_group):
    options = {"matching": "mean"} if variant is McGAN else {}
    model = variant(*build_dense_networks(), updates=updates, **options)
    model.compile(*(keras.optimizers.SGD(0.1 * (group == active_group)) for group in (0, 1)))
    groups = model.generator.trainable_weights, model.critic_weights
    before = [[weight.numpy() for weight in group] for group in groups]
    model.train_step(tf.constant(POINTS[:16]))
    assert any(find_changes(groups[active_group], before[active_group]))
    assert not any(find_changes(groups[1 - active_group], before[1 - active_group]))


def test_critic_steps_each_see_fresh_examples_and_noise():
    inputs_received = []

    class Recorder(keras.layers.Layer):
        def call(self, x):
            if tf.executing_eagerly():
                inputs_received.append(x.numpy())
            return x

    generator, critic = build_dense_networks()
    recording_critic = keras.Sequential([keras.Input((3,)), Recorder(), critic])
    model = GAN(
        generator, recording_critic, critic_steps=3, updates="alternating", generator_real_batches=2
    )
    model.compile(optimizer="sgd")
    model.train_step(tf.constant(POINTS[:20]))
    assert [len(x) for x in inputs_received] == [4, 4, 4, 4, 4, 4, 8, 4]
    np.testing.assert_array_equal(np.concatenate(inputs_received[::2]), POINTS[:20])
    assert len({fake.tobytes() for fake in inputs_received[1::2]}) == 4
    assert (int(model.critic_optimizer.iterations), int(model.optimizer.iterations)) == (3, 1)


@pytest.mark.parametrize(
    ("variant", "outputs", "options"),
    [(GAN, 1, {"r1": 0.1}), (McGAN, 6, {"r1": 0.1}), (McGAN, 6, {"form": "dual", "r1": 0.1})],
)
def test_plain_fit_learns_a_gaussian(variant, outputs, options):
    keras.utils.set_random_seed(0)
    dense = keras.layers.Dense
    generator = keras.Sequential([keras.Input((4,)), dense(3)])
    critic = keras.Sequential([keras.Input((3,)), dense(32, "relu"), dense(outputs)])
    model = variant(generator, critic, average=0.2, **options)
    adam = keras.optimizers.Adam
    model.compile(adam(3e-3, 0.5), adam(1e-2, 0.5), steps_per_execution=50)
    # A large batch, because the dual's norm of a noisy difference favours narrow samples.
    data = np.random.default_rng(0).normal(1, 0.5, (512 * 1500, 3)).astype(np.float32)
    model.fit(data, batch_size=512, verbose=0)
    samples = model.averaged_generator()(tf.random.stateless_normal((2000, 4), (1, 2))).numpy()
    np.testing.assert_allclose(samples.mean(axis=0), 1, atol=0.15)
    np.testing.assert_allclose(samples.std(axis=0), 0.5, atol=0.2)


def test_fit_takes_callbacks_a_short_last_batch_and_forced_xla(tmp_path):
    model = McGAN(*build_dense_networks(4), critic_steps=2, r1=0.1)
    model.compile(jit_compile=True)
    weights = tmp_path / "model.weights.h5"
    callbacks = [
        keras.callbacks.CSVLogger(tmp_path / "log.csv"),
        keras.callbacks.ModelCheckpoint(weights, save_weights_only=True),
        keras.callbacks.TerminateOnNaN(),
    ]
    history = model.fit(POINTS, batch_size=32, epochs=2, verbose=0, callbacks=callbacks).history
    assert np.isfinite(list(history.values())).all()
    assert "covariance_distance" in (tmp_path / "log.csv").read_text()
    restored_model = McGAN(*build_dense_networks(4, seed=1), critic_steps=2, r1=0.1)
    restored_model.compile()
    restored_model.load_weights(weights)
    assert not any(find_changes(restored_model.weights, model.get_weights()))


def test_xla_compiles_one_program_for_all_steps():
    layers = keras.layers
    generator = keras.Sequential([keras.Input((4,)), layers.Dense(16), layers.Reshape((4, 4, 1))])
    critic = keras.Sequential([keras.Input((4, 4, 1)), layers.Flatten(), layers.Dense(1)])
    model = GAN(generator, critic, shift=2, r1=0.1)
    model.compile()
    step = tf.function(model.train_step, jit_compile=True)
    # An op that needed the step as a constant would bake its number into the program.
    model.step.assign(123_456_789)
    program = step.experimental_get_compiler_ir(tf.zeros((2, 4, 4, 1)))("hlo")
    assert "123456789" not in program


def test_saved_model_continues_training_identically(tmp_path):
    model = McGAN(*build_dense_networks(4), q=1, rank=2, r1=0.1, seed=7)
    model.compile(optimizer="adam")
    saver = keras.callbacks.ModelCheckpoint(tmp_path / "model.keras")
    history = model.fit(POINTS, validation_data=(POINTS[:9],), verbose=0, callbacks=[saver]).history
    assert np.isfinite(history["val_mean_distance"]).all()
    restored_model = keras.saving.load_model(tmp_path / "model.keras")
    for candidate in (model, restored_model):
        candidate.train_on_batch(POINTS[:16])
    assert not any(find_changes(restored_model.weights, model.get_weights()))


def test_fit_scales_uint8_to_the_networks_range():
    images = np.random.default_rng(0).integers(0, 256, (8, 3), np.uint8)
    losses = []
    for data in (images, images / 127.5 - 1):
        model = GAN(*build_dense_networks())
        model.compile()
        losses.append(model.fit(data, verbose=0, shuffle=False).history["critic_loss"])
    np.testing.assert_allclose(*losses, rtol=1e-5)


def test_subclassed_conditional_networks_train_on_uint8_and_export(tmp_path):
    class Generator(keras.Model):
        def __init__(self, **options):
            super().__init__(**options)
            self.embed, self.dense = keras.layers.Embedding(2, 4), keras.layers.Dense(16, "tanh")

        def call(self, inputs):
            return keras.ops.reshape(self.dense(inputs[0] + self.embed(inputs[1])), (-1, 4, 4, 1))

    class Critic(keras.Model):
        def __init__(self):
            super().__init__()
            self.embed, self.dense = keras.layers.Embedding(2, 16), keras.layers.Dense(1)

        def call(self, inputs):
            return self.dense(keras.ops.reshape(inputs[0], (-1, 16)) * self.embed(inputs[1]))

    model = GAN(Generator(), Critic(), latent_size=4, classes=2, r1=0.1)
    model.compile()
    model.fit(np.zeros((8, 4, 4, 1), np.uint8), np.arange(8) % 2, batch_size=4, verbose=0)
    generator = model.averaged_generator()
    tfgan_zoo.export_generator(generator, tmp_path, 4, ["a", "b"], ["tflite"])
    expected = (generator([np.ones((1, 4), np.float32), np.array([1])]).numpy() + 1) * 127.5
    actual = tfgan_zoo.load(tmp_path).generate(np.ones((1, 4)), "b")
    np.testing.assert_allclose(actual, expected, atol=0.51)


def test_average_follows_its_recurrence():
    model = GAN(*build_dense_networks(), average=0.5)
    model.compile(optimizer=keras.optimizers.SGD(0.1))
    expected = 0
    for step in range(1, 25):
        model.train_on_batch(POINTS[:8])
        if step % 4 == 0:
            expected += (model.generator.get_weights()[0] - expected) * min(1, 4 / (0.5 * step))
    np.testing.assert_allclose(model.averaged_generator().get_weights()[0], expected, atol=1e-6)
    assert not np.allclose(model.generator.get_weights()[0], expected, atol=1e-4)


def test_averaged_generator_has_batch_statistics_of_its_own():
    dense = keras.layers.Dense(3, bias_initializer=keras.initializers.Constant(9))
    generator = keras.Sequential([keras.Input((4,)), dense, keras.layers.BatchNormalization()])
    restored_model = GAN(generator, build_dense_networks()[1]).averaged_generator()
    samples = restored_model(tf.random.stateless_normal((4000, 4), (5, 6))).numpy()
    np.testing.assert_allclose([samples.mean(), samples.std()], [0, 1], atol=0.1)
    assert not generator.layers[-1].moving_mean.numpy().any()


def test_float16_scales_the_loss_for_both_optimisers():
    def compute_update(dtype):
        keras.config.set_dtype_policy(dtype)
        try:
            model = GAN(*build_dense_networks(), r1=0.5)
        finally:
            keras.config.set_dtype_policy("float32")
        model.compile(optimizer=keras.optimizers.SGD(0.1))
        if dtype != "float32":
            for optimizer in (model.optimizer, model.critic_optimizer):
                optimizer.dynamic_scale.assign(256.0)
        before = [weight.numpy() for weight in model.trainable_weights]
        model.train_on_batch(POINTS[:16])
        return [w.numpy() - b for w, b in zip(model.trainable_weights, before, strict=True)]

    for half, full in zip(compute_update("mixed_float16"), compute_update("float32"), strict=True):
        np.testing.assert_allclose(half, full, atol=0.03 * np.abs(full).max())


def test_fit_and_evaluate_report_the_mean_over_batches():
    model, reference = GAN(*build_dense_networks()), GAN(*build_dense_networks())
    for candidate in (model, reference):
        candidate.compile(optimizer="sgd")
    batches, weights = (POINTS[:32], POINTS[32:64], POINTS[64:]), (32, 32, 1)
    losses = [reference.train_on_batch(batch, return_dict=True)["critic_loss"] for batch in batches]
    history = model.fit(POINTS, batch_size=32, shuffle=False, verbose=0).history
    assert history["critic_loss"] == pytest.approx([np.average(losses, weights=weights)])
    values = [float(model.test_step(batch)["value"]) for batch in batches]
    actual = model.evaluate(POINTS, batch_size=32, verbose=0, return_dict=True)["value"]
    assert actual == pytest.approx(np.average(values, weights=weights))


def test_learning_rate_scheduler_scales_both_optimizers():
    model, rates = GAN(*build_dense_networks()), []
    model.compile(keras.optimizers.SGD(0.1), keras.optimizers.SGD(0.4))
    callbacks = [
        keras.callbacks.LearningRateScheduler(lambda epoch: [0.05, 0.0, 0.2][epoch]),
        keras.callbacks.LambdaCallback(
            on_epoch_end=lambda *_: rates.append(float(model.critic_optimizer.learning_rate))
        ),
    ]
    model.fit(POINTS, epochs=3, verbose=0, callbacks=callbacks)
    assert rates == pytest.approx([0.2, 0, 0.8])


def test_weights_file_restores_dropout_state(tmp_path):
    def build_model():
        generator, critic = build_dense_networks()
        model = GAN(
            generator, keras.Sequential([keras.Input((3,)), keras.layers.Dropout(0.3), critic])
        )
        model.compile()
        return model

    model, restored_model = build_model(), build_model()
    model.train_on_batch(POINTS)
    model.save_weights(tmp_path / "model.weights.h5")
    restored_model.load_weights(tmp_path / "model.weights.h5")
    assert model.train_on_batch(POINTS) == restored_model.train_on_batch(POINTS)
    assert model.step.dtype == "int64"


def test_fit_accepts_one_hot_labels_and_8bit_floats():
    images, labels = (
        np.random.default_rng(0).integers(0, 256, (8, 4, 4, 1), np.uint8),
        np.arange(8) % 2,
    )
    losses = []
    for data in (
        (images, labels),
        (np.float32(images), np.eye(2)[labels]),
        (images / 127.5 - 1, labels),
    ):
        keras.utils.set_random_seed(0)
        model = GAN(*build_networks(Architecture("mlp", (4, 4, 1), 4, 0.05, classes=2)), classes=2)
        model.compile()
        losses.append(model.fit(*data, verbose=0, shuffle=False).history["critic_loss"][0])
    assert losses == pytest.approx([losses[0]] * 3, rel=1e-5)
