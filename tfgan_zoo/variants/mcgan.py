"""Mroueh, Sercu and Goel 2017, "McGan: Mean and Covariance Feature Matching GAN" (1702.08398)."""

from typing import Any

import keras
from keras import ops

from tfgan_zoo.errors import ZooError
from tfgan_zoo.networks.layers import register_serializable
from tfgan_zoo.variants import moments
from tfgan_zoo.variants.acgan import compute_cross_entropy
from tfgan_zoo.variants.adversarial import AdversarialModel, ForwardOutputs
from tfgan_zoo.variants.base import Batch, Logs, Score, Tensor
from tfgan_zoo.variants.regularizers import clip_weights


@register_serializable
class McGAN(AdversarialModel):
    """min_G max <v, dmu> + w trace(U^T dSigma V), over features, ||v||_p <= 1 and orthonormal U, V.

    dmu and dSigma are the differences between real and generated examples in the mean and the
    uncentred covariance of the critic's m bounded features. The primal form learns v, U and V.
    The dual form computes the best ones, and so matches ||dmu||_q and dSigma's Ky Fan k-norm.

    w is `covariance_weight`, and `rank` is k, or 0 for m.
    `bound` defaults to "ball", which is safe for any generator; "moment"
    trains better if the generator's output is bounded.

    With `classes` and a `classifier` weight, the critic takes no labels. A linear classifier on its
    features learns from real examples, and the generator descends its loss on generated ones.
    """

    def __init__(self, generator: keras.Model, critic: keras.Model, **settings: Any) -> None:
        super().__init__(generator, critic, **settings)
        m = self.critic_width
        self.rank: int = min(4, m) if self.rank is None else self.rank or m
        self.bound: str = self.bound or "ball"
        self.primal, k = self.form == "primal", self.rank
        self.matches_mean = self.matching != "covariance"
        self.matches_covariance = self.matching != "mean"
        if self.matches_covariance and k > m:
            raise ZooError(f"--rank={k} cannot exceed the critic's {m} features")
        if self.primal and self.matches_mean:
            self.v = self.own_weight("v", (m,))
        if self.primal and self.matches_covariance:
            self.U, self.V = self.own_weight("U", (m, k)), self.own_weight("V", (m, k))
        if self.classifier:
            self.S = self.own_weight("S", (m, self.classes), m**-0.5)
        self.apply_constraints()

    def train_step(self, batch: Batch) -> Logs:
        return self.play(
            batch,
            critic_loss=lambda real, fake: -self._compute_distance(real, fake),
            auxiliary_losses=self._compute_classifier_losses if self.classifier else None,
            after_critic_update=lambda _: self.apply_constraints(),
        )

    def _compute_distance(self, real: Tensor, fake: Tensor) -> Tensor:
        weights = {"covariance_distance": self.covariance_weight}
        terms = self.measure(real, fake)
        return sum(weights.get(name, 1) * term for name, term in terms.items())

    def measure(self, real: Tensor, fake: Tensor) -> Logs:
        """Return the terms of the distance, from the critic's outputs."""
        bounded = moments.make_feature_bound(self.bound, real, fake)
        real, fake = bounded(real), bounded(fake)
        terms = {}
        if self.matches_mean:
            difference = moments.compute_mean_difference(real, fake)
            terms["mean_distance"] = ops.sum(self._get_vector(difference) * difference)
        if self.matches_covariance:
            difference = moments.compute_covariance_difference(real, fake)
            u, v = self._get_subspaces(difference)
            terms["covariance_distance"] = ops.sum(u * ops.matmul(difference, v))
        return terms

    def witness(self, real: Tensor, fake: Tensor) -> Score:
        """f(x) = <v, features> + <U^T features, V^T features>, whose two means are compared."""
        bounded = moments.make_feature_bound(self.bound, real, fake)
        real, fake = bounded(real), bounded(fake)
        terms: list[Score] = []
        if self.matches_mean:
            vector = self._get_vector(moments.compute_mean_difference(real, fake))
            terms.append(lambda features: features * vector)
        if self.matches_covariance:
            u, v = self._get_subspaces(moments.compute_covariance_difference(real, fake))
            u = self.covariance_weight * u
            terms.append(lambda features: ops.matmul(features, u) * ops.matmul(features, v))
        return lambda outputs: sum(ops.sum(term(bounded(outputs)), axis=1) for term in terms)

    def apply_constraints(self) -> None:
        if self.bound == "clip":
            clip_weights(self.critic.trainable_weights, self.clip)
        if self.primal and self.matches_mean:
            self.v.assign(
                moments.project_onto_ball(self.v.value, moments.compute_conjugate_exponent(self.q))
            )
        if self.primal and self.matches_covariance:
            for basis in (self.U, self.V):
                basis.assign(moments.retract_basis(basis.value))

    def _compute_classifier_losses(self, outputs: ForwardOutputs) -> tuple[Tensor, Tensor]:
        bounded = moments.make_feature_bound(self.bound, outputs.real[0], outputs.fake[0])

        def compute_loss(labels: Tensor, features: Tensor) -> Tensor:
            return self.classifier * compute_cross_entropy(
                labels, ops.matmul(bounded(features), self.S)
            )

        real_loss = compute_loss(outputs.real_labels, outputs.real[0])
        return real_loss, compute_loss(outputs.fake_labels, outputs.fake[0])

    def _get_vector(self, difference: Tensor) -> Tensor:
        return self.v if self.primal else moments.compute_optimal_vector(difference, self.q)

    def _get_subspaces(self, difference: Tensor) -> tuple[Tensor, Tensor]:
        return (
            (self.U, self.V)
            if self.primal
            else moments.compute_optimal_subspaces(difference, self.rank)
        )
