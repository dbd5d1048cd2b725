"""Conversion to sRGB from an ICC profile, or from the nclx code points of ITU-T H.273."""

import functools
import io
from typing import Any

import numpy as np
from PIL import Image, ImageCms

_SRGB_CHROMATICITIES = (0.64, 0.33), (0.30, 0.60), (0.15, 0.06), (0.3127, 0.3290)
_SRGB_PRIMARIES, _UNSPECIFIED, _LINEAR, _PQ, _HLG = 1, 2, 8, 16, 18
_REFERENCE_WHITE_NITS = 203  # ITU-R BT.2408.
_TONE_MAPPING_KNEE = 0.75


def apply_icc_profile(image: Image.Image, profile: bytes) -> Image.Image:
    """Convert an image of mode L, RGB or CMYK."""
    transform = _build_transform(profile, image.mode)
    return transform.apply(image) if transform else image


@functools.lru_cache(maxsize=32)
def _build_transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    try:
        # Without its one-pixel cache, a transform is thread-safe.
        srgb, flags = ImageCms.createProfile("sRGB"), ImageCms.Flags.NOCACHE
        return ImageCms.buildTransform(io.BytesIO(profile), srgb, mode, "RGB", flags=flags)
    except ImageCms.PyCMSError:
        return None  # Editors leave profiles that do not match the pixels, and viewers ignore them.


def apply_nclx_profile(image: Image.Image, profile: dict[str, Any]) -> Image.Image:
    """Convert an image of mode L or RGB, given the profile as libheif reports it."""
    transfer = profile["transfer_characteristics"]
    has_srgb_primaries = profile["color_primaries"] in (_SRGB_PRIMARIES, _UNSPECIFIED)
    if has_srgb_primaries and transfer not in (_LINEAR, _PQ, _HLG):
        return image
    names = "red", "green", "blue", "white"
    chromaticities = [[profile[f"color_primary_{name}_{axis}"] for axis in "xy"] for name in names]
    source = _compute_rgb_to_xyz(_SRGB_CHROMATICITIES if has_srgb_primaries else chromaticities)
    matrix = np.linalg.solve(_compute_rgb_to_xyz(_SRGB_CHROMATICITIES), source).astype(np.float32)
    table = _decode_transfer(np.linspace(0, 1, 256), transfer).astype(np.float32)
    pixels = np.array(image.convert("RGB"))
    for rows in np.array_split(pixels, -(-pixels.size // 2**22)):
        linear = (table[rows] @ matrix.T).clip(0)
        if transfer in (_PQ, _HLG):  # Highlights above the knee are compressed towards white.
            excess = (linear - _TONE_MAPPING_KNEE).clip(0)
            linear += excess / (1 + excess / (1 - _TONE_MAPPING_KNEE)) - excess
        encoded = np.where(linear > 0.0031308, 1.055 * linear ** (1 / 2.4) - 0.055, 12.92 * linear)
        rows[:] = np.rint(255 * encoded.clip(0, 1))
    return Image.fromarray(pixels)


def _compute_rgb_to_xyz(chromaticities: Any) -> np.ndarray:
    x, y = np.transpose(chromaticities)
    xyz = np.stack([x, y, 1 - x - y]) / y
    return xyz[:, :3] * np.linalg.solve(xyz[:, :3], xyz[:, 3])


def _decode_transfer(values: np.ndarray, transfer: int) -> np.ndarray:
    """Return linear light, with reference white at 1. Other SDR curves are displayed as sRGB."""
    if transfer == _PQ:
        root = values ** (1 / 78.84375)
        ratio = (root - 0.8359375).clip(0) / (18.8515625 - 18.6875 * root)
        return 10_000 / _REFERENCE_WHITE_NITS * ratio ** (1 / 0.1593017578125)
    if transfer == _HLG:  # Reference white is at a signal of 0.75.
        upper = (np.exp((values - 0.55991073) / 0.17883277) + 0.28466892) / 12
        return np.where(values > 0.5, upper, values**2 / 3) / 0.26496256
    srgb = np.where(values > 0.04045, ((values + 0.055) / 1.055) ** 2.4, values / 12.92)
    return values if transfer == _LINEAR else srgb
