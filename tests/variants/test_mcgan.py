import math

import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers import build_dense_networks, compute_numerical_gradient
from tfgan_zoo import ZooError
from tfgan_zoo.variants import McGAN
from tfgan_zoo.variants.moments import project_onto_ball, retract_basis

M = 5
BOUNDS = ["none", "moment", "standardize", "ball"]


def build_mcgan(**options):
    return McGAN(*build_dense_networks(M), **{"bound": "none"} | options)


def make_features(seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(12, M)) @ rng.normal(size=(M, M)) + 0.5, rng.normal(size=(12, M))


def compute_differences(real, fake, bound="none"):
    both = np.concatenate([real, fake])
    energy = np.square(both).mean(axis=1, keepdims=True)
    both = {
        "none": both,
        "moment": both / (np.square(energy).mean() + 1e-3) ** 0.25,
        "standardize": (both - both.mean(axis=0)) / both.std(axis=0),
        "ball": both / np.sqrt(1 + energy),
    }[bound]
    real, fake = np.split(both, 2)
    return real.mean(axis=0) - fake.mean(axis=0), (real.T @ real - fake.T @ fake) / len(real)


def compute_closed_form(real, fake, q, rank, bound="none"):
    mean, covariance = compute_differences(real, fake, bound)
    return np.linalg.norm(mean, q) + np.linalg.svd(covariance, compute_uv=False)[:rank].sum()


def compute_distance_and_gradients(model, real, fake):
    real, fake = tf.Variable(np.float32(real)), tf.Variable(np.float32(fake))
    with tf.GradientTape() as tape:
        distance = sum(model.measure(real, fake).values())
    return float(distance), *map(np.asarray, tape.gradient(distance, [real, fake]))


def assert_matches(model, reference):
    real, fake = make_features()
    distance, on_real, on_fake = compute_distance_and_gradients(model, real, fake)
    assert distance == pytest.approx(reference(real, fake), rel=1e-4)
    np.testing.assert_allclose(
        on_real, compute_numerical_gradient(lambda x: reference(x, fake), real), atol=1e-4
    )
    np.testing.assert_allclose(
        on_fake, compute_numerical_gradient(lambda x: reference(real, x), fake), atol=1e-4
    )


@pytest.mark.parametrize("bound", BOUNDS)
@pytest.mark.parametrize(("q", "rank"), [(1, 1), (2, 3), (3.5, M), (math.inf, 2)])
def test_dual_and_its_gradient_match_numpy(q, rank, bound):
    model = build_mcgan(form="dual", q=q, rank=rank, bound=bound)
    assert_matches(model, lambda real, fake: compute_closed_form(real, fake, q, rank, bound))


@pytest.mark.parametrize("bound", BOUNDS)
@pytest.mark.parametrize("matching", ["mean", "covariance", "both"])
def test_primal_and_its_gradient_match_numpy(matching, bound):
    model = build_mcgan(matching=matching, rank=2, bound=bound)

    def reference(real, fake):
        mean, covariance = compute_differences(real, fake, bound)
        total = 0 if matching == "covariance" else model.v.numpy() @ mean
        if matching != "mean":
            total += np.trace(model.U.numpy().T @ covariance @ model.V.numpy())
        return total

    assert_matches(model, reference)


def test_rank_zero_is_the_nuclear_norm():
    real, fake = make_features()
    model = build_mcgan(form="dual", matching="covariance", rank=0)
    nuclear = np.linalg.norm(compute_differences(real, fake)[1], "nuc")
    assert compute_distance_and_gradients(model, real, fake)[0] == pytest.approx(nuclear, rel=1e-5)


@pytest.mark.parametrize("form", ["primal", "dual"])
def test_witness_has_the_distance_as_its_mean_difference(form):
    model = build_mcgan(form=form, bound="moment")
    real, fake = (tf.constant(np.float32(x)) for x in make_features())
    witness = model.witness(real, fake)
    distance = float(sum(model.measure(real, fake).values()))
    assert np.mean(witness(real)) - np.mean(witness(fake)) == pytest.approx(distance, abs=1e-5)


