"""One SGD step of each variant, against finite differences of its formula in NumPy."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.helpers import compute_numerical_gradient
from tfgan_zoo import ZooError, replicas
from tfgan_zoo.variants.loader import load_variant_class

RATE, BATCH_SIZE = 0.05, 6
RNG = np.random.default_rng(0)
REAL, LATENTS, LABELS = (
    RNG.normal(1, 1, (BATCH_SIZE, 2)),
    RNG.normal(size=(BATCH_SIZE, 5)),
    np.arange(BATCH_SIZE) % 3,
)
UNIFORM_VALUE = 0.25  # Replaces every uniform random value.


@pytest.fixture(autouse=True)
def fix_noise(monkeypatch):
    monkeypatch.setattr(
        replicas, "sample_normal", lambda shape, seed: tf.constant(LATENTS, "float32")
    )
    monkeypatch.setattr(
        replicas, "sample_uniform", lambda shape, seed: tf.fill(shape, UNIFORM_VALUE)
    )


def softplus(x):
    return np.logaddexp(0, x).mean()


def hinge_loss(r, f):
    return np.maximum(1 - r, 0).mean() + np.maximum(1 + f, 0).mean()


def cross_entropy(labels, logits):
    return np.mean(np.log(np.exp(logits).sum(axis=1)) - logits[np.arange(len(labels)), labels])


def compute_gradient_norms(score, points):
    """Each point's gradient norm."""
    return np.linalg.norm(
        compute_numerical_gradient(lambda x: score(x).sum(), points, 1e-4), axis=1
    )


def kernel(a, b):
    squared = np.sum((a - b) ** 2)
    return sum((1 + squared / (2 * alpha)) ** -alpha for alpha in (0.1, 1, 10)) + a @ b


def mmd(r, f):
    pairs = [(i, j) for i in range(BATCH_SIZE) for j in range(BATCH_SIZE)]
    within = [kernel(r[i], r[j]) + kernel(f[i], f[j]) for i, j in pairs if i != j]
    return np.mean(within) - 2 * np.mean([kernel(r[i], f[j]) for i, j in pairs])


class ReferenceModel:
    """G(z) = z A and D(x) = tanh(x B) C, with predictions tanh(x B) P, in Keras and in NumPy."""

    def __init__(self, variant, outputs=1, predictions=0, classes=0, **options):
        keras.utils.set_random_seed(1)

        def dense(units, activation=None):
            return keras.layers.Dense(units, activation, use_bias=False)

        latents, x = keras.Input((5,)), keras.Input((2 * options.get("packing", 1),))
        inputs = [latents, keras.Input((), dtype="int32")] if classes else latents
        generated = keras.layers.Lambda(lambda pair: pair[0])(inputs) if classes else latents
        generator = keras.Model(inputs, dense(2)(generated))
        hidden = dense(3, "tanh")(x)
        heads = [dense(width)(hidden) for width in (outputs, predictions) if width]
        self.model = load_variant_class(variant)(
            generator, keras.Model(x, heads), classes=classes, **options
        )
        self.model.compile(optimizer=keras.optimizers.SGD(RATE))
        critic_weights = self.model.critic.trainable_weights
        variant_weights = [
            w for w in self.model.critic_weights if not any(w is other for other in critic_weights)
        ]
        self.variables = dict(zip("ABCP", generator.weights + critic_weights, strict=False))
        self.variables |= {weight.name: weight for weight in variant_weights}
        self.before = self.get_weights()

    def get_weights(self):
        return {name: np.float64(weight.numpy()) for name, weight in self.variables.items()}

    def assert_sgd_step(self, critic_loss, generator_loss, constrain=lambda name, value: value):
        """Each loss takes the weights, D, and the generated examples."""
        self.model.train_step((tf.constant(REAL, "float32"), tf.constant(LABELS)))
        for name, actual in self.get_weights().items():

            def loss(value, name=name):
                w = self.before | {name: value}
                selected_loss = generator_loss if name == "A" else critic_loss
                return selected_loss(w, lambda x: np.tanh(x @ w["B"]) @ w["C"], LATENTS @ w["A"])

            expected = self.before[name] - RATE * compute_numerical_gradient(
                loss, self.before[name], 1e-4
            )
            np.testing.assert_allclose(actual, constrain(name, expected), atol=2e-5, err_msg=name)


def gan_critic_loss(w, d, x):
    return softplus(-d(REAL)) + softplus(d(x))


