"""The settings that all variants share: the source of flags, preset keys and settings.json."""

import dataclasses
import typing
from collections.abc import Iterator, Mapping
from typing import Any

from tfgan_zoo.config.catalog import BUNDLED_DATASET
from tfgan_zoo.config.options import Option
from tfgan_zoo.config.variant_specs import VARIANT_SPECS, Values, VariantSpec
from tfgan_zoo.errors import ZooError, make_unknown_name_error

MIN_IMAGE_SIDE, MAX_IMAGE_SIDE = 4, 1024
BUDGET_SETTINGS = ("steps", "seconds")
RUNTIME_SETTINGS = ("precision", "xla", "checkpoint_seconds", "allow_copies")
"""Settings that may change when a run resumes."""


def _define(default: Any, *arguments: Any, **keywords: Any) -> Any:
    option = Option(default, *arguments, **keywords)
    return dataclasses.field(default=default, metadata={"option": option})


@dataclasses.dataclass(frozen=True)
class Settings:
    """The resolved settings of a run. `resolve_defaults` replaces the defaults of None."""

    variant: str = _define(
        "gan", "The objective, or FILE.py:CLASS.", choices=tuple(VARIANT_SPECS), accepts_code=True
    )
    dataset: str = _define(
        BUNDLED_DATASET, "A built-in name, tfds:NAME, or a directory, .zip, .npy or .npz."
    )
    steps: int | None = _define(None, "The total budget in generator updates.", 1)
    seconds: float | None = _define(
        None, "The total budget in training time. Default: depends on the image size.", 1e-3
    )
    seed: int = _define(0, "Determines the initial weights, the noise and the data order.", 0)
    batch_size: int = _define(None, "Examples per update, over all devices.", 2, 2**16)
    conditional: bool = _define(False, "Train a generator that takes a class.")
    init_from: str | None = _define(None, "A run, export or pretrained model to fine-tune.")
    held_out: int = _define(
        None, "The number of validation examples. Default: a twentieth, within limits.", 0, 10_000
    )

    image_size: tuple[int, int] | None = _define(
        None, "HxW, or one number. Default: from the data.", MIN_IMAGE_SIDE, MAX_IMAGE_SIDE
    )
    channels: int | None = _define(
        None, "Grey, RGB or RGBA. Default: from the data.", choices=(1, 3, 4)
    )
    fit: str = _define("crop", "How other aspect ratios are resized.", choices=("crop", "pad"))

    network: str = _define(
        None,
        "The networks, or FILE.py:FUNCTION that builds them. Default: depends on the image size.",
        choices=("fast", "photo", "unet", "dcgan", "resnet", "stylegan", "mlp", "maxout"),
        accepts_code=True,
    )
    width: float = _define(1.0, "Multiplies the networks' widths.", 0.05, 16)
    latent_size: int = _define(None, "The length of a latent vector.", 1, 4096)
    anchor: float = _define(None, "The weight that ties samples to the mixture prior's.", 0)
    gate_scale: float | None = _define(
        None, "How sharply the mixture prior selects a component. Lower is smoother.", 1, 1e4
    )
    patch_head: bool = _define(None, "Give the critic a second head, which scores patches.")

    backbone: str = _define(
        None,
        "The frozen network whose features are matched. Default: resnet18 for large images.",
        choices=("resnet18", "none"),
    )
    moment_weight: float = _define(None, "The weight of matching the backbone's moments.", 0)
    reconstruction_weight: float = _define(None, "The weight of matching one image's features.", 0)
    frechet_weight: float = _define(
        0.0, "The weight of the Fréchet distance on ResNet-18's features, for fine-tuning.", 0
    )
    adversarial_weight: float = _define(
        None, "The weight of the critic in the generator's loss.", 0
    )

    optimizer: str = _define(
        None, "Default: depends on the network.", choices=("muon", "adam", "rmsprop", "sgd")
    )
    learning_rate: float = _define(None, "The generator's peak learning rate.", 1e-12)
    critic_learning_rate: float = _define(
        None, "The critic's peak learning rate. Default: proportional to the generator's.", 1e-12
    )
    momentum: float = _define(None, "Momentum, which for Adam is beta 1.", 0, 0.9999)
    final_momentum: float | None = _define(
        None, "With sgd, the momentum after a linear ramp. Default: no ramp.", 0, 0.9999
    )
    ramp_steps: int = _define(125_000, "The number of updates in the momentum's ramp.", 1)
    half_life: int = _define(0, "The steps in which learning rates halve, or 0 for never.", 0)
    weight_decay: float = _define(None, "Decoupled decay of kernels.", 0, 10)
    decay: float = _define(
        None, "The final fraction of the budget, in which rates fall to 0.", 0, 1
    )
    average: float = _define(None, "The EMA's window, as a fraction of the steps so far.", 0, 1)
    critic_steps: int = _define(1, "Critic updates, on new batches, per generator update.", 1, 100)
    updates: str = _define(
        "simultaneous",
        "Both updates from one forward pass, or each from its own.",
        choices=("simultaneous", "alternating"),
    )
    generator_real_batches: int = _define(
        1, "The number of real batches in an alternating generator update.", 1, 100
    )

    r1: float = _define(None, "The weight of the zero-centred gradient penalty at real data.", 0)
    r2: float = _define(None, "The weight of the same penalty at generated data.", 0)
    r1_interval: int = _define(8, "Apply R1 and R2 every this many steps, scaled to match.", 1)
    gp: float = _define(None, "The weight of WGAN-GP's one-centred gradient penalty.", 0)
    dragan: float = _define(None, "The weight of the same penalty near real data.", 0)
    gp_interval: int = _define(None, "As --r1_interval, for --gp and --dragan.", 1)
    spectral_norm: bool = _define(None, "Divide the critic's kernels by their spectral norms.")
    lecam: float = _define(0.0, "The weight of the LeCam regulariser.", 0)
    packing: int = _define(1, "The number of examples in each critic input (PacGAN).", 1, 64)
    shift: int = _define(None, "The maximum random shift of the critic's input, in pixels.", 0)
    augment: str = _define(
        None,
        "Colour, translation and cutout: while the critic overfits, always, or never.",
        choices=("adaptive", "diffaugment", "off"),
    )

    precision: str = _define(
        "auto",
        "The compute dtype. Weights and exports are float32.",
        choices=("auto", "float32", "bfloat16", "float16"),
    )
    xla: bool | None = _define(None, "Compile the step with XLA. Default: on a single GPU.")
    checkpoint_seconds: float = _define(20.0, "The training time between checkpoints.", 0)
    allow_copies: bool = _define(False, "Export a generator even if it copies training images.")

    variant_options: Values = dataclasses.field(default_factory=dict)

    @classmethod
    def from_values(cls, values: Values) -> Settings:
        shared = {
            n: SHARED_OPTIONS[n].parse(n, v) for n, v in values.items() if n in SHARED_OPTIONS
        }
        return cls(**shared, variant_options={n: v for n, v in values.items() if n not in shared})

    def to_values(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in SHARED_OPTIONS} | dict(self.variant_options)

    @property
    def loss_backbone(self) -> str:
        """The frozen network in the loss, which must not score the run, or "none"."""
        return "resnet18" if self.frechet_weight else self.backbone

    def describe_budget(self) -> str:
        return f"--steps={self.steps}" if self.steps else f"--seconds={self.seconds:g}"


