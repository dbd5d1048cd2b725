import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers import build_dense_networks
from tfgan_zoo import ZooError
from tfgan_zoo.variants import GAN, gan


def sigmoid(logits):
    return 1 / (1 + np.exp(-logits))


@given(st.integers(0, 10**6))
def test_losses_and_gradients_match_the_paper(seed):
    real, fake = np.random.default_rng(seed).normal(0, 3, (2, 7, 1))
    r, f = tf.Variable(np.float32(real)), tf.Variable(np.float32(fake))
    with tf.GradientTape(persistent=True) as tape:
        value, loss = gan.compute_value(r, f), gan.compute_non_saturating_loss(r, f)
    expected = np.log(sigmoid(real)).mean() + np.log(1 - sigmoid(fake)).mean()
    assert float(value) == pytest.approx(expected, rel=1e-5)
    assert float(loss) == pytest.approx(-np.log(sigmoid(fake)).mean(), rel=1e-5)
    np.testing.assert_allclose(tape.gradient(value, r), (1 - sigmoid(real)) / 7, atol=1e-6)
    np.testing.assert_allclose(tape.gradient(value, f), -sigmoid(fake) / 7, atol=1e-6)
    np.testing.assert_allclose(tape.gradient(loss, f), -(1 - sigmoid(fake)) / 7, atol=1e-6)


def test_saturated_logits_give_finite_losses():
    assert float(gan.compute_value(tf.constant([-500.0]), tf.constant([500.0]))) == -1000


@pytest.mark.parametrize("updates", ["simultaneous", "alternating"])
@pytest.mark.parametrize("loss", ["non_saturating", "minimax"])
def test_sgd_step_matches_closed_form(loss, updates):
    # G(z) = b and D(x) = sigmoid(w x), with an R1 penalty of r1 * w^2 / 2.
    b, w, rate, r1 = 0.7, -0.4, 0.1, 0.3
    generator = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)])
    critic = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1, use_bias=False)])
    generator.set_weights([np.zeros((1, 1)), np.array([b])])
    critic.set_weights([np.array([[w]])])
    model = GAN(generator, critic, generator_loss=loss, updates=updates, r1=r1, r1_interval=1)
    model.compile(optimizer=keras.optimizers.SGD(rate))
    x = np.array([1.0, 2.0, -0.5])
    model.train_on_batch(np.float32(np.tile(x, model.batches_per_step))[:, None])

    new_w = w + rate * ((x * (1 - sigmoid(w * x))).mean() - b * sigmoid(w * b) - r1 * w)
    seen = new_w if updates == "alternating" else w
    push = sigmoid(seen * b) if loss == "minimax" else 1 - sigmoid(seen * b)
    assert critic.get_weights()[0].item() == pytest.approx(new_w, abs=1e-6)
    assert generator.get_weights()[1].item() == pytest.approx(b + rate * push * seen, abs=1e-6)


def test_critic_that_gives_probabilities_is_rejected():
    generator, critic = build_dense_networks()
    critic.add(keras.layers.Dense(1, "sigmoid"))
    with pytest.raises(ZooError, match="logit"):
        GAN(generator, critic)
