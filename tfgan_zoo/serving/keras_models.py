"""Rebuilding the Keras generator and critic of a stored run or export."""

import dataclasses
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import keras
import numpy as np

from tfgan_zoo import runtime
from tfgan_zoo.config import catalog
from tfgan_zoo.config.options import is_custom_code
from tfgan_zoo.errors import ZooError, summarize_error
from tfgan_zoo.networks import factory
from tfgan_zoo.networks.architecture import Architecture
from tfgan_zoo.serving.servable import Servable
from tfgan_zoo.storage.checkpoints import list_checkpoints
from tfgan_zoo.storage.metadata import ModelMetadata
from tfgan_zoo.storage.run_directory import (
    RunDirectory,
    RunRecord,
    find_inverse_file,
    find_model_file,
    find_run,
)
from tfgan_zoo.variants import state
from tfgan_zoo.variants.base import BaseGAN
from tfgan_zoo.variants.regularizers import list_kernels

type NetworkBuilder = Callable[[Architecture], tuple[Any, Any]]
_log = logging.getLogger(__name__)


class Networks(NamedTuple):
    generator: keras.Model
    """With the EMA weights, as exported. Its images are in [-1, 1]."""
    critic: keras.Model | None
    """None for an export, which holds no critic."""


def load_networks(model: str | Path) -> Networks:
    """Return the float32 Keras networks of a run, an export, a SavedModel or a pretrained name."""
    return load_stored_networks(model)[0]


def load_stored_networks(
    model: str | Path, build_networks: NetworkBuilder | None = None
) -> tuple[Networks, ModelMetadata]:
    """`build_networks` builds a run's custom networks, in place of their stored configs."""
    runtime.enable_memory_growth()
    path = catalog.resolve_model(model)
    if (match := find_run(path)) and (match[1] or list_checkpoints(match[0].checkpoints)):
        variant, metadata = _load_checkpoint(*match, build_networks)
        return Networks(variant.averaged_generator(), variant.critic), metadata
    servable = load_servable(path)
    if not servable.metadata.network:
        raise ZooError(f"{model} has custom networks, which only its run can rebuild")
    generator = factory.build_generator(Architecture.from_record(servable.metadata.network))
    generator.set_weights(servable.get_weights())
    return Networks(generator, None), servable.metadata


def load_servable(model: str | Path) -> Servable:
    """Return the generator that `load` gives, in a form that can be exported."""
    path = catalog.resolve_model(model)
    if exported := find_model_file(path, ("saved_model",)):
        if exported.is_file():
            raise ZooError(f"{exported} cannot be converted or trained; name its run or SavedModel")
        inverse = find_inverse_file(exported)
        return dataclasses.replace(
            Servable.load(exported), inverse=Servable.load(inverse) if inverse else None
        )
    if not (match := find_run(path)):
        raise ZooError(f"{path} is not a run, and has no SavedModel")
    variant, metadata = _load_checkpoint(*match)
    _log.info("Using the checkpoint of step %d in %s.", metadata.training["exported_step"], path)
    return create_servable(variant, metadata)


def create_servable(
    model: BaseGAN, metadata: ModelMetadata, into: keras.Model | None = None
) -> Servable:
    """Wrap the model's EMA generator, and its inverse if it has one."""
    servable = Servable.from_keras(model.averaged_generator(into), metadata)
    if not metadata.translation.get("has_inverse"):
        return servable
    inverse_metadata = dataclasses.replace(
        metadata,
        translation=metadata.translation | {"has_inverse": False},
        training=metadata.training | {"is_inverse": True},
    )
    inverse = Servable.from_keras(model.averaged_generator(index=1), inverse_metadata)
    return dataclasses.replace(servable, inverse=inverse)


def _load_checkpoint(
    run: RunDirectory, best: bool, build_networks: NetworkBuilder | None = None
) -> tuple[BaseGAN, ModelMetadata]:
    runtime.enable_memory_growth()
    record, selection = run.read_record(), run.select_checkpoint(best)
    if not record or not selection:
        raise ZooError(f"the run in {run.root} has no checkpoint of a trained generator")
    architecture, (checkpoint, metadata) = Architecture.from_record(record.network), selection
    if not is_custom_code(architecture.network):
        networks = factory.build_networks(architecture)
    else:
        networks = build_networks(architecture) if build_networks else _deserialize_networks(record)
    # The networks and their EMA need none of the variant's code, which may be the user's.
    sizes: dict[str, Any] = {
        "latent_size": architecture.latent_size,
        "classes": architecture.classes,
    }
    model = BaseGAN(*networks, **sizes, average=record.settings.average)
    state.restore_state(model, checkpoint, state.NETWORK_GROUPS)
    for kernel in list_kernels(model.critic) if record.settings.spectral_norm else ():
        kernel.assign(
            kernel / (np.linalg.norm(kernel.numpy().reshape(-1, kernel.shape[-1]), 2) + 1e-12)
        )
    return model, metadata


def _deserialize_networks(record: RunRecord) -> Any:
    try:
        generator, critic = keras.saving.deserialize_keras_object(
            record.keras_networks, safe_mode=True
        )
    except (TypeError, ValueError) as error:
        raise ZooError(
            f"cannot rebuild --network={record.settings.network} without its code "
            f"({summarize_error(error)[:100]}); resume the run to export it, "
            "or register its classes with Keras"
        ) from error
    return generator, critic