def _get_option(field: dataclasses.Field[Any]) -> Option:
    annotation = next(iter(typing.get_args(field.type)), field.type)  # `int | None` -> `int`
    kind: Any = typing.get_origin(annotation) or annotation
    return dataclasses.replace(field.metadata["option"], kind=kind)


SHARED_OPTIONS = {f.name: _get_option(f) for f in dataclasses.fields(Settings) if f.metadata}


def list_variants_with_option(name: str) -> list[str]:
    return [variant for variant, spec in VARIANT_SPECS.items() if name in spec.options]


def get_default_values(spec: VariantSpec) -> dict[str, Any]:
    options = {**SHARED_OPTIONS, **spec.options}
    return {name: option.default for name, option in options.items()} | dict(spec.defaults)


def parse_overrides(overrides: Values, spec: VariantSpec) -> dict[str, Any]:
    """Parse the user's settings for a variant. A value of None selects the default."""
    options = {**SHARED_OPTIONS, **spec.options}
    for name in overrides.keys() - options:
        if variants := list_variants_with_option(name):
            variant = overrides.get("variant") or Settings.variant
            raise ZooError(f"--{name} belongs to --variant={' or '.join(variants)}, not {variant}")
        raise make_unknown_name_error("setting", name, options)
    return {n: options[n].parse(n, value) for n, value in overrides.items() if value is not None}


def merge_settings(*layers: Values) -> dict[str, Any]:
    """Later layers take precedence, and a later budget replaces an earlier one of either kind."""
    merged: dict[str, Any] = {}
    for layer in layers:
        if any(layer.get(name) is not None for name in BUDGET_SETTINGS):
            merged = {name: value for name, value in merged.items() if name not in BUDGET_SETTINGS}
        merged |= {name: value for name, value in layer.items() if value is not None}
    return merged


def validate_settings(values: Mapping[str, Any], spec: VariantSpec) -> None:
    """Raise on conflicting settings. A setting that is None or absent is not resolved yet."""
    for message in (*spec.find_conflicts(values), *_find_conflicts(values)):
        raise ZooError(message)


def _find_conflicts(values: Values) -> Iterator[str]:
    get = values.get
    if get("steps") and get("seconds"):
        yield f"set --steps={get('steps')} or --seconds={get('seconds'):g}, not both"
    if (count := get("generator_real_batches") or 1) > 1 and get("updates") != "alternating":
        yield f"--generator_real_batches={count} needs --updates=alternating"
    if get("final_momentum") is not None and (
        get("optimizer") not in (None, "sgd") or get("momentum") == 0
    ):
        yield f"--final_momentum={get('final_momentum'):g} needs --optimizer=sgd and a --momentum"
    for one_centered in filter(get, ("gp", "dragan")):
        for zero_centered in filter(get, ("r1", "r2")):
            yield (
                f"--{one_centered}={get(one_centered):g} (target gradient norm 1) conflicts with "
                f"--{zero_centered}={get(zero_centered):g} (target 0); set one of them to 0"
            )
    if (packing := get("packing") or 1) > 1 and get("conditional"):
        yield f"--packing={packing} would mix classes in one input, so it excludes --conditional"
    if (get("batch_size") or 0) % packing:
        yield f"--packing={packing} must divide --batch_size={get('batch_size')}"
    if get("backbone") == "none":
        for name in filter(get, ("moment_weight", "reconstruction_weight")):
            yield f"--{name}={get(name):g} needs a --backbone"
    elif get("backbone") and (packing > 1 or get("shift") or get("augment") not in (None, "off")):
        yield f"--backbone={get('backbone')} excludes --packing, --shift and --augment"
    if get("held_out") == 1:
        yield "--held_out must be 0, or at least 2, not 1"
    if get("augment") == "adaptive" and get("held_out") == 0:
        yield "--augment=adaptive measures overfitting on validation examples, but --held_out=0"
