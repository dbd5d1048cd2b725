"""Goodfellow et al. 2014, section 4, in one dimension."""

import math
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow_probability import bijectors, distributions

from tfgan_zoo.evaluation.theory.claims import (
    Claim,
    build_bijector_generator,
    build_mlp,
    make_train_function,
)
from tfgan_zoo.metrics import jsd, kl
from tfgan_zoo.variants import GAN, gan

LOG_4 = math.log(4)
_GRID = np.linspace(-8, 8, 1601, dtype=np.float32)
_SAMPLE_COUNT = 200_000


def _build_data_distribution() -> Any:
    return distributions.MixtureSameFamily(
        distributions.Categorical(probs=[0.4, 0.6]), distributions.Normal([-1.5, 1.0], [0.6, 0.7])
    )


def _build_fixed_generator(shift: float = 0.3, scale: float = 1.1) -> tuple[Any, Any]:
    """A bijector, and the density q(x) = p_z(G^-1(x)) |det dG^-1/dx| that it gives."""
    bijector = bijectors.Shift(shift)(bijectors.Scale(scale)(bijectors.SinhArcsinh(0.3)))
    return bijector, distributions.TransformedDistribution(distributions.Normal(0.0, 1.0), bijector)


def _compute_masses(density: Any) -> np.ndarray:
    masses = np.exp(density.log_prob(_GRID).numpy().astype(np.float64))
    return masses / masses.sum()


def _compute_critic_probabilities(model: GAN) -> np.ndarray:
    return tf.sigmoid(model.critic(_GRID[:, None]))[:, 0].numpy()


def _compute_validation_logs(model: GAN, density: Any) -> dict[str, float]:
    logs = model.test_step(density.sample((_SAMPLE_COUNT, 1), seed=(9, 9)))
    return {name: float(value) for name, value in logs.items()}


def _compute_optimal_value(p: np.ndarray, q: np.ndarray) -> float:
    """V(D*, G) from its definition."""
    return float(p @ np.log(p / (p + q)) + q @ np.log(q / (p + q)))


def _plot_densities(axes: Any, p: np.ndarray, q: np.ndarray) -> None:
    for masses, name in ((p, "p, the data"), (q, "q, the generator")):
        axes.plot(_GRID, masses / (_GRID[1] - _GRID[0]), label=name)
    axes.set(xlim=(-4, 5), xlabel="x")


def optimal_critic(figure: Any) -> list[Claim]:
    """Against a fixed generator, the critic nears p / (p + q), and V nears -log 4 + 2 JSD."""
    data, (bijector, generated) = _build_data_distribution(), _build_fixed_generator()
    p, q = _compute_masses(data), _compute_masses(generated)
    model = GAN(build_bijector_generator(bijector), build_mlp(1, 1))
    train, history = (
        make_train_function(model, data, 1024),
        [(0, _compute_validation_logs(model, data))],
    )
    for steps in (10, 30, 100, 300, 1200):
        train(steps, 0, 0.02)
        history.append((history[-1][0] + steps, _compute_validation_logs(model, data)))
    best = p / (p + q)
    samples = model.generator(tf.random.stateless_normal((_SAMPLE_COUNT, 1), (0, 1))).numpy()
    empirical_cdf = np.searchsorted(np.sort(samples[:, 0]), _GRID) / _SAMPLE_COUNT

    left, right = figure.subplots(1, 2)
    _plot_densities(left, p, q)
    left.plot(_GRID, best, "k--", label="p / (p + q)")
    left.plot(_GRID, _compute_critic_probabilities(model), label="trained critic")
    right.plot(
        *zip(*((step + 1, logs["value"]) for step, logs in history), strict=True),
        "o-",
        label="V on unseen data",
    )
    right.axhline(2 * jsd(p, q) - LOG_4, color="k", linestyle="--", label="−log 4 + 2 JSD")
    right.set(xscale="log", xlabel="critic steps")
    divergences = kl(p, p + q) + kl(q, p + q)
    bound = max(logs["jsd_bound"] for _, logs in history)
    return [
        Claim(
            "the bijector's q is the generator's (largest CDF gap)",
            np.abs(empirical_cdf - q.cumsum()).max(),
            0,
            0.01,
        ),
        Claim(
            "mean |D - p/(p + q)| under the mixture",
            (p + q) / 2 @ np.abs(_compute_critic_probabilities(model) - best),
            0,
            0.02,
        ),
        Claim("V = -log 4 + 2 JSD", history[-1][1]["value"], 2 * jsd(p, q) - LOG_4, 0.01),
        Claim(
            "V(D*) = -log 4 + KL(p||m) + KL(q||m)",
            _compute_optimal_value(p, q),
            divergences - LOG_4,
            1e-9,
        ),
        Claim("every critic's (V + log 4)/2 bounds the JSD", bound, jsd(p, q), 0.003, "<"),
    ]