def gan_generator_loss(w, d, x):
    return softplus(-d(x))


def wasserstein_loss(w, d, x):
    return d(x).mean() - d(REAL).mean()


def linear_generator_loss(w, d, x):
    return -d(x).mean()


def test_wgan():
    def clipped(name, value):
        return value if name == "A" else value.clip(-0.5, 0.5)

    ReferenceModel("wgan", clip=0.5).assert_sgd_step(
        wasserstein_loss, linear_generator_loss, clipped
    )


def test_wgan_gp():
    def critic(w, d, x):
        penalty = np.mean((compute_gradient_norms(d, REAL + UNIFORM_VALUE * (x - REAL)) - 1) ** 2)
        return wasserstein_loss(w, d, x) + 10 * penalty

    ReferenceModel("wgan_gp").assert_sgd_step(critic, linear_generator_loss)


def test_lsgan():
    ReferenceModel("lsgan").assert_sgd_step(
        lambda w, d, x: (np.mean((d(REAL) - 1) ** 2) + np.mean(d(x) ** 2)) / 2,
        lambda w, d, x: np.mean((d(x) - 1) ** 2) / 2,
    )


def test_sngan_differentiates_through_the_norm():
    def normalised(w):
        b, c = (w[name] / np.linalg.norm(w[name], 2) for name in "BC")
        return lambda x: np.tanh(x @ b) @ c

    reference = ReferenceModel("sngan")
    for _ in range(100):
        reference.model.spectral_norm.update_vectors(reference.model.critics)
    reference.assert_sgd_step(
        lambda w, d, x: hinge_loss(normalised(w)(REAL), normalised(w)(x)),
        lambda w, d, x: -normalised(w)(x).mean(),
    )


def test_dragan():
    def critic(w, d, x):
        moved = REAL + (UNIFORM_VALUE - 0.5) * REAL.std(axis=0)
        return gan_critic_loss(w, d, x) + 10 * np.mean((compute_gradient_norms(d, moved) - 1) ** 2)

    ReferenceModel("dragan").assert_sgd_step(critic, gan_generator_loss)


def test_ragan():
    def loss(r, f):
        return softplus(f.mean() - r) + softplus(f - r.mean())

    ReferenceModel("ragan").assert_sgd_step(
        lambda w, d, x: loss(d(REAL), d(x)), lambda w, d, x: loss(d(x), d(REAL))
    )


def test_r3gan_scales_a_lazy_penalty_by_its_interval():
    def critic(w, d, x):
        penalty = 0.3 * np.mean(compute_gradient_norms(d, REAL) ** 2) + 0.2 * np.mean(
            compute_gradient_norms(d, x) ** 2
        )
        return softplus(d(x) - d(REAL)) + 4 * penalty / 2

    reference = ReferenceModel("r3gan", r1=0.3, r2=0.2, r1_interval=4)
    reference.assert_sgd_step(critic, lambda w, d, x: softplus(d(REAL) - d(x)))
    reference.before = reference.get_weights()
    reference.assert_sgd_step(
        lambda w, d, x: softplus(d(x) - d(REAL)), lambda w, d, x: softplus(d(REAL) - d(x))
    )


def test_fisher():
    constraints = []

    def critic(w, d, x):
        constraints.append(c := 1 - (np.mean(d(REAL) ** 2) + np.mean(d(x) ** 2)) / 2)
        return -(d(REAL).mean() - d(x).mean() + 0.7 * c - 0.4 * c**2 / 2)

    reference = ReferenceModel("fisher", rho=0.4)
    reference.model.multiplier.assign(0.7)
    reference.assert_sgd_step(critic, linear_generator_loss)
    assert reference.model.multiplier.numpy() == pytest.approx(0.7 - 0.4 * constraints[0], abs=1e-3)


def test_mmd():
    reference = ReferenceModel("mmd", outputs=3)
    w = reference.before
    r, f = (np.tanh(x @ w["B"]) @ w["C"] for x in (REAL, LATENTS @ w["A"]))

    def witness(features):
        return np.mean(
            [[kernel(h, a) - kernel(h, b) for a, b in zip(r, f, strict=True)] for h in features], 1
        )

    def critic(w, d, x):
        norms = compute_gradient_norms(lambda u: witness(d(u)), REAL + UNIFORM_VALUE * (x - REAL))
        return -mmd(d(REAL), d(x)) + np.mean((norms - 1) ** 2)

    reference.assert_sgd_step(critic, lambda w, d, x: mmd(d(REAL), d(x)))


