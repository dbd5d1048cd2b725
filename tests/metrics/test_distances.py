import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tfgan_zoo import ZooError
from tfgan_zoo.data.mixtures import MIXTURES
from tfgan_zoo.metrics import distances, jsd, kl, modes, neighbours, parzen, sliced

seeds = st.integers(0, 10**6)


def test_scores_agree_with_torch_fidelity_0_4_and_prdc_0_2():
    rng = np.random.default_rng(0)
    real, fake = np.float32(rng.normal(size=(300, 8))), np.float32(rng.normal(0.2, 1.1, (300, 8)))
    assert distances.compute_frechet_distance(real, fake) == pytest.approx(0.7124893, rel=1e-5)
    assert distances.compute_polynomial_mmd(real, fake) == pytest.approx(0.2431836, rel=1e-5)
    assert distances.compute_inception_score(fake) == pytest.approx(
        (1.4962256, 0.0435178), rel=1e-5
    )
    expected = {"precision": 0.85, "recall": 0.953333, "density": 0.773333, "coverage": 0.903333}
    assert distances.compute_manifold_scores(real, fake) == pytest.approx(expected, rel=1e-5)


@given(seeds, st.integers(2, 30), st.floats(0, 3))
def test_frechet_distance_to_a_scaled_and_moved_copy(seed, count, scale):
    real = np.random.default_rng(seed).normal(size=(count, 10))
    fake = (real - real.mean(axis=0)) * scale + real.mean(axis=0) + 0.5
    expected = 10 * 0.25 + (1 - scale) ** 2 * real.var(axis=0, ddof=1).sum()
    assert distances.compute_frechet_distance(real, fake) == pytest.approx(expected, abs=1e-4)


def test_kid_standard_error_matches_its_sampling_deviation():
    rng = np.random.default_rng(0)
    pairs = (rng.normal([[[0]], [[0.3]]], 1, (2, 200, 4)) for _ in range(300))
    values, errors = np.transpose([distances.compute_kernel_distance(*pair) for pair in pairs])
    assert np.sqrt(np.square(errors).mean()) == pytest.approx(values.std(), rel=0.15)


def test_scores_do_not_depend_on_the_block_size_or_the_origin(monkeypatch):
    real, fake = np.float32(np.random.default_rng(0).normal(size=(2, 500, 3)))
    whole = distances.compute_manifold_scores(real, fake)
    monkeypatch.setattr(neighbours, "_VALUES_PER_BLOCK", 1)
    assert distances.compute_manifold_scores(real, fake) == whole
    assert distances.compute_manifold_scores(real + 5000, fake + 5000) == pytest.approx(
        whole, abs=0.005
    )


def test_sliced_wasserstein_of_a_shift():
    points = np.random.default_rng(0).normal(size=(4000, 1))
    assert sliced.compute_sliced_wasserstein(points, points + 0.7) == pytest.approx(0.7)
    plane = np.random.default_rng(0).normal(size=(4000, 2))
    assert sliced.compute_sliced_wasserstein(plane, plane + [1, 0]) == pytest.approx(
        2 / math.pi, abs=0.07
    )


def test_sliced_wasserstein_grows_with_noise_and_ignores_hidden_colours(shapes_file):
    images, rng = np.load(shapes_file)["images"][..., None], np.random.default_rng(0)
    noisy = (np.uint8((images + rng.normal(0, s, images.shape)).clip(0, 255)) for s in (0, 5, 20))
    scores = [sliced.compute_sliced_wasserstein(images, x) for x in noisy]
    assert 0 == scores[0] < scores[1] < scores[2]
    clear = rng.integers(0, 256, (2, 9, 8, 8, 4), np.uint8) * np.uint8([1, 1, 1, 0])
    assert sliced.compute_sliced_wasserstein(*clear) == 0


@given(seeds)
def test_parzen_is_the_log_density_of_a_gaussian_mixture(seed):
    samples, points = np.random.default_rng(seed).random((2, 5, 3))
    squared = np.square(points[:, None] - samples).sum(axis=2)
    expected = np.log(np.exp(-squared / 0.08).mean(axis=1) / (0.08 * math.pi) ** 1.5)
    np.testing.assert_allclose(
        parzen.compute_log_likelihoods(samples, points, [0.2])[0], expected, 1e-6
    )


def test_mode_coverage_of_a_perfect_and_of_a_collapsed_sampler():
    grid, rng = MIXTURES["grid25"], np.random.default_rng(0)
    noise = rng.normal(0, grid.sigma, (2500, 2))
    perfect = modes.compute_mode_coverage(grid.centers[np.arange(2500) % 25] + noise, grid)
    expected = {"modes": 25, "high_quality": 0.989, "reverse_kl": 0, "mode_deviation": 0.049}
    assert perfect == pytest.approx(expected, abs=0.005)
    two = modes.compute_mode_coverage(grid.centers[np.arange(2500) % 2], grid)
    assert list(two.values()) == pytest.approx([2, 1, math.log(12.5), 0])
    assert list(modes.compute_mode_coverage(noise + 99, grid).values()) == [0, 0, math.log(25), 0]


@given(seeds)
def test_divergences_follow_their_definitions(seed):
    p, q = np.random.default_rng(seed).dirichlet(np.ones(6), 2)
    assert kl(7 * p, q) == pytest.approx(np.sum(p * np.log(p / q)))
    entropy_p, entropy_q, entropy_m = (-np.sum(x * np.log(x)) for x in (p, q, (p + q) / 2))
    assert jsd(p, q) == pytest.approx(entropy_m - (entropy_p + entropy_q) / 2)


def test_divergences_of_disjoint_and_of_invalid_histograms():
    assert (kl([1, 0], [0, 1]), jsd([1, 0], [0, 1])) == (math.inf, pytest.approx(math.log(2)))
    assert kl([1, 0], [0, 1], epsilon=0.5) == pytest.approx(0.5 * math.log(3))
    for p, q in (([1], [1, 2]), ([-1, 2], [1, 1]), ([0, 0], [1, 1]), ([np.nan, 1], [1, 1])):
        with pytest.raises(ZooError):
            jsd(p, q)
