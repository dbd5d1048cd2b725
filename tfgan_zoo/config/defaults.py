"""Defaults that depend on the data's shape and size, the network and the variant."""

import math
from typing import Any

from tfgan_zoo.config.options import is_custom_code
from tfgan_zoo.config.settings import (
    Settings,
    get_default_values,
    merge_settings,
    validate_settings,
)
from tfgan_zoo.config.variant_specs import Values, VariantSpec
from tfgan_zoo.errors import ZooError
from tfgan_zoo.specs import DataSpec, ImageSpec

DEFAULT_MOMENTUM, DEFAULT_AVERAGE = 0.5, 0.05
_MAX_THUMBNAIL_SIDE = 40
MIN_IMAGES_FOR_PCA = 512
"""With fewer distinct images, principal components would identify the training images."""
_LEARNING_RATES = {"muon": 2e-3, "adam": 1e-3, "rmsprop": 5e-4, "sgd": 0.05}
_MIN_HELD_OUT, _MAX_HELD_OUT_VALUES = 16, 2**22
_BASE_DEFAULTS = {
    **dict.fromkeys(("r1", "r2", "gp", "dragan", "anchor"), 0.0),
    **{"moment_weight": 0.0, "reconstruction_weight": 0.0, "adversarial_weight": 1.0},
    **{"decay": 0.3, "average": DEFAULT_AVERAGE},
    **{"gp_interval": 1, "spectral_norm": False, "patch_head": False, "shift": 0},
    **{"optimizer": "adam", "momentum": DEFAULT_MOMENTUM, "learning_rate_multipliers": (1.0, 1.0)},
}
# A residual critic is expensive, and diverges without R1 and a lower learning rate.
_RESIDUAL_DEFAULTS = {"optimizer": "muon", "learning_rate_multipliers": (0.5, 0.5), "r1": 0.5}
_NETWORK_DEFAULTS: dict[str, Values] = {
    "fast": {"optimizer": "muon", "anchor": 0.1, "r1": 0.05, "gp_interval": 4},
    "photo": {"optimizer": "muon", "learning_rate_multipliers": (0.3, 0.3), "r1": 0.05},
    "unet": {"optimizer": "muon", "learning_rate_multipliers": (0.3, 0.3)},
    "resnet": _RESIDUAL_DEFAULTS,
    "stylegan": _RESIDUAL_DEFAULTS,
    # Narrow modes need a steep generator, which Muon reaches soonest, and a long decay.
    "point_mlp": {"momentum": 0.0, "decay": 0.8, "average": 0.01}
    | {"learning_rate_multipliers": (0.5, 1.0)},
}
"""Loss weights here and in `VariantSpec.network_defaults` are for 28x28 grey images."""
_BACKBONE_DEFAULTS = {
    **{"moment_weight": 3.0, "reconstruction_weight": 4.0, "adversarial_weight": 0.2},
    **{"batch_size": 4, "momentum": 0.4, "decay": 0.5, "average": 0.1, "patch_head": True},
    **{"r1": 0.0, "shift": 0, "augment": "off"},
}


