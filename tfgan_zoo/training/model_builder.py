"""Building a run's networks and compiled model from its resolved settings."""

import dataclasses
import inspect
import json
from collections.abc import Sequence
from typing import Any

import keras

from tfgan_zoo.config.options import is_custom_code
from tfgan_zoo.config.settings import Settings
from tfgan_zoo.data.dataset import Dataset
from tfgan_zoo.errors import ZooError
from tfgan_zoo.networks import backbones, factory
from tfgan_zoo.networks.architecture import Architecture
from tfgan_zoo.networks.mixture_prior import get_component_count
from tfgan_zoo.serving.keras_models import NetworkBuilder
from tfgan_zoo.specs import ImageSpec, create_data_spec
from tfgan_zoo.training.request import RunRequest
from tfgan_zoo.variants import batches, loader
from tfgan_zoo.variants.adversarial import AdversarialModel, has_sigmoid_output
from tfgan_zoo.variants.base import BaseGAN
from tfgan_zoo.variants.feature_matching import FeatureMatching
from tfgan_zoo.variants.frechet import FrechetLoss
from tfgan_zoo.variants.optimizers import build_optimizer


def build_architecture(settings: Settings, variant_class: Any, dataset: Dataset) -> Architecture:
    spec, class_count = dataset.spec, len(dataset.class_names) if settings.conditional else 0
    architecture = Architecture(
        "<python>" if is_custom_code(settings.network) else settings.network,
        *(spec.shape, settings.latent_size, settings.width, class_count),
        critic_outputs=settings.variant_options.get("features", variant_class.critic_outputs),
        components=get_component_count(len(dataset), class_count),
        gate_scale=settings.gate_scale or Architecture.gate_scale,
        anchor=settings.anchor,
        patch_head=settings.patch_head,
        critic_batch_norm=not (settings.gp or settings.dragan or settings.spectral_norm),
        packing=settings.packing,
        backbone=settings.backbone,
        smooth=isinstance(spec, ImageSpec) and max(spec.size) > 32,
        residual_mlp=settings.network == "mlp" and not isinstance(spec, ImageSpec),
        uniform_noise=settings.network == "maxout",
        premultiplied=isinstance(spec, ImageSpec) and spec.channels == 4,
    )
    if (task := variant_class.spec.task) != "generation":
        inputs = dataset.inputs or dataset
        translation = {"input_channels": inputs.spec.shape[2], "has_inverse": task == "unpaired"}
        scale = settings.variant_options.get("scale", 1)
        architecture = dataclasses.replace(architecture, latent_size=0, scale=scale, **translation)
    changes = variant_class.spec.configure_critic(settings.to_values(), class_count)
    return dataclasses.replace(architecture, **changes)


def build_model(
    settings: Settings,
    variant_class: Any,
    networks: Any,
    architecture: Architecture,
    precision: str,
    xla: bool,
) -> BaseGAN:
    """Call this within the scope of the distribution strategy that built the `networks`."""
    values = {name: getattr(settings, name) for name in BaseGAN.STEP_SETTINGS}
    values |= settings.variant_options
    sizes = {"classes": architecture.classes, "latent_size": architecture.latent_size}
    if settings.backbone != "none":
        path = backbones.download_weights(settings.backbone, "train without it: --backbone=none")
        backbone, is_generation = (
            backbones.load_backbone(settings.backbone, path, precision, omit_last_stage=True),
            not architecture.input_channels,
        )
        generators = keras.tree.flatten(networks[0])
        values["feature_matching"] = [
            FeatureMatching(backbone, architecture.shape, is_generation) for _ in generators
        ]
    if settings.frechet_weight:
        if not issubclass(variant_class, AdversarialModel):
            raise ZooError(
                f"--frechet_weight={settings.frechet_weight:g} needs a subclass of "
                f"AdversarialModel, not {variant_class.__name__}"
            )
        path = backbones.download_weights(settings.loss_backbone, "omit --frechet_weight")
        backbone = backbones.load_backbone(settings.loss_backbone, path, precision)
        values["frechet_loss"] = FrechetLoss(backbone, architecture.shape, settings.frechet_weight)
    model = variant_class(*networks, **sizes, **values)
    options = settings.momentum, settings.weight_decay, precision
    ramp = settings.final_momentum, settings.ramp_steps
    rates = settings.learning_rate, settings.critic_learning_rate
    model.compile(
        *(build_optimizer(settings.optimizer, x, *options, *ramp) for x in rates), jit_compile=xla
    )
    return model


def get_custom_builder(request: RunRequest) -> NetworkBuilder | None:
    """Return the function that builds the user's networks, or None for a built-in family."""
    if not is_custom_code(name := request.overrides.get("network", "")):
        return None
    source = request.objects.get("network") or loader.load_definition(
        name, inspect.isfunction, "functions"
    )

    def build_networks(architecture: Architecture) -> tuple[Any, Any]:
        if isinstance(source, Sequence):
            networks = source
        else:
            networks = source(architecture) if inspect.signature(source).parameters else source()
        models = keras.tree.flatten(networks)
        if not all(isinstance(model, keras.Model) for model in models) or len(networks) != 2:
            raise ZooError(
                f"--network={name} must give a Keras generator and critic, not {networks!r:.80}"
            )
        generator, critic = networks
        for model, create_inputs in (
            (generator, architecture.create_generator_inputs),
            (critic, architecture.create_critic_inputs),
        ):
            if isinstance(model, keras.Model) and not model.built:
                model(create_inputs()[0])
        if networks is source:
            generator, critic = keras.tree.map_structure(factory.clone_network, list(networks))
        return generator, critic

    return build_networks


def infer_network_settings(generators: Any) -> dict[str, Any]:
    """Return the settings that a Keras generator with declared inputs and outputs determines."""
    generator = keras.tree.flatten(generators)[0]
    if not getattr(generator, "inputs", None) or not batches.get_latent_size(generator):
        return {}
    spec, values = create_data_spec(generator.outputs[0].shape[1:]), {}
    if isinstance(spec, ImageSpec):
        values = {"image_size": spec.size, "channels": spec.channels}
    return values | {
        "latent_size": batches.get_latent_size(generator),
        "conditional": len(generator.inputs) > 1,
    }


def validate_custom_generator(generator: keras.Model, architecture: Architecture) -> Architecture:
    """Return `architecture` with the generator's own latent size."""
    if architecture.input_channels and architecture.backbone != "none":
        raise ZooError("--backbone needs the built-in translation networks")
    latent_size = batches.get_latent_size(generator) or architecture.latent_size
    architecture = dataclasses.replace(architecture, latent_size=latent_size)
    inputs = architecture.create_generator_inputs()[0]
    if getattr(generator, "inputs", None) and len(generator.inputs) != len(
        keras.tree.flatten(inputs)
    ):
        expected = "[latents, labels] with" if architecture.classes else "only latents without"
        raise ZooError(f"the generator must take {expected} --conditional")
    if (shape := tuple(generator(inputs).shape[1:])) != architecture.shape:
        raise ZooError(
            f"the generator's output has shape {shape}, and the data {architecture.shape}"
        )
    if architecture.has_images and has_sigmoid_output(generator):
        raise ZooError(
            "the generator must return images in [-1, 1]; replace its last sigmoid with tanh"
        )
    return architecture


def serialize_networks(networks: Any) -> list[Any] | None:
    """Return the Keras configs of custom networks, or None if they are not serialisable."""
    try:
        return json.loads(json.dumps(keras.saving.serialize_keras_object(list(networks))))
    except TypeError, NotImplementedError:
        return None
