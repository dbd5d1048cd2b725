"""Decoding one image file to upright sRGB pixels, and resizing it.

Each format has one decoder. libvips reads PNG and TIFF, because Pillow rejects PNGs with large or
malformed metadata and many TIFF layouts, and ignores 16-bit transparency. Pillow reads the others:
libvips' wheels lack HEIC, BMP, PPM and JPEG 2000, and upsample AVIF's chroma less accurately.
"""

import logging
import re
import warnings
from pathlib import Path
from typing import IO, Any

import numpy as np
import pillow_heif
import pyvips
from PIL import Image, ImageOps

from tfgan_zoo.data import color
from tfgan_zoo.errors import ZooError, summarize_error

type BinaryFile = IO[bytes]

MAX_PIXELS = 256_000_000
_PILLOW_FORMATS = ("JPEG", "WEBP", "BMP", "GIF", "AVIF", "HEIF", "PPM", "JPEG2000")
_VIPS_LOADERS = {"PNG": pyvips.Image.pngload_buffer, "TIFF": pyvips.Image.tiffload_buffer}
_RANGE_TOLERANCE = 1e-3

pillow_heif.register_heif_opener()
pyvips.cache_set_max(0)
logging.getLogger("pyvips").setLevel(logging.ERROR)
# Pillow warns above its limit and raises above twice that, before it decodes anything.
Image.MAX_IMAGE_PIXELS = MAX_PIXELS // 2
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)

SUFFIXES = tuple(
    suffix
    for suffix, name in Image.registered_extensions().items()
    if name in (*_PILLOW_FORMATS, *_VIPS_LOADERS)
)


def read_image_file(path: Path, min_side: int | None = None) -> Image.Image:
    with path.open("rb") as file:
        try:
            return decode_image(file, min_side)
        except Exception as error:  # Each decoder raises its own types on corrupt input.
            is_unknown = isinstance(error, Image.UnidentifiedImageError)
            cause = "" if is_unknown else f": {summarize_error(error)}"
            raise ZooError(f"{path} is not a readable image{cause}") from error


def decode_image(file: BinaryFile, min_side: int | None = None) -> Image.Image:
    """Return the image in mode L, RGB or RGBA. A JPEG may be reduced, to at least `min_side`.

    Its `info["full_size"]` is the size before that.
    """
    signature = file.read(32)
    file.seek(0)
    # Pillow's registry has a signature test for each format.
    matches = (name for name in _VIPS_LOADERS if (test := Image.OPEN[name][1]) and test(signature))
    name = next(matches, None)
    try:
        image = _decode_with_vips(file, name) if name else _decode_with_pillow(file, min_side)
    except Image.DecompressionBombError as error:
        raise ZooError(f"it has more than the limit of {MAX_PIXELS:,} pixels") from error
    except pyvips.Error as error:
        raise ZooError(error.detail.strip() or error.message) from error
    converted = _convert_to_srgb(image)
    converted.info["full_size"] = image.info.get("full_size", image.size)
    return converted


def _decode_with_pillow(file: BinaryFile, min_side: int | None) -> Image.Image:
    image: Image.Image = Image.open(file, formats=_PILLOW_FORMATS)
    full_size = image.size
    if min_side:
        image.draft(None, (min_side, min_side))
    if image.format == "AVIF":
        image = _apply_avif_properties(image, file)
    stored_size = image.size
    ImageOps.exif_transpose(image, in_place=True)
    if image.format == "JPEG":
        image.info["full_size"] = full_size if image.size == stored_size else full_size[::-1]
    if image.mode == "F" or image.mode.startswith("I"):  # Pillow's conversion would clip these.
        return Image.fromarray(_reduce_bit_depth(np.asarray(image)))
    return image


def _apply_avif_properties(image: Image.Image, file: BinaryFile) -> Image.Image:
    """Pillow ignores AVIF's nclx profile and crop box. libheif reads the container for both."""
    file.seek(0)
    container = pillow_heif.open_heif(content := file.read())
    image.info["nclx_profile"] = container.info.get("nclx_profile")
    for match in re.finditer(rb"\0\0\0\x28clap(.{32})", content, re.DOTALL):
        width, height, x, y = np.divide(*np.frombuffer(match[1], ">i4").reshape(4, 2).T)
        if sorted((width, height)) == sorted(container.size):  # A thumbnail has its own box.
            left, top = int((image.width - width) / 2 + x), int((image.height - height) / 2 + y)
            return image.crop((left, top, left + width, top + height))
    return image


def _decode_with_vips(file: BinaryFile, format_name: str) -> Image.Image:
    source = _VIPS_LOADERS[format_name](
        file.read(), fail_on="error", unlimited=format_name == "PNG"
    )
    if source.width * source.height > MAX_PIXELS:
        raise Image.DecompressionBombError
    source = source.autorot()
    if is_lab := source.interpretation in ("lab", "labs", "labq"):
        source = source.colourspace("srgb")
    pixels = _reduce_bit_depth(np.atleast_3d(source.numpy()))
    if source.interpretation == "cmyk":
        image = Image.fromarray(pixels[..., :4], "CMYK")
        image.info["alpha"] = Image.fromarray(pixels[..., 4]) if source.bands > 4 else None
    else:
        image = Image.fromarray(pixels[..., 0] if source.bands == 1 else pixels[..., :4])
    if source.get_typeof("icc-profile-data") and not is_lab:
        image.info["icc_profile"] = source.get("icc-profile-data")
    return image