def resolve_defaults(
    overrides: Values, spec: VariantSpec, data_spec: DataSpec, example_count: int
) -> Settings:
    values = get_default_values(spec) | dict(overrides)
    selection = _select_networks(values, spec, data_spec)
    values, overrides, network = (
        values | selection,
        {**overrides, **selection},
        selection["network"],
    )
    _validate_for_data(values, spec, data_spec, example_count)
    if network == "mlp" and not isinstance(data_spec, ImageSpec):
        network = "point_mlp"
    defaults: dict[str, Any] = {**_BASE_DEFAULTS, **_NETWORK_DEFAULTS.get(network, {})}
    variant_defaults = {**spec.defaults, **spec.network_defaults.get(network, {})}
    code_size = spec.configure_critic(values, 0).get("auxiliary_outputs", 0)
    if isinstance(data_spec, ImageSpec):
        defaults |= _get_image_defaults(values, data_spec, example_count, code_size)
        if spec.task != "generation":
            defaults |= {"augment": "off", "batch_size": 4}
        if values["backbone"] != "none":
            defaults |= _BACKBONE_DEFAULTS
            variant_defaults |= spec.backbone_defaults or {}
        defaults = merge_settings(defaults, variant_defaults)
        # Without principal components, the mixture prior has no image to anchor a sample to.
        defaults["anchor"] *= (example_count >= MIN_IMAGES_FOR_PCA) / data_spec.channels
    else:
        defaults |= _get_point_defaults(values, data_spec, example_count, code_size)
        defaults = merge_settings(defaults, variant_defaults)
        defaults["anchor"] *= 100
        if network != "point_mlp":
            defaults["learning_rate_multipliers"] = 0.1, 1.0
    for name in ("r1", "r2"):  # The same change to more values needs a smaller gradient on each.
        defaults[name] *= max(1, data_spec.value_count / 784)
    # One-centred and zero-centred penalties conflict, and the user's choice takes precedence.
    selected = overrides if any(map(overrides.get, ("r1", "r2", "gp", "dragan"))) else defaults
    if selected.get("gp") or selected.get("dragan"):
        defaults |= {"r1": 0.0, "r2": 0.0}
    defaults["batch_size"] = -(-defaults["batch_size"] // values["packing"]) * values["packing"]
    generator_multiplier, critic_multiplier = defaults.pop("learning_rate_multipliers")
    values = get_default_values(spec) | {"steps": None} | merge_settings(defaults, overrides)
    rate = values["learning_rate"] or _LEARNING_RATES[values["optimizer"]] * generator_multiplier
    derived = {
        "learning_rate": rate,
        "critic_learning_rate": rate * (critic_multiplier / generator_multiplier),
        "weight_decay": 0.05 if values["optimizer"] == "muon" else 0.0,
        **spec.derive_defaults(values),
    }
    values |= {name: value for name, value in derived.items() if values[name] is None}
    validate_settings(values, spec)
    return Settings.from_values(values)


def _select_networks(values: Values, spec: VariantSpec, data_spec: DataSpec) -> dict[str, str]:
    network, backbone = values["network"], values["backbone"]
    is_large = (
        isinstance(data_spec, ImageSpec) and math.prod(data_spec.size) > _MAX_THUMBNAIL_SIDE**2
    )
    # Settings of the pixel critic and the mixture prior select those.
    uses_pixels = bool(
        values["packing"] > 1
        or values["shift"]
        or values["anchor"]
        or values["gate_scale"]
        or values["augment"] not in (None, "off")
    )
    # On RGBA drawings, a backbone gives translucent outlines and the pixel critic solid ones.
    uses_pixels |= spec.task == "generation" and data_spec.shape[2:] == (4,) and not network
    if not backbone:
        is_default = is_large and spec.backbone_defaults is not None and not uses_pixels
        backbone = "resnet18" if is_default and network in (None, "photo", "unet") else "none"
    default_network = (
        "unet" if spec.task != "generation" else "fast" if backbone == "none" else "photo"
    )
    return {"network": network or default_network, "backbone": backbone}


def _get_held_out_count(data_spec: DataSpec, example_count: int, maximum: int) -> int:
    """A twentieth of the examples, or 0 if `_MIN_HELD_OUT` would be over a tenth."""
    if example_count < 10 * _MIN_HELD_OUT:
        return 0
    maximum = min(maximum, _MAX_HELD_OUT_VALUES // data_spec.value_count)
    return max(_MIN_HELD_OUT, min(example_count // 20, maximum))


def _get_image_defaults(
    values: Values, data_spec: ImageSpec, example_count: int, code_size: int
) -> Values:
    side, network = math.sqrt(math.prod(data_spec.size)), values["network"]
    held_out = _get_held_out_count(data_spec, example_count, 512)
    has_validation = held_out if values["held_out"] is None else values["held_out"]
    is_small = side <= _MAX_THUMBNAIL_SIDE and network not in ("resnet", "stylegan")
    small_batch_size = 64 if network == "fast" else 128
    return {
        "image_size": data_spec.size,
        "channels": data_spec.channels,
        "held_out": held_out,
        # Every critic overfits a set that is too small for a validation split.
        "augment": "adaptive" if has_validation else "off" if held_out else "diffaugment",
        "latent_size": 12 + code_size if network == "photo" else 128,
        "batch_size": small_batch_size if is_small else 32 if side <= 128 else 16,
        "gate_scale": 8.0 if network == "fast" else None,
        "patch_head": network in ("fast", "photo"),
        "shift": (2 if side <= _MAX_THUMBNAIL_SIDE else 4) if network in ("fast", "photo") else 0,
        "seconds": min(60.0 * max(2, round(2 * (side / 32) ** 2)), 600.0),
    }


def _get_point_defaults(
    values: Values, data_spec: DataSpec, example_count: int, code_size: int
) -> Values:
    # The mlp separates modes soonest if its latent has no more entries than a point.
    latent_sizes = {"fast": 128, "mlp": min(data_spec.value_count, 128) + code_size}
    return {
        "held_out": _get_held_out_count(data_spec, example_count, 2500),
        "augment": "off",
        "latent_size": latent_sizes.get(values["network"], 8 + code_size),
        "batch_size": 256,
        "optimizer": "muon" if values["network"] == "mlp" else "adam",
        "seconds": 60.0,
    }


def _validate_for_data(
    values: Values, spec: VariantSpec, data_spec: DataSpec, example_count: int
) -> None:
    network, has_backbone = values["network"], values["backbone"] != "none"
    if not isinstance(data_spec, ImageSpec):
        names = ["image_size", "channels", "patch_head", "gate_scale", "frechet_weight"]
        names = [name for name in names if values[name]]
        names += ["backbone"] * has_backbone
        for name in names + ["network"] * (network in ("photo", "dcgan", "resnet", "stylegan")):
            raise ZooError(f"--{name}={values[name]} needs images, not {data_spec.describe()}")
    if not is_custom_code(network) and (network == "unet") != (spec.task != "generation"):
        raise ZooError(f"--network={network} does not suit --variant={values['variant']}; omit it")
    if spec.task != "generation" and (
        values["conditional"] or values["frechet_weight"] or values["augment"] == "adaptive"
    ):
        raise ZooError(
            f"--variant={values['variant']} excludes --conditional, --frechet_weight "
            "and --augment=adaptive"
        )
    source = "custom networks" if is_custom_code(network) else network
    for name in filter(values.get, ("anchor", "gate_scale") if network != "fast" else ()):
        raise ZooError(f"--{name}={values[name]} belongs to --network=fast, not {source}")
    if values["patch_head"] and network not in ("fast", "photo") and not has_backbone:
        raise ZooError(f"--patch_head=True belongs to --network=fast or photo, not {source}")
    if (values["held_out"] or 0) > example_count // 2:
        raise ZooError(
            f"--held_out={values['held_out']} is over half of {example_count:,} examples"
        )