def test_san():
    reference = ReferenceModel("san", outputs=3)
    old = reference.before

    def score(features, direction, x):
        return np.tanh(x @ features["B"]) @ features["C"] @ direction / np.linalg.norm(direction)

    def critic(w, d, x):
        gap = score(old, w["direction"], x).mean() - score(old, w["direction"], REAL).mean()
        return hinge_loss(score(w, old["direction"], REAL), score(w, old["direction"], x)) + gap

    reference.assert_sgd_step(critic, lambda w, d, x: -score(w, w["direction"], x).mean())


def predict_auxiliary(w, x):
    return np.tanh(x @ w["B"]) @ w["P"]


def test_acgan():
    ReferenceModel("acgan", predictions=3, classes=3).assert_sgd_step(
        lambda w, d, x: (
            gan_critic_loss(w, d, x) + cross_entropy(LABELS, predict_auxiliary(w, REAL))
        ),
        lambda w, d, x: (
            gan_generator_loss(w, d, x) + cross_entropy(LABELS, predict_auxiliary(w, x))
        ),
    )


def test_infogan():
    def information(w, x):
        prediction = predict_auxiliary(w, x)
        continuous = np.mean((prediction[:, 0] - LATENTS[:, 0]) ** 2) / 2
        return continuous + cross_entropy(LATENTS[:, 1:4].argmax(axis=1), prediction[:, 1:])

    ReferenceModel("infogan", predictions=4, codes=1, categories=3).assert_sgd_step(
        lambda w, d, x: gan_critic_loss(w, d, x) + information(w, x),
        lambda w, d, x: gan_generator_loss(w, d, x) + information(w, x),
    )


def test_mcgan_with_its_classifier():
    def distance(d, x):
        return np.linalg.norm(d(REAL).mean(axis=0) - d(x).mean(axis=0))

    options = {"form": "dual", "matching": "mean", "bound": "none", "classifier": 0.5}
    ReferenceModel("mcgan", outputs=4, classes=3, **options).assert_sgd_step(
        lambda w, d, x: -distance(d, x) + 0.5 * cross_entropy(LABELS, d(REAL) @ w["S"]),
        lambda w, d, x: distance(d, x) + 0.5 * cross_entropy(LABELS, d(x) @ w["S"]),
    )


def test_lecam_affects_only_the_critic_in_a_zero_sum_objective():
    def critic(w, d, x):
        excess = np.mean(np.maximum(d(REAL) + 0.5, 0) ** 2) + np.mean(
            np.maximum(0.4 - d(x), 0) ** 2
        )
        return wasserstein_loss(w, d, x) + 0.3 * excess

    reference = ReferenceModel("wgan", clip=99.0, lecam=0.3)
    reference.model.lecam.means[0].assign([0.4, -0.5])
    reference.assert_sgd_step(critic, linear_generator_loss)
    w = reference.before
    means = [np.mean(np.tanh(x @ w["B"]) @ w["C"]) for x in (REAL, LATENTS @ w["A"])]
    expected = 0.99 * np.array([0.4, -0.5]) + 0.01 * np.array(means)
    np.testing.assert_allclose(reference.model.lecam.means[0].numpy(), expected, atol=1e-6)


def test_packing_concatenates_critic_inputs():
    ReferenceModel("gan", packing=3).assert_sgd_step(
        lambda w, d, x: softplus(-d(REAL.reshape(2, 6))) + softplus(d(x.reshape(2, 6))),
        lambda w, d, x: softplus(-d(x.reshape(2, 6))),
    )


@pytest.mark.parametrize(
    ("variant", "options", "expected_message"),
    [
        ("wgan", {"spectral_norm": True}, "undo"),
        ("mcgan", {"spectral_norm": True, "bound": "clip"}, "undo"),
        ("wgan_gp", {"r1": 1.0}, "set one of them to 0"),
        ("acgan", {"classes": 3}, "scores, predictions"),
        ("infogan", {"predictions": 3, "categories": 2}, "predict 4 values"),
        ("gan", {"augment": "diffaugment"}, "needs images"),
    ],
)
def test_constructor_rejects_conflicting_options(variant, options, expected_message):
    with pytest.raises(ZooError, match=expected_message):
        ReferenceModel(variant, **options)
