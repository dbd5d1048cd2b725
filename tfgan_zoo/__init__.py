"""A GAN model zoo for TensorFlow and Keras 3.

`run` trains a generator, `load` opens one, `score` evaluates one, and `variants` holds the Keras
models.
"""

import os
import pkgutil
import platform
from typing import TYPE_CHECKING, Any

from tfgan_zoo import keras_registration
from tfgan_zoo.errors import ZooError

if TYPE_CHECKING:
    from tfgan_zoo import metrics, variants
    from tfgan_zoo.config.options import Option
    from tfgan_zoo.evaluation.comparison import run_comparison
    from tfgan_zoo.evaluation.scoring import score
    from tfgan_zoo.serving.export import export_generator
    from tfgan_zoo.serving.keras_models import load_networks
    from tfgan_zoo.serving.loading import load
    from tfgan_zoo.training.run import run

__version__ = "0.4.0"
__all__ = ["Option", "ZooError", "export_generator", "load", "load_networks", "metrics", "run"]
__all__ += ["run_comparison", "score", "variants"]

# TensorFlow disables oneDNN on x86 CPUs with only AVX2, where it speeds up training by 30%.
if platform.machine() in ("x86_64", "AMD64"):
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
keras_registration.register_classes()

_LAZY_ATTRIBUTES = {
    "Option": "config.options:Option",
    "export_generator": "serving.export:export_generator",
    "load": "serving.loading:load",
    "load_networks": "serving.keras_models:load_networks",
    "metrics": "metrics:",
    "run": "training.run:run",
    "run_comparison": "evaluation.comparison:run_comparison",
    "score": "evaluation.scoring:score",
    "variants": "variants:",
}


def __getattr__(name: str) -> Any:
    """Import on first use, because TensorFlow takes seconds and most commands never need it."""
    if name not in _LAZY_ATTRIBUTES:
        raise AttributeError(f"module 'tfgan_zoo' has no attribute {name!r}")
    return pkgutil.resolve_name(f"tfgan_zoo.{_LAZY_ATTRIBUTES[name]}")
