"""The training step that every variant shares, for any number of networks."""

import contextlib
import contextvars
import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, ClassVar

import keras
import tensorflow as tf
from keras import ops

from tfgan_zoo import replicas
from tfgan_zoo.config.defaults import DEFAULT_AVERAGE
from tfgan_zoo.config.options import Option
from tfgan_zoo.config.settings import SHARED_OPTIONS, validate_settings
from tfgan_zoo.config.variant_specs import VARIANT_SPECS, VariantSpec
from tfgan_zoo.errors import ZooError
from tfgan_zoo.networks.factory import clone_network
from tfgan_zoo.networks.layers import get_input_scale
from tfgan_zoo.variants import batches, regularizers
from tfgan_zoo.variants.augmentation import AugmentationPipeline
from tfgan_zoo.variants.ema import WeightAverage, refit_batch_statistics
from tfgan_zoo.variants.feature_matching import FeatureMatching
from tfgan_zoo.variants.keras_model import TwoOptimizerModel

type Tensor = Any
type Batch = Any
"""A dict of named arrays. `train_step` also accepts an array or a tuple, as `fit` gives them."""
type Logs = dict[str, Tensor]
type Score = Callable[[Tensor], Tensor]
type Loss = Callable[[Tensor, Tensor], Tensor]
"""Maps a critic's outputs (N, m) on real and on generated examples to a scalar."""


@dataclasses.dataclass(frozen=True)
class Losses:
    """What each group minimises. Without `generator`, the generators maximise `critic`."""

    critic: Tensor
    generator: Tensor | None = None
    logs: Logs = dataclasses.field(default_factory=dict)

    def get_generator_loss(self) -> Tensor:
        return -self.critic if self.generator is None else self.generator


@dataclasses.dataclass(frozen=True)
class CriticOutputs:
    """A critic's heads over the global batch, each flattened to one row per position."""

    real: list[Tensor]
    fake: list[Tensor]
    pairs: list[tuple[Tensor, Tensor]]
    """(real, fake) for each head except an auxiliary one."""

    def compute_loss(self, loss: Loss) -> Tensor:
        return sum(loss(*pair) for pair in self.pairs) / len(self.pairs)


@dataclasses.dataclass(frozen=True)
class _CriticCall:
    index: int
    real: Tensor
    fake: Tensor
    labels: Tensor | None
    penalty_seed: Tensor
    pairs: list[tuple[Tensor, Tensor]]


# Context variables, because each replica traces the step in its own thread.
_forward_pass: contextvars.ContextVar[tuple[list[Tensor], list[_CriticCall]]]
_forward_pass = contextvars.ContextVar("forward_pass")
_is_evaluating = contextvars.ContextVar("is_evaluating", default=False)