@pytest.mark.parametrize("q", [1, 2, math.inf])
def test_training_the_primal_reaches_the_dual(q):
    # The critic is the identity and the generator is constant, so only v, U and V can move.
    real = np.float32(make_features()[0])
    generator = keras.Sequential([keras.Input((1,)), keras.layers.Dense(M)])
    generator.set_weights([np.zeros((1, M)), np.linspace(-2, 2, M)])
    critic = keras.Sequential([keras.Input((M,)), keras.layers.Identity()])
    model = McGAN(generator, critic, q=q, rank=2, bound="none")
    model.compile(keras.optimizers.SGD(0.0), keras.optimizers.SGD(0.05), steps_per_execution=100)
    history = model.fit(
        tf.data.Dataset.from_tensors(real).repeat(100), epochs=15, verbose=0, shuffle=False
    )
    fake = np.tile(np.linspace(-2, 2, M), (len(real), 1))
    dual = compute_closed_form(real, fake, q, 2)
    assert history.history["generator_loss"][-1] == pytest.approx(dual, rel=1e-3)


def test_at_full_rank_singular_vectors_attain_the_dual():
    real, fake = make_features()
    model = build_mcgan(matching="covariance", rank=M)
    u, values, v_transposed = np.linalg.svd(compute_differences(real, fake)[1])
    model.U.assign(u)
    model.V.assign(v_transposed.T)
    assert compute_distance_and_gradients(model, real, fake)[0] == pytest.approx(
        values.sum(), rel=1e-5
    )


@pytest.mark.parametrize(("q", "p"), [(1, math.inf), (2, 2), (math.inf, 1)])
def test_constraints_hold_after_every_step(q, p):
    model = build_mcgan(q=q, rank=3, bound="clip", clip=0.2, critic_steps=2)
    model.compile(optimizer=keras.optimizers.Adam(0.5))
    first = model.U.numpy()
    for batch in np.random.default_rng(0).normal(2, 1, (5, 16, 3)).astype(np.float32):
        model.train_on_batch(batch)
        assert np.linalg.norm(model.v.numpy(), p) <= 1 + 1e-5
        for basis in (model.U.numpy(), model.V.numpy()):
            np.testing.assert_allclose(basis.T @ basis, np.eye(3), atol=1e-5)
        assert max(np.abs(w).max() for w in model.critic.get_weights()) <= np.float32(0.2)
    assert not np.allclose(first, model.U.numpy())
    assert not np.allclose(model.U.numpy(), model.V.numpy())


@pytest.mark.parametrize("bound", BOUNDS)
@pytest.mark.parametrize(("form", "q"), [("primal", 2), ("dual", 1), ("dual", 2), ("dual", 7)])
def test_gradients_stay_finite_on_degenerate_features(form, q, bound):
    model = build_mcgan(form=form, q=q, rank=M, bound=bound)
    real, fake = make_features()
    rank_one = np.outer(real[:, 0], np.ones(M))
    for pair in (
        (real, real),
        (0 * real, 0 * real),
        (rank_one, 2 * rank_one),
        (real[:1], fake[:1]),
    ):
        assert all(np.isfinite(x).all() for x in compute_distance_and_gradients(model, *pair))
    assert compute_distance_and_gradients(model, real, real)[0] == pytest.approx(0, abs=1e-6)


@given(st.integers(0, 10**6), st.sampled_from([1, 2, math.inf]), st.floats(0.05, 5))
def test_projection_is_the_nearest_point_of_the_ball(seed, p, scale):
    v = np.random.default_rng(seed).normal(0, scale, 6).astype(np.float32)
    nearest = project_onto_ball(tf.constant(v), p).numpy()
    assert np.linalg.norm(nearest, p) <= 1 + 1e-5
    # Optimality: no point of the ball lies further along the residual than the projection does.
    residual, q = v - nearest, {1: math.inf, 2: 2, math.inf: 1}[p]
    assert residual @ nearest == pytest.approx(np.linalg.norm(residual, q), abs=1e-4)


@given(st.integers(0, 10**6))
def test_retraction_is_gram_schmidt(seed):
    matrix = np.random.default_rng(seed).normal(size=(6, 3))
    expected = matrix @ np.linalg.inv(np.linalg.cholesky(matrix.T @ matrix).T)
    np.testing.assert_allclose(retract_basis(tf.constant(np.float32(matrix))), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [({"q": 3}, "--form=dual"), ({"rank": 9}, "5 features"), ({"bound": "clipp"}, "clip")],
)
def test_constructor_rejects_invalid_options(options, expected_message):
    with pytest.raises(ZooError, match=expected_message):
        build_mcgan(**options)


def test_covariance_weight_scales_its_term_in_the_loss():
    model = build_mcgan(form="dual", covariance_weight=0.25)
    model.compile()
    logs = model.train_on_batch(np.float32(make_features()[0][:, :3]), return_dict=True)
    expected = logs["mean_distance"] + 0.25 * logs["covariance_distance"]
    assert logs["generator_loss"] == pytest.approx(expected)
