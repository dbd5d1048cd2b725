"""The GAN variants, each a `keras.Model` that overrides `train_step`."""

import pkgutil
from typing import Any

from tfgan_zoo.config.variant_specs import VARIANT_SPECS

_CLASS_PATHS = {
    spec.class_name.partition(":")[2]: spec.class_path for spec in VARIANT_SPECS.values()
}
_CLASS_PATHS["AdversarialModel"] = f"{__name__}.adversarial:AdversarialModel"
_CLASS_PATHS |= {name: f"{__name__}.base:{name}" for name in ("BaseGAN", "Losses")}
_CLASS_PATHS["TranslationModel"] = f"{__name__}.translation:TranslationModel"
__all__ = [*_CLASS_PATHS]


def __getattr__(name: str) -> Any:
    if name not in _CLASS_PATHS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return pkgutil.resolve_name(_CLASS_PATHS[name])
