"""Mroueh, Sercu and Goel 2017, with the feature map Phi(x) = x, where all has a closed form."""

import math
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow_probability import bijectors, distributions

from tfgan_zoo.evaluation.theory.claims import (
    Claim,
    build_bijector_generator,
    build_identity,
    build_mlp,
    make_train_function,
)
from tfgan_zoo.metrics import jsd
from tfgan_zoo.variants import WGAN, McGAN

_SAMPLE_COUNT = 200_000


def _build_mcgan(size: int, generator: Any = None, **options: Any) -> McGAN:
    options.setdefault("bound", "none")
    return McGAN(generator or build_identity(size), build_identity(size), **options)


def _measure_distances(model: McGAN, real: Any, fake: Any) -> dict[str, float]:
    return {name: float(value) for name, value in model.measure(real, fake).items()}


def parting_supports(figure: Any) -> list[Claim]:
    """As two supports part, the JSD sticks at log 2 while McGan's distance keeps its slope."""
    shifts, edges = np.linspace(0, 4, 17), np.linspace(0, 5, 101)
    real, start = (
        distributions.Uniform().sample((_SAMPLE_COUNT, 1), seed=(0, i)) for i in range(2)
    )
    plain, standardised = (
        _build_mcgan(1, form="dual", matching="mean", bound=bound)
        for bound in ("none", "standardize")
    )
    divergence, distance, saturated = np.transpose(
        [
            (
                jsd(*(np.histogram(x, edges)[0] for x in (real, fake))),
                *(
                    _measure_distances(model, real, fake)["mean_distance"]
                    for model in (plain, standardised)
                ),
            )
            for fake in (start + float(shift) for shift in shifts)
        ]
    )
    axes = figure.subplots()
    axes.plot(shifts, divergence, "o-", label="JSD")
    axes.plot(shifts, distance, "o-", label="McGan, Φ(x) = x")
    axes.plot(shifts, saturated, "o-", label="McGan, Φ standardised over both batches")
    axes.set(xlabel="θ, between uniform densities on [0, 1] and [θ, θ + 1]")
    apart = shifts >= 1
    return [
        Claim("the JSD at a distance of 4 is log 2", divergence[-1], math.log(2), 1e-6),
        Claim("its slope once apart", np.polyfit(shifts[apart], divergence[apart], 1)[0], 0, 1e-4),
        Claim("McGan's slope there", np.polyfit(shifts[apart], distance[apart], 1)[0], 1, 1e-3),
        Claim(
            "standardised, it nears 2: θ / √(θ²/4 + 1/12)",
            saturated[-1],
            4 / math.sqrt(4 + 1 / 12),
            0.01,
        ),
    ]


def equal_means(figure: Any) -> list[Claim]:
    """Where the means are equal, only covariance matching sees a difference, and removes it."""
    scales = [2.0, 0.5]
    data = distributions.MultivariateNormalDiag(scale_diag=scales)
    real, latents = (
        data.sample(_SAMPLE_COUNT, seed=(0, 0)),
        tf.random.stateless_normal((_SAMPLE_COUNT, 2), (0, 1)),
    )
    before = _measure_distances(_build_mcgan(2, form="dual", rank=0), real, latents)
    gaps = {}
    for axes, matching in zip(figure.subplots(1, 2), ("mean", "covariance"), strict=True):
        generator = build_bijector_generator(bijectors.Identity(), 2)
        model = _build_mcgan(2, generator, form="dual", matching=matching, rank=0, average=0)
        make_train_function(model, data, 2048)(400, 0.02, 0)
        fake = model.generator(latents).numpy()
        gaps[matching] = np.abs(np.cov(fake.T) - np.diag(np.square(scales))).max()
        for points, name in ((real.numpy(), "real"), (fake, "generated")):
            axes.scatter(*points[:1000].T, s=4, linewidths=0, label=name)
        axes.set(title=f"after {matching} matching", xlim=(-6, 6), ylim=(-3, 3), aspect="equal")
    return [
        Claim("the mean distance", before["mean_distance"], 0, 0.02),
        Claim(
            "the covariance distance is |4 - 1| + |1/4 - 1|",
            before["covariance_distance"],
            3.75,
            0.05,
        ),
        Claim("mean matching leaves the covariance wrong by", gaps["mean"], 1, relation=">"),
        Claim("covariance matching leaves it wrong by", gaps["covariance"], 0, 0.1),
    ]