def saturation(figure: Any) -> list[Claim]:
    """With a confident critic, the minimax gradient vanishes and the non-saturating one stays."""
    data, (bijector, _) = _build_data_distribution(), _build_fixed_generator(5.0, 0.3)
    model = GAN(build_bijector_generator(bijector), build_mlp(1, 1))
    train, rows = make_train_function(model, data, 256), []
    fake = model.generator(tf.random.stateless_normal((4096, 1), (0, 1)))
    for _ in range(12):
        logits = model.critic(fake)
        with tf.GradientTape(persistent=True) as tape:
            tape.watch(logits)
            losses = (
                gan.compute_value(tf.zeros(1), logits),
                gan.compute_non_saturating_loss(None, logits),
            )
        gradients = (float(tf.reduce_sum(tape.gradient(loss, logits))) for loss in losses)
        rows.append((float(tf.reduce_mean(tf.sigmoid(logits))), *gradients))
        train(12, 0, 0.01)
    probabilities, minimax, non_saturating = np.array(rows).T

    axes = figure.subplots()
    axes.loglog(probabilities, -minimax, "o", label="minimax")
    axes.loglog(probabilities, -non_saturating, "s", label="non-saturating")
    line = np.geomspace(probabilities.min(), probabilities.max())
    axes.loglog(line, line, "k--", line, 1 - line, "k--")
    axes.set(
        xlabel="mean D(G(z)), as the critic trains", ylabel="size of the gradient in the logit"
    )
    axes.invert_xaxis()
    return [
        Claim("the critic grows confident (last mean D)", probabilities[-1], 0.01, relation="<"),
        Claim("the minimax gradient is -D", minimax[-1], -probabilities[-1], 1e-5),
        Claim(
            "the non-saturating gradient is -(1 - D)",
            non_saturating[-1],
            probabilities[-1] - 1,
            1e-5,
        ),
    ]


def descent_on_densities(figure: Any) -> list[Claim]:
    """Descent on q along log(q / (p + q)) ends at p, if its steps multiply."""
    p, start = (
        0.999 * _compute_masses(x) + 0.001 / len(_GRID)
        for x in (_build_data_distribution(), _build_fixed_generator()[1])
    )
    delta = np.roll(start, 50) - start
    measured_derivative = (
        _compute_optimal_value(p, start + 1e-5 * delta)
        - _compute_optimal_value(p, start - 1e-5 * delta)
    ) / 2e-5

    multiplied, added, history = start, start, []
    for _ in range(200):
        history.append((jsd(p, multiplied), jsd(p, added)))
        multiplied = multiplied * np.exp(-0.5 * np.log(multiplied / (p + multiplied)))
        added = added - 1e-4 * np.log(added / (p + added))
        multiplied, added = multiplied / multiplied.sum(), added / added.sum()

    left, right = figure.subplots(1, 2)
    _plot_densities(left, p, start)
    left.plot(_GRID, multiplied / (_GRID[1] - _GRID[0]), "k--", label="q after descent")
    right.semilogy(np.clip(history, 1e-12, None), label=["q exp(−ηg)", "q − ηg"])
    right.set(xlabel="steps, each renormalised", ylabel="JSD to p")
    return [
        Claim(
            "V(D*) has the derivative log(q/(p + q))",
            measured_derivative,
            np.log(start / (p + start)) @ delta,
            1e-6,
        ),
        Claim("multiplying steps end at p (JSD)", history[-1][0], 0, 1e-9),
        Claim("there V = -log 4", _compute_optimal_value(p, multiplied), -LOG_4, 1e-8),
        Claim("adding steps end elsewhere (JSD)", history[-1][1], 0.01, relation=">"),
    ]


