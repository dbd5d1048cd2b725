"""The regularisers that combine with any variant: gradient penalties, LeCam and spectral norm."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import keras
import tensorflow as tf
from keras import ops

from tfgan_zoo import replicas
from tfgan_zoo.errors import ZooError
from tfgan_zoo.specs import ImageSpec, create_data_spec

_LECAM_DECAY = 0.99


@dataclasses.dataclass(frozen=True)
class StepSettings:
    """The settings of the same names."""

    r1: float
    r2: float
    r1_interval: int
    gp: float
    dragan: float
    gp_interval: int
    spectral_norm: bool
    lecam: float
    packing: int
    shift: int
    augment: str
    critic_steps: int
    updates: str
    generator_real_batches: int
    average: float
    seed: int
    adversarial_weight: float
    moment_weight: float
    reconstruction_weight: float

    def validate_networks(self, shape: Sequence[int], critic: keras.Model) -> None:
        if self.shift or self.augment != "off":
            spec = create_data_spec(shape)
            setting = f"--shift={self.shift}" if self.shift else f"--augment={self.augment}"
            if not isinstance(spec, ImageSpec) or self.shift > min(spec.size):
                raise ZooError(f"{setting} needs images of sufficient size, not {spec.describe()}")
        for layer in critic._flatten_layers() if self.gp else ():
            if isinstance(layer, keras.layers.BatchNormalization):
                raise ZooError(
                    f"gp={self.gp:g} requires per-example gradients, but the critic's layer "
                    f"{layer.name!r} is BatchNormalization; remove it or set gp=0"
                )


def list_gradient_penalties(
    settings: StepSettings,
    score_heads: Callable[[tf.Tensor], Iterator[tf.Tensor]],
    real: tf.Tensor,
    fake: tf.Tensor,
    seed: tf.Tensor,
    input_scale: Any,
) -> list[tuple[int, Callable[[], tf.Tensor]]]:
    """Return the interval of each enabled penalty, and the function that computes it."""
    # A collective op cannot run inside the conditional of a lazy penalty.
    stddev = _compute_stddev(real) if settings.dragan else None

    def compute_squared_norms(inputs: tf.Tensor, reduce_heads: Any) -> tf.Tensor:
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(inputs)
            scores = reduce_heads(score_heads(inputs))
        gradients = tape.gradient(scores, inputs) * input_scale
        return ops.sum(ops.square(gradients), axis=list(range(1, len(inputs.shape))))

    def compute_zero_centered_penalty() -> tf.Tensor:
        """E ||grad D||^2 / 2 of the first head: R1 at real examples, R2 at generated ones."""
        terms = (settings.r1, real), (settings.r2, fake)
        return sum(w * (ops.mean(compute_squared_norms(x, next)) / 2) for w, x in terms if w)

    def compute_one_centered_penalty() -> tf.Tensor:
        """E (||grad D|| - 1)^2 of the mean over heads, on which a linear loss depends."""
        terms = []
        if settings.gp:  # One uniform weight for each pair.
            shape = tf.shape(real)[0], *[1] * (len(real.shape) - 1)
            terms.append((settings.gp, real + replicas.sample_uniform(shape, seed) * (fake - real)))
        if settings.dragan:  # Each value moves by up to half a standard deviation.
            noise = replicas.sample_uniform((tf.shape(real)[0], *real.shape[1:]), seed) - 0.5
            terms.append((settings.dragan, real + stddev * noise))
        norms = [(w, ops.sqrt(compute_squared_norms(x, _average_heads) + 1e-12)) for w, x in terms]
        return sum(weight * ops.mean(ops.square(norm - 1)) for weight, norm in norms)

    penalties = [(settings.r1_interval, compute_zero_centered_penalty)] * bool(
        settings.r1 or settings.r2
    )
    return penalties + [(settings.gp_interval, compute_one_centered_penalty)] * bool(
        settings.gp or settings.dragan
    )


def _average_heads(scores: Iterable[tf.Tensor]) -> tf.Tensor:
    return sum(heads := list(scores)) / len(heads)


def _compute_stddev(examples: tf.Tensor) -> tf.Tensor:
    """Over the global batch: of all pixels, or of each coordinate of points."""
    if isinstance(create_data_spec(examples.shape[1:]), ImageSpec):
        examples = ops.reshape(examples, (-1, 1))
    means, variances = map(replicas.gather_batch, tf.nn.moments(examples, [0], keepdims=True))
    return ops.sqrt(ops.mean(variances, axis=0) + ops.var(means, axis=0))


def clip_weights(weights: Iterable[keras.Variable], limit: float) -> None:
    for weight in weights:
        weight.assign(ops.clip(weight, -limit, limit))


class LeCam(keras.layers.Layer):
    """E relu(r - ema f)^2 + E relu(ema r - f)^2 for each critic (Tseng et al. 2021)."""

    def __init__(self, critic_count: int) -> None:
        super().__init__(name="lecam", dtype="float32")
        self.means = [self.add_weight((2,), "zeros", trainable=False) for _ in range(critic_count)]
        self.built = True

    def compute_loss(self, critic_index: int, real: tf.Tensor, fake: tf.Tensor) -> tf.Tensor:
        excesses = real - self.means[critic_index][1], self.means[critic_index][0] - fake
        return sum(ops.mean(ops.square(ops.relu(excess))) for excess in excesses)

    def update_means(self, critic_index: int, real: tf.Tensor, fake: tf.Tensor) -> None:
        current, means = ops.stack([ops.mean(real), ops.mean(fake)]), self.means[critic_index]
        means.assign(current + _LECAM_DECAY * (means - current))


class SpectralNorm(keras.layers.Layer):
    """Spectral normalisation (Miyato et al. 2018) of any critics, without rebuilding them.

    Gradients pass through sigma. Keras' layer overwrites the kernel, which is another algorithm.
    """

    def __init__(self, critics: Sequence[keras.Model], seed: int) -> None:
        super().__init__(name="spectral_norm", dtype="float32")
        initializer = keras.initializers.RandomNormal(stddev=1, seed=seed)
        kernels = list_kernels(*critics)
        self.vectors = [
            self.add_weight((k.shape[-1], 1), initializer, trainable=False) for k in kernels
        ]
        self._get_index = {id(kernel): index for index, kernel in enumerate(kernels)}.__getitem__
        self.built = True

    def update_vectors(self, critics: Sequence[keras.Model]) -> None:
        """Run one step of power iteration."""
        for kernel, vector in zip(list_kernels(*critics), self.vectors, strict=True):
            matrix = ops.reshape(kernel, (-1, kernel.shape[-1]))
            product = tf.matmul(matrix, matrix @ vector.value, transpose_a=True)
            # The second term preserves the vector for a kernel of zeros.
            vector.assign(tf.math.l2_normalize(product + 1e-12 * vector, epsilon=1e-30))

    @contextlib.contextmanager
    def normalize_kernels(self, critic: keras.Model) -> Iterator[None]:
        """Within this context, each kernel W reads as W / sigma(W)."""
        mapping = []
        for kernel in list_kernels(critic):
            vector = tf.math.l2_normalize(self.vectors[self._get_index(id(kernel))].value)
            product = ops.reshape(kernel, (-1, kernel.shape[-1])) @ vector
            mapping.append((kernel, kernel * ops.rsqrt(ops.sum(ops.square(product)) + 1e-12)))
        with keras.StatelessScope(mapping) as scope:
            yield
        for variable in critic.non_trainable_variables:  # Batch statistics and random state.
            if (value := scope.get_current_value(variable)) is not None:
                variable.assign(value)


def list_kernels(*critics: keras.Model) -> list[keras.Variable]:
    return [w for critic in critics for w in critic.trainable_weights if len(w.shape) > 1]
