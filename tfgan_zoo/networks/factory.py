"""Building, initialising and cloning networks, and naming their variables."""

import collections
import contextlib
import re
from collections.abc import Callable, Iterator
from typing import Any

import keras
import numpy as np

from tfgan_zoo.data.dataset import Dataset
from tfgan_zoo.errors import ZooError, summarize_error
from tfgan_zoo.networks import dcgan, dense, fast, photo, resnet, stylegan, unet
from tfgan_zoo.networks.architecture import Architecture

_BUILDERS: dict[str, tuple[Callable[[Architecture], keras.Model], ...]] = {
    "fast": (fast.build_generator, fast.build_critic),
    "photo": (photo.build_generator, fast.build_critic),
    "unet": (unet.build_generator, unet.build_patch_critic),
    "dcgan": (dcgan.build_generator, dcgan.build_critic),
    "resnet": (resnet.build_generator, resnet.build_critic),
    "stylegan": (stylegan.build_generator, resnet.build_critic),
    "mlp": (dense.build_mlp_generator, dense.build_mlp_critic),
    "maxout": (dense.build_maxout_generator, dense.build_maxout_critic),
}


def build_generator(architecture: Architecture, precision: str = "float32") -> keras.Model:
    with use_precision(precision):
        return _BUILDERS[architecture.network][0](architecture)


def build_critic(architecture: Architecture, precision: str = "float32") -> keras.Model:
    with use_precision(precision):
        if architecture.backbone != "none":
            return photo.build_feature_critic(architecture)
        return _BUILDERS[architecture.network][1](architecture)


def build_networks(architecture: Architecture, precision: str = "float32") -> tuple[Any, Any]:
    """Return the generator and critic, or a list of each if there are two directions."""
    if not architecture.has_inverse:
        return build_generator(architecture, precision), build_critic(architecture, precision)
    generators = [build_generator(architecture, precision) for _ in range(2)]
    return generators, [build_critic(architecture, precision) for _ in range(2)]


@contextlib.contextmanager
def use_precision(precision: str) -> Iterator[None]:
    previous = keras.config.dtype_policy()
    keras.config.set_dtype_policy(precision if precision == "float32" else f"mixed_{precision}")
    try:
        yield
    finally:
        keras.config.set_dtype_policy(previous)


def initialize_from_data(
    network: keras.Model, dataset: Dataset, seed: int = 0, indices: np.ndarray | None = None
) -> None:
    """Set the weights that are statistics of the examples at `indices`."""
    rng = np.random.default_rng(seed)
    shuffled = rng.permutation(np.arange(len(dataset)) if indices is None else indices)
    for layer in (network, *network.layers):
        if hasattr(layer, "initialize_from_data"):
            layer.initialize_from_data(dataset, shuffled, rng)


def clone_network(network: keras.Model, float32: bool = False) -> keras.Model:
    """Return a copy with the same weights and layer names."""

    def clone_layer(layer: keras.Layer) -> keras.Layer:
        # Keras refuses to deserialise a Lambda, which has no state to copy.
        is_lambda = isinstance(layer, keras.layers.Lambda)
        return layer if is_lambda else type(layer).from_config(layer.get_config())

    try:
        if isinstance(network, keras.Sequential | keras.Function):
            clone = keras.models.clone_model(network, clone_function=clone_layer, recursive=True)
        else:
            clone = keras.models.clone_model(network)
        for layer in clone._flatten_layers() if float32 else ():
            layer.dtype_policy = "float32"
        if not clone.built and (build_config := network.get_build_config()):
            clone.build_from_config(build_config)
        clone.set_weights(network.get_weights())
    except (TypeError, ValueError, NotImplementedError) as error:
        raise ZooError(
            f"cannot clone the Keras model {network.name!r} ({summarize_error(error)}); "
            "implement get_config() in its custom classes"
        ) from error
    return clone


def name_variables(layer: keras.Layer, prefix: str) -> dict[int, str]:
    """Map the id of each variable under `layer` to a path that is the same in every process.

    Keras numbers unnamed layers by a global counter, so they are renumbered within their parent.
    """
    counts: collections.Counter[str] = collections.Counter()

    def get_path(item: Any) -> str:
        stem = re.sub(r"_\d+$", "", item.name)
        counts[stem] += 1
        return f"{prefix}/{stem}" + (f"_{counts[stem] - 1}" if counts[stem] > 1 else "")

    variables = [*layer._trainable_variables, *layer._non_trainable_variables]
    variables += [generator.state for generator in layer._seed_generators]
    names = {id(variable): get_path(variable) for variable in variables}
    for child in layer._layers:
        names = name_variables(child, get_path(child)) | names
    return names
