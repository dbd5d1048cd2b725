import math

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tfgan_zoo.latents import generate_labels, generate_latents


def splitmix(state, index):
    """Output number `index`, from 0, in plain integers."""
    z = (state + (index + 1) * 0x9E3779B97F4A7C15) % 2**64
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
    return z ^ z >> 31


@given(st.integers(0, 2**64 - 1), st.integers(0, 10**9))
def test_latents_and_labels_follow_the_documented_algorithm(seed, sample):
    stream = splitmix(seed, sample)
    pairs = [divmod(splitmix(stream, 1 + entry), 2**32) for entry in range(3)]
    expected = [
        math.sqrt(-2 * math.log((high + 0.5) / 2**32)) * math.cos(2 * math.pi * low / 2**32)
        for high, low in pairs
    ]
    np.testing.assert_allclose(generate_latents(seed, 2, 3, sample)[0], expected, atol=1e-6)
    assert generate_labels(seed, 1, 10, sample)[0] == (splitmix(stream, 0) >> 32) % 10


def test_documented_vectors():
    assert splitmix(0, 0) == 0xE220A8397B1DCDAF
    np.testing.assert_allclose(
        generate_latents(0, 2, 3),
        [[0.807785, 1.36992, -0.906302], [0.126675, 0.384634, -1.398854]],
        atol=1e-6,
    )
    assert generate_labels(0, 5, 10).tolist() == [1, 1, 3, 9, 9]


def test_latents_are_independent_standard_normals_and_labels_uniform():
    latents = np.concatenate([generate_latents(seed, 50_000, 2) for seed in (0, 1)], axis=1)
    np.testing.assert_allclose(np.cov(latents.T), np.eye(4), atol=0.02)
    np.testing.assert_allclose((latents**4).mean(axis=0), 3, atol=0.15)
    np.testing.assert_allclose(np.bincount(generate_labels(0, 50_000, 5)), 10_000, rtol=0.04)