def equilibrium(figure: Any) -> list[Claim]:
    """With either generator loss, full training ends near D = 1/2 and V = -log 4."""
    data, claims = _build_data_distribution(), []
    p = _compute_masses(data)
    for axes, loss in zip(figure.subplots(1, 2), ("non_saturating", "minimax"), strict=True):
        generator, critic = build_mlp(2, 1), build_mlp(1, 1)
        # A little R1 damps the oscillation around the fixed point, and does not move it.
        regularized_model = GAN(generator, critic, generator_loss=loss, r1=0.02)
        make_train_function(regularized_model, data, 256)(5000, 0.0005, 0.01)
        # An untrained critic would also give 1/2, so it trains without R1 at the end.
        model = GAN(generator, critic)
        make_train_function(model, data, 1024)(400, 0, 0.005)
        logs = _compute_validation_logs(model, data)
        samples = model.generator(tf.random.stateless_normal((_SAMPLE_COUNT, 2), (0, 1))).numpy()
        axes.hist(samples[:, 0], 120, (-4, 4), density=True, color="silver", label="generated")
        axes.plot(_GRID, p / (_GRID[1] - _GRID[0]), label="p")
        axes.plot(_GRID, _compute_critic_probabilities(model), label="D")
        axes.set(xlim=(-3.5, 3.5), ylim=(0, 0.8), xlabel="x", title=loss)
        claims += [
            Claim(
                f"{loss}: mean |D - 1/2| on the data",
                p @ np.abs(_compute_critic_probabilities(model) - 0.5),
                0,
                0.03,
            ),
            Claim(f"{loss}: V = -log 4", logs["value"], -LOG_4, 0.01),
            Claim(f"{loss}: the critic's accuracy is chance", logs["accuracy"], 0.5, 0.04),
        ]
    return claims


def divergences(figure: Any) -> list[Claim]:
    """JSD is symmetric and bounded. KL is neither, unless it is smoothed."""
    wide, narrow = (_compute_masses(distributions.Normal(0.0, scale)) for scale in (1.2, 0.6))
    cut = np.where(_GRID < 0, wide, 0)
    epsilons = np.geomspace(1e-15, 1e-3, 25)
    axes = figure.subplots()
    axes.semilogx(epsilons, [kl(wide, cut, x) for x in epsilons], label="KL(p‖q), smoothed")
    axes.axhline(jsd(wide, cut), color="k", linestyle="--", label="JSD")
    axes.set(xlabel="ε, where q is the left half of p", ylabel="nats")
    return [
        Claim("KL(N(0, 2s) || N(0, s)) = 3/2 - log 2", kl(wide, narrow), 1.5 - math.log(2), 1e-4),
        Claim("the reverse is log 2 - 3/8", kl(narrow, wide), math.log(2) - 0.375, 1e-4),
        Claim("JSD is symmetric", jsd(wide, narrow), jsd(narrow, wide), 1e-12),
        Claim("KL is infinite where q = 0 < p", kl(wide, cut), math.inf),
        Claim(
            "smoothing by ε keeps it below log(1/ε)",
            kl(wide, cut, 1e-9),
            -math.log(1e-9),
            relation="<",
        ),
    ]