class BaseGAN(TwoOptimizerModel):
    """Generators and critics. A subclass passes its losses to `update_weights` in `train_step`.

    Args:
        generators: A Keras model or a list of them. The first is the one to export.
        critics: A Keras model or a list of them, each with one head or a list of heads of shape
            (N, ..., m). The first head scores whole examples.
        frozen_networks: Networks that losses may call, but that are never trained.
        feature_matching: With --backbone, the frozen features of each generator's target.
        latent_size: The width of `batch["latents"]`. It defaults to that of the first generator's
            input, if that is a vector.
        classes: The number of classes, if the networks take labels.
        **settings: `STEP_SETTINGS` and the variant's own, which become attributes.
    """

    STEP_SETTINGS: ClassVar[dict[str, Any]] = {
        **dict.fromkeys(("r1", "r2", "gp", "dragan", "lecam"), 0.0),
        **{"adversarial_weight": 1.0, "moment_weight": 0.0, "reconstruction_weight": 0.0},
        **{"gp_interval": 1, "spectral_norm": False, "shift": 0, "augment": "off"},
        **dict.fromkeys(("r1_interval", "packing", "critic_steps", "updates", "seed")),
        **{"generator_real_batches": None, "average": DEFAULT_AVERAGE},
    }
    """Each setting's default in Python. None stands for the default of its flag."""

    spec: ClassVar[VariantSpec] = VariantSpec()
    settings: ClassVar[Mapping[str, Option]] = {}
    """A custom variant's own settings."""
    defaults: ClassVar[Mapping[str, Any]] = {}
    """A custom variant's values for any settings, such as its penalty's weight."""
    batch_keys: ClassVar[tuple[str, ...]] = ("real", "labels")
    """The names of the arrays in a batch that is given as a tuple."""
    critic_outputs: ClassVar[int] = 1
    """The width of the built-in critics' heads, unless the variant has --features."""
    has_auxiliary_head: ClassVar[bool] = False
    """Whether the critic's last head predicts classes or codes."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        """A subclass inherits its parent's spec, and its own `defaults` take precedence."""
        super().__init_subclass__(**kwargs)
        path, defaults = f"{cls.__module__}:{cls.__name__}", vars(cls).get("defaults", {})
        spec = next((s for s in VARIANT_SPECS.values() if s.class_path == path), cls.spec)
        for name in (options := vars(cls).get("settings", {})):
            if name in SHARED_OPTIONS or hasattr(BaseGAN, name):
                raise ZooError(f"{cls.__name__}.settings uses the reserved name {name!r}")
        cls.spec = dataclasses.replace(
            spec,
            options={**spec.options, **options},
            defaults={**spec.defaults, **defaults},
            backbone_defaults=spec.backbone_defaults
            and {n: v for n, v in spec.backbone_defaults.items() if n not in defaults},
            network_defaults={
                network: {n: v for n, v in values.items() if n not in {*defaults, *options}}
                for network, values in spec.network_defaults.items()
            },
        )
        cls.settings, cls.defaults = cls.spec.options, cls.spec.defaults

    def __init__(
        self,
        generators: keras.Model | Sequence[keras.Model],
        critics: keras.Model | Sequence[keras.Model],
        *,
        frozen_networks: keras.Model | Sequence[keras.Model] = (),
        feature_matching: Sequence[FeatureMatching] = (),
        latent_size: int | None = None,
        classes: int = 0,
        name: str | None = None,
        **settings: Any,
    ) -> None:
        super().__init__(generators, critics, frozen_networks, name)
        self.classes, self.feature_matching = classes, list(feature_matching)
        self.latent_size = latent_size or batches.get_latent_size(self.generator)
        values = self._parse_settings(settings)
        self.step_settings = step_settings = regularizers.StepSettings(**values)
        self.seed = step_settings.seed
        # int64, because TensorFlow keeps int32 variables on the host, where XLA on a GPU fails.
        self.step = self.add_weight((), "zeros", "int64", trainable=False, name="step")
        self._build_networks()
        self.average = WeightAverage(self.generator_weights, step_settings.average)
        self.augmentation = AugmentationPipeline(step_settings)
        self.spectral_norm: Any = None
        self.lecam: Any = None
        if step_settings.spectral_norm:
            self.spectral_norm = regularizers.SpectralNorm(self.critics, self.seed)
        if step_settings.lecam:
            self.lecam = regularizers.LeCam(len(self.critics))
        self.built = True

    def _parse_settings(self, settings: dict[str, Any]) -> dict[str, Any]:
        """Set the variant's own settings as attributes, and return the shared ones."""
        options = {name: SHARED_OPTIONS[name] for name in self.STEP_SETTINGS} | {**self.settings}
        for name in settings.keys() - options:
            raise TypeError(f"{type(self).__name__} has no setting {name!r}")
        values = {}
        for name, option in options.items():
            layers = settings, self.defaults, self.STEP_SETTINGS, {name: option.default}
            value = next((layer[name] for layer in layers if layer.get(name) is not None), None)
            values[name] = option.parse(name, value)
        # `features` is the critic's width, which is only known once the critic is built.
        context = {"conditional": bool(self.classes), "latent_size": self.latent_size}
        validate_settings(values | context | {"features": None}, self.spec)
        for name in self.settings:
            setattr(self, name, values.pop(name))
        return values

    def _build_networks(self) -> None:
        for network in (*self.generators, *self.critics):
            if not network.built:
                raise ZooError(f"the network {network.name!r} is not built; give it a keras.Input")

    @property
    def batches_per_step(self) -> int:
        """`train_step` splits its batch into this many parts."""
        settings = self.step_settings
        is_alternating = settings.updates == "alternating"
        return settings.critic_steps + settings.generator_real_batches * is_alternating

    def own_weight(
        self, name: str, shape: tuple[int, ...], deviation: float = 1.0, trainable: bool = True
    ) -> keras.Variable:
        """Add a normally initialised weight, which the critic's optimiser trains."""
        seed = (self.seed + len(self._trainable_variables) + 1) % 2**31
        self.built = False  # Keras refuses new weights in a built layer.
        initializer = keras.initializers.RandomNormal(stddev=deviation, seed=seed)
        weight = self.add_weight(shape, initializer, trainable=trainable, name=name)
        self.built = True
        return weight

    def witness(self, real: Tensor, fake: Tensor) -> Score:
        """Return the function from a head's outputs to one score, which is higher if real."""
        return lambda outputs: outputs

    def make_generator_inputs(self, latents: Tensor, labels: Tensor) -> Any:
        return [latents, labels] if self.classes else latents

    def averaged_generator(self, into: keras.Model | None = None, index: int = 0) -> keras.Model:
        """Return the generator to sample from: a float32 clone, or `into`, with the EMA weights."""
        generator = self.generators[index]
        ema_generator = clone_network(generator, float32=True) if into is None else into
        ema_generator.set_weights(generator.get_weights())
        if self.average.has_several_updates(int(self.step.numpy())):
            means = dict(zip(map(id, self.generator_weights), self.average.means, strict=True))
            for weight, source in zip(ema_generator.weights, generator.weights, strict=True):
                weight.assign(means.get(id(source), source).numpy())
        if self.latent_size:
            # The photo generator's samples are expensive, and each has many positions.
            shape = (4, 32) if generator.name == "photo_generator" else (8, 64)
            latents = tf.random.stateless_normal((*shape, self.latent_size), (0, 0))
            labels = tf.random.stateless_uniform(shape, (0, 1), 0, self.classes or 1, tf.int32)
            inputs = map(self.make_generator_inputs, latents, labels, strict=True)
            refit_batch_statistics(ema_generator, inputs)
        return ema_generator

    def apply_critic(
        self, critic: keras.Model, examples: Tensor, labels: Tensor = None, training: bool = False
    ) -> list[Tensor]:
        """Return the critic's heads in float32, under any spectral normalisation."""
        norm = self.spectral_norm
        with norm.normalize_kernels(critic) if norm else contextlib.nullcontext():
            heads = critic(examples if labels is None else [examples, labels], training=training)
        return [ops.cast(head, "float32") for head in keras.tree.flatten(heads)]

    def call_critic(
        self, critic: keras.Model, real: Tensor, fake: Tensor, labels: Tensor = None
    ) -> CriticOutputs:
        """Augment both batches and score them. The enabled penalties apply to each such call."""
        seeds, calls = _forward_pass.get()
        if calls:
            seeds = [tf.random.fold_in(seed, len(calls), "philox") for seed in seeds]
        shift_seed, real_seed, fake_seed, penalty_seed = seeds
        fake_labels = None if labels is None else labels[: ops.shape(fake)[0]]
        real = self.augmentation.augment_batch(real, shift_seed, real_seed)
        fake = self.augmentation.augment_batch(ops.cast(fake, "float32"), shift_seed, fake_seed)
        real_heads, fake_heads = (
            [ops.reshape(replicas.gather_batch(head), (-1, head.shape[-1])) for head in heads]
            for heads in (
                self.apply_critic(critic, real, labels, training=True),
                self.apply_critic(critic, fake, fake_labels, training=True),
            )
        )
        pairs = list(zip(real_heads, fake_heads, strict=True))
        pairs = pairs[: len(pairs) - self.has_auxiliary_head]
        index = [network is critic for network in self.critics].index(True)
        calls.append(_CriticCall(index, real, fake, labels, penalty_seed, pairs))
        return CriticOutputs(real_heads, fake_heads, pairs)

    def update_weights(
        self,
        batch: Batch,
        compute_losses: Callable[[Batch], Losses],
        after_critic_update: Callable[[Logs], None] | None = None,
    ) -> Logs:
        """Run the critic updates of one step, and its generator update.

        `compute_losses` gets this replica's float32 arrays, with `latents`, a stateless `seed` and
        the boolean `updates_generator`. A mean over its examples is averaged over the replicas.
        """
        batch, settings = batches.prepare_batch(self, batch), self.step_settings
        if _is_evaluating.get():
            with keras.StatelessScope(), self._enter_forward_pass(batch, 0, 1) as (inputs, _):
                return _collect_logs(compute_losses(inputs | {"updates_generator": False}))
        is_simultaneous = settings.updates == "simultaneous"
        for index in range(settings.critic_steps):
            with_generator = is_simultaneous and index == settings.critic_steps - 1
            logs = self._run_update(
                batch, index, compute_losses, with_generator, after_critic_update
            )
        if not is_simultaneous:
            generator_logs = self._run_update(batch, settings.critic_steps, compute_losses, True)
            logs["generator_loss"] = generator_logs["generator_loss"]
        self.average.update_means(self.generator_weights, self.step + 1)
        self.step.assign_add(1)
        return logs

    def test_step(self, batch: Batch) -> Logs:
        """Return the logs of `train_step` without changing any variable."""
        with _is_evaluating.set(True):
            return dict(self.train_step(batch))

    @contextlib.contextmanager
    def _enter_forward_pass(
        self, batch: Batch, update_index: int, part_count: int
    ) -> Iterator[tuple[Batch, list[_CriticCall]]]:
        batch, size = batches.slice_batch(batch, self.batches_per_step, update_index, part_count)
        # Noise depends only on the seed and the step, so a resumed run repeats it.
        counter = (
            tf.cast(self.step, tf.int32) * (self.step_settings.critic_steps + 1) + update_index
        )
        seed, *seeds = tf.unstack(tf.random.split(tf.stack([self.seed, counter]), 5, "philox"))
        if self.latent_size:
            batch["latents"] = replicas.sample_normal((size, self.latent_size), seed)
        calls: list[_CriticCall] = []
        with _forward_pass.set((seeds, calls)):
            yield batch | {"seed": tf.random.fold_in(seed, 1, "philox")}, calls

    def _run_update(
        self,
        batch: Batch,
        update_index: int,
        compute_losses: Callable[[Batch], Losses],
        updates_generator: bool,
        after_critic_update: Callable[[Logs], None] | None = None,
    ) -> Logs:
        """Run one forward pass, and update the critics, the generators or both."""
        settings = self.step_settings
        updates_critic = update_index < settings.critic_steps
        if updates_critic and self.spectral_norm:
            self.spectral_norm.update_vectors(self.critics)
        part_count = 1 if updates_critic else settings.generator_real_batches
        with (
            self._enter_forward_pass(batch, update_index, part_count) as (inputs, calls),
            tf.GradientTape(persistent=True) as tape,
        ):
            losses = compute_losses(inputs | {"updates_generator": updates_generator})
            generator_terms = [loss for network in self.generators for loss in network.losses]
            critic_terms = [loss for network in self.critics for loss in network.losses]
            lecam_scores = [
                (call.index, *map(self.witness(*call.pairs[0]), call.pairs[0]))
                for call in (calls if self.lecam and updates_critic else ())
            ]
            critic_terms += [settings.lecam * self.lecam.compute_loss(*x) for x in lecam_scores]
            is_zero_sum = losses.generator is None
            generator_total = sum(generator_terms, losses.get_generator_loss())
            critic_total = sum(critic_terms, losses.critic)
            zero_sum_total = losses.critic - sum(generator_terms)
        logs = _collect_logs(losses)

        generator_weights, critic_weights = self.generator_weights, self.critic_weights
        optimizers = self.optimizer, self.critic_optimizer
        generator_scale, critic_scale = map(_get_gradient_scale, optimizers)
        shares_backward_pass = (
            is_zero_sum and not critic_terms and not any(map(_scales_loss, optimizers))
        )
        if updates_critic and updates_generator and shares_backward_pass:
            weights = generator_weights, critic_weights
            ascent, critic_gradients = tape.gradient(zero_sum_total, weights, generator_scale)
            generator_gradients = [g if g is None else -tf.convert_to_tensor(g) for g in ascent]
        else:
            if updates_generator:
                generator_gradients = tape.gradient(
                    generator_total, generator_weights, generator_scale
                )
            if updates_critic:
                critic_gradients = tape.gradient(critic_total, critic_weights, critic_scale)
        if updates_critic:
            for call in calls:
                for penalty in self._list_penalties(call):
                    critic_gradients = self._add_penalty_gradients(critic_gradients, *penalty)
            self.critic_optimizer.apply(critic_gradients, critic_weights)
            for scores in lecam_scores:
                self.lecam.update_means(*scores)
            if after_critic_update:
                after_critic_update(logs)
        if updates_generator:
            self.optimizer.apply(generator_gradients, generator_weights)
        return logs

    def _list_penalties(self, call: _CriticCall) -> list[tuple[Any, int, Callable[[], Tensor]]]:
        critic = self.critics[call.index]

        def score_heads(examples: Tensor) -> Iterator[Tensor]:
            """Yield each head's witness, averaged over its positions."""
            heads = self.apply_critic(critic, examples, call.labels)
            for pair, head in zip(call.pairs, heads, strict=False):
                scores = self.witness(*pair)(ops.reshape(head, (-1, head.shape[-1])))
                yield ops.mean(ops.reshape(scores, (ops.shape(examples)[0], -1)), axis=1)

        inputs = call.real, call.fake, call.penalty_seed, get_input_scale(critic)
        penalties = regularizers.list_gradient_penalties(self.step_settings, score_heads, *inputs)
        return [(critic, *penalty) for penalty in penalties]

    def _add_penalty_gradients(
        self,
        gradients: list[Tensor],
        critic: keras.Model,
        interval: int,
        compute_penalty: Callable[[], Tensor],
    ) -> list[Tensor]:
        """Add a penalty's gradients on every `interval`-th step, scaled by `interval`."""
        weights = critic.trainable_weights
        positions = {id(weight): index for index, weight in enumerate(self.critic_weights)}
        gradients = [g if g is None else tf.convert_to_tensor(g) for g in gradients]
        scale = _get_gradient_scale(self.critic_optimizer) * interval

        def add_gradients() -> list[Tensor]:
            with tf.GradientTape() as tape:
                penalty = compute_penalty()
            totals = list(gradients)
            for weight, gradient in zip(
                weights, tape.gradient(penalty, weights, scale), strict=True
            ):
                if gradient is not None:
                    totals[positions[id(weight)]] += tf.convert_to_tensor(gradient)
            return totals

        if interval == 1:
            return add_gradients()
        return list(tf.cond(ops.equal(self.step % interval, 0), add_gradients, lambda: gradients))


def _collect_logs(losses: Losses) -> Logs:
    logs = {
        "critic_loss": losses.critic,
        "generator_loss": losses.get_generator_loss(),
    } | losses.logs
    values = replicas.reduce_mean(tf.stack([tf.cast(x, "float32") for x in logs.values()]))
    return dict(zip(logs, tf.unstack(values, len(logs)), strict=True))


def _scales_loss(optimizer: keras.optimizers.Optimizer) -> bool:
    is_dynamic = isinstance(optimizer, keras.optimizers.LossScaleOptimizer)
    return is_dynamic or bool(optimizer.loss_scale_factor)


def _get_gradient_scale(optimizer: keras.optimizers.Optimizer) -> Tensor:
    """Optimisers sum gradients over the replicas, and unscale them for float16."""
    return optimizer.scale_loss(tf.constant(1 / replicas.get_count()))