def _reduce_bit_depth(pixels: np.ndarray) -> np.ndarray:
    if pixels.dtype == np.uint8:
        return pixels
    if pixels.dtype.kind == "f":
        return to_uint8(pixels, infer_value_range(pixels.dtype, pixels.min(), pixels.max()))
    if pixels.min() < 0 or pixels.max() > 65535:
        raise ZooError("its values are outside [0, 65535], so their scale is unknown")
    is_gray = pixels.shape[2:] in ((), (1,))
    return to_uint8(pixels, (0, 65535)) if is_gray else (pixels >> 8).astype(np.uint8)


def _convert_to_srgb(image: Image.Image) -> Image.Image:
    icc, nclx, alpha = map(image.info.get, ("icc_profile", "nclx_profile", "alpha"))
    is_gray = image.mode in ("1", "L", "LA")
    if image.has_transparency_data:
        image = _convert_mode(image, "LA" if is_gray else "RGBA")
        if not icc and not nclx:
            return _convert_mode(image, "RGBA")
        alpha = image.getchannel("A")
    if image.mode != "CMYK":
        image = _convert_mode(image, "L" if is_gray else "RGB")
    if icc:
        image = color.apply_icc_profile(image, icc)
    elif nclx:
        image = color.apply_nclx_profile(image, nclx)
    if alpha or image.mode == "CMYK":
        image = _convert_mode(image, "RGB")
    if alpha:
        image.putalpha(alpha)
    return image


def _convert_mode(image: Image.Image, mode: str) -> Image.Image:
    """Pillow's `convert` always copies, and a large image takes a gigabyte."""
    return image if image.mode == mode else image.convert(mode)


def infer_value_range(dtype: Any, minimum: float, maximum: float) -> tuple[int, int]:
    """Return the values of black and white, or raise if they are ambiguous."""
    if dtype.kind in "bf" and maximum <= 1 + _RANGE_TOLERANCE:
        # A maximum of 1/255 comes from scaling twice.
        if minimum >= -_RANGE_TOLERANCE and not 0 < maximum < 1.5 / 255:
            return 0, 1
        # A span near 1 may be [0, 1] minus a mean, or the overshoot of resizing.
        if -1 - _RANGE_TOLERANCE <= minimum <= -0.25 and maximum - minimum > 1.2:
            return -1, 1
    # Images with a maximum below 32 are more likely to be on another scale.
    if minimum >= -_RANGE_TOLERANCE and (32 <= maximum <= 255 + _RANGE_TOLERANCE or maximum == 0):
        return 0, 255
    raise ZooError(
        f"the {dtype} values span [{minimum:.4g}, {maximum:.4g}], so their scale is ambiguous; "
        "use uint8, or floats that span [0, 1], [-1, 1] or [0, 255]"
    )


def to_uint8(values: np.ndarray, value_range: tuple[int, int]) -> np.ndarray:
    if values.dtype == np.uint8:
        return values
    black, white = value_range
    scaled = (values.astype(np.float32) - black) * (255 / (white - black))
    return np.rint(scaled).clip(0, 255).astype(np.uint8)


def resize_image(image: Image.Image, size: tuple[int, int], fit: str) -> np.ndarray:
    """Return RGBA pixels (H, W, 4), resized with antialiasing and cropped or padded to `size`."""
    height, width = size
    if image.size != (width, height) and fit == "crop":
        image = ImageOps.fit(image, (width, height), Image.Resampling.LANCZOS)
    elif image.size != (width, height):
        image = _pad_image(image, width, height)
    return np.asarray(image.convert("RGBA"))


def _pad_image(image: Image.Image, width: int, height: int) -> Image.Image:
    """Pad an opaque image with black, and an image with transparency with transparent pixels."""
    scale = min(width / image.width, height / image.height)
    inner = max(1, round(image.width * scale)), max(1, round(image.height * scale))
    if image.mode == "RGBA" and image.getchannel("A").getextrema()[0] == 255:
        image = image.convert("RGB")
    canvas = Image.new(image.mode, (width, height))
    offset = (width - inner[0]) // 2, (height - inner[1]) // 2
    canvas.paste(image.resize(inner, Image.Resampling.LANCZOS), offset)
    return canvas


def convert_channels(rgba: np.ndarray, channels: int) -> np.ndarray:
    """Convert RGBA images (N, H, W, 4) to 1, 3 or 4 channels, compositing on white."""
    if channels == 4:  # Formats store different colours under transparent pixels.
        return rgba * (rgba[..., 3:] > 0)
    strip = Image.fromarray(rgba.reshape(-1, *rgba.shape[2:]))
    opaque = Image.alpha_composite(Image.new("RGBA", strip.size, "white"), strip)
    pixels = np.asarray(opaque.convert("L" if channels == 1 else "RGB"))
    return pixels.reshape(*rgba.shape[:3], channels)