def primal_and_dual(figure: Any) -> list[Claim]:
    """Ascent on v, U and V reaches the norms that the dual computes, for k < m."""
    mean, scales = np.array([[1, -0.5, 0.25, 0], [1.5, 0.3, 1.2, 1.05]], np.float32)
    data = distributions.MultivariateNormalDiag(mean, scales)
    real, fake = (
        data.sample(_SAMPLE_COUNT, seed=(0, 0)),
        tf.random.stateless_normal((_SAMPLE_COUNT, 4), (0, 1)),
    )
    singular = np.linalg.svd(np.diag(scales**2 - 1) + np.outer(mean, mean), compute_uv=False)
    left, right = figure.subplots(1, 2)
    claims = []
    for q, rank in ((1, 1), (2, 2), (math.inf, 3)):
        generator = build_bijector_generator(bijectors.Identity(), 4)
        primal = _build_mcgan(4, generator, q=q, rank=rank)
        # Plain ascent: Adam would rescale each entry, and the projection would not undo that.
        train, history = (
            make_train_function(primal, data, 1024, "sgd"),
            [_measure_distances(primal, real, fake)],
        )
        for _ in range(8):
            train(100, 0, 0.1)
            history.append(_measure_distances(primal, real, fake))
        dual = _measure_distances(_build_mcgan(4, form="dual", q=q, rank=rank), real, fake)
        for axes, name, label, exact in (
            (left, "mean_distance", f"q = {q:g}", np.linalg.norm(mean, q)),
            (right, "covariance_distance", f"k = {rank}", singular[:rank].sum()),
        ):
            (line,) = axes.plot(np.arange(9) * 100, [x[name] for x in history], "o-", label=label)
            axes.axhline(dual[name], color=line.get_color(), linestyle="--")
            axes.set(xlabel="critic steps", title=f"{name.replace('_', ' ')}; the dual is dashed")
            claims += [
                Claim(f"{label}: the dual is the closed form", dual[name], float(exact), 0.04),
                Claim(f"{label}: the primal reaches the dual", history[-1][name], dual[name], 0.01),
            ]
    nuclear = _measure_distances(_build_mcgan(4, form="dual", rank=0), real, fake)[
        "covariance_distance"
    ]
    return [*claims, Claim("k = m: the dual is the nuclear norm", nuclear, singular.sum(), 0.04)]


def full_rank(figure: Any) -> list[Claim]:
    """At k = m, ascent keeps det(U V^T), and may stall 2 sigma_min short of the dual."""
    scales = np.array([2.0, 1.5, 1.2], np.float32)
    data = distributions.MultivariateNormalDiag(scale_diag=scales)
    real, fake = (
        data.sample(_SAMPLE_COUNT, seed=(0, 0)),
        tf.random.stateless_normal((_SAMPLE_COUNT, 3), (0, 1)),
    )
    singular = np.square(scales) - 1
    model = _build_mcgan(
        3, build_bijector_generator(bijectors.Identity(), 3), matching="covariance", rank=0
    )
    train, axes, claims = make_train_function(model, data, 1024, "sgd"), figure.subplots(), []
    first_u, first_v = model.U.numpy(), model.V.numpy()
    for sign, predicted in ((1, singular.sum()), (-1, singular.sum() - 2 * singular.min())):
        model.U.assign(first_u * sign * np.sign(np.linalg.det(first_u @ first_v.T)))
        model.V.assign(first_v)
        history = []
        for _ in range(8):
            history.append(_measure_distances(model, real, fake)["covariance_distance"])
            train(60, 0, 0.05)
        axes.plot(np.arange(8) * 60, history, "o-", label=f"det(UVᵀ) = {sign}")
        axes.axhline(predicted, color="k", linestyle="--")
        claims.append(Claim(f"from det(U V^T) = {sign}", history[-1], float(predicted), 0.05))
    axes.set(xlabel="critic steps", ylabel="covariance distance")
    return claims


def wgan_and_batches(figure: Any) -> list[Claim]:
    """Mean matching with q = 1 and clipping is WGAN, and the dual needs the whole batch."""
    data = distributions.MultivariateNormalDiag([1.0, -2.0, 0.5])
    real, fake = (
        data.sample(_SAMPLE_COUNT, seed=(0, 0)),
        tf.random.stateless_normal((_SAMPLE_COUNT, 3), (0, 1)),
    )
    linear = build_mlp(3, 1, depth=0)
    wgan = WGAN(build_bijector_generator(bijectors.Identity(), 3), linear, clip=1.0)
    make_train_function(wgan, data, 256)(200, 0, 0.05)
    measured = float(tf.reduce_mean(linear(real)) - tf.reduce_mean(linear(fake)))
    dual = _build_mcgan(3, form="dual", matching="mean", q=1)

    same, sizes = tf.random.stateless_normal((4096, 3), (0, 2)), 4 ** np.arange(2, 7)
    by_parts: list[Any] = [
        np.mean(
            [
                _measure_distances(dual, fake[i : i + n], same[i : i + n])["mean_distance"]
                for i in range(0, 4096, n)
            ]
        )
        for n in sizes
    ]
    noise = 3 * np.sqrt(4 / (math.pi * sizes))
    axes = figure.subplots()
    axes.loglog(sizes, by_parts, "o", label="mean of the parts' distances")
    axes.loglog(sizes, noise, "k--", label="m √(4 / πn)")
    axes.set(xlabel="n, the rows in each part of 4,096 draws from one density")
    return [
        Claim(
            "a clipped linear WGAN critic finds ||dmu||_1",
            measured,
            _measure_distances(dual, real, fake)["mean_distance"],
            0.01,
        ),
        Claim(
            "parts of 16 rows see a distance between equal densities", by_parts[0], noise[0], 0.1
        ),
        Claim("the whole batch sees far less", by_parts[-1], by_parts[0] / 5, relation="<"),
    ]
