"""How far generated examples are from real ones. All but the extractors is NumPy."""

from tfgan_zoo.metrics.divergences import jsd, kl

__all__ = ["jsd", "kl"]
