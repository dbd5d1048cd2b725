"""What the commands share: flag parsing, log suppression, and one-line errors."""

import faulthandler
import io
import logging
import os
import signal
import sys
import warnings
from collections.abc import Callable, Mapping
from types import FrameType
from typing import Any, NoReturn

from absl import flags

from tfgan_zoo.config import catalog
from tfgan_zoo.config.options import Option, format_value, parse_code_reference
from tfgan_zoo.config.settings import SHARED_OPTIONS, list_variants_with_option
from tfgan_zoo.config.variant_specs import VARIANT_SPECS
from tfgan_zoo.errors import Interrupted, ZooError, make_unknown_name_error

MODEL_HELP = "A pretrained name, a run, an export or SavedModel directory, or a .tflite file."


def run_command(main: Callable[[], None], flag_values: flags.FlagValues, usage: str) -> NoReturn:
    """Parse the command line into `flag_values`, call `main`, and exit."""
    flags.DEFINE_bool("verbose", False, "Show the libraries' logs and tracebacks.", flag_values)
    signal.signal(signal.SIGTERM, _raise_interrupt)
    if isinstance(sys.stdout, io.TextIOWrapper):  # A Windows pipe cannot encode every character.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        shows_help = {"-h", "-help", "--help", "--helpfull", "--helpshort"} & set(sys.argv[1:])
        _parse_flags(flag_values, known_only=True)
        if not flag_values.verbose:
            _silence_libraries()
        _define_custom_settings(flag_values)
        if shows_help:
            print(usage, *(_format_help(flag_values[name]) for name in flag_values), sep="\n")
            sys.exit(0)
        _parse_flags(flag_values, known_only=False)
        logger = logging.getLogger("tfgan_zoo")
        logger.addHandler(_ProgressBarHandler())
        logger.setLevel(logging.INFO)
        logger.propagate = False
        main()
    except KeyboardInterrupt as interrupt:
        print(str(interrupt) or "Interrupted.", file=sys.stderr)
        sys.exit(128 + getattr(interrupt, "signal_number", signal.SIGINT))
    except (ZooError, OSError, MemoryError) as error:
        if flag_values["verbose"].value:
            raise
        print("error:", " ".join(_describe_error(error).splitlines()), file=sys.stderr)
        sys.exit(1)
    sys.exit(0)


def require_flags(flag_values: flags.FlagValues, *names: str) -> None:
    for name in names:
        if not flag_values[name].value:
            raise ZooError(f"--{name} is required. {flag_values[name].help}")


def define_setting_flags(flag_values: flags.FlagValues, exclude: tuple[str, ...] = ()) -> None:
    _define_options(flag_values, {n: x for n, x in SHARED_OPTIONS.items() if n not in exclude})
    for spec in VARIANT_SPECS.values():
        _define_options(flag_values, spec.options)


def get_setting_overrides(flag_values: flags.FlagValues) -> dict[str, Any]:
    present = (flag_values[name] for name in flag_values if flag_values[name].present)
    return {flag.name: flag.value for flag in present if hasattr(flag, "is_setting")}


def define_scoring_flags(flag_values: flags.FlagValues) -> None:
    text = f"{', '.join(catalog.BACKBONES)}, a SavedModel directory, or none for no download."
    text += " Default: resnet18, or dinov2 if that was in the model's loss."
    flags.DEFINE_string("extractor", None, text, flag_values)
    flags.DEFINE_integer(
        "count",
        None,
        "Samples to score. Default: 10,000, or 2,000 for dinov2.",
        flag_values=flag_values,
    )


def _define_options(flag_values: flags.FlagValues, options: Mapping[str, Option]) -> None:
    for name, option in options.items():
        if name in flag_values:
            continue
        variants = ", ".join(list_variants_with_option(name))
        text = f"For {variants}. " * bool(variants) + option.help
        text += f" One of {', '.join(map(str, option.choices))}." * bool(option.choices)
        if option.value_type is bool:
            flags.DEFINE_bool(name, option.default, text, flag_values)
        else:
            default = None if option.default is None else format_value(option.default)
            flags.DEFINE_string(name, default, text, flag_values)
        flag_values[name].is_setting = True


def _define_custom_settings(flag_values: flags.FlagValues) -> None:
    """Add a flag for each setting that a variant in the user's own file declares."""

    def get_values(*names: str) -> list[str]:
        values = (flag_values[name].value or [] for name in names if name in flag_values)
        return [item for value in values for item in ([value] if isinstance(value, str) else value)]

    variants = get_values("variant", "variants")
    for preset in get_values("preset", "presets"):
        from tfgan_zoo.config.presets import read_preset

        variants.append(read_preset(preset).get("variant", ""))
    for variant in filter(parse_code_reference, variants):
        from tfgan_zoo.variants.loader import get_variant_spec

        _define_options(flag_values, get_variant_spec(variant).options)


def _parse_flags(flag_values: flags.FlagValues, known_only: bool) -> None:
    flag_values.unparse_flags()
    try:
        _, *arguments = flag_values(sys.argv, known_only)
    except flags.UnrecognizedFlagError as error:
        names = (f"--{name}" for name in flag_values)
        raise make_unknown_name_error("flag", f"--{error.flagname}", names) from error
    except flags.Error as error:
        raise ZooError(str(error)) from error
    if arguments and not known_only:
        raise ZooError(f"unexpected argument {arguments[0]!r}; write flags as --name=value")


def _raise_interrupt(signal_number: int, _: FrameType | None) -> NoReturn:
    raise Interrupted(signal_number)


def _describe_error(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror or error.args[0]}"
    return f"out of memory. {error}" if isinstance(error, MemoryError) else str(error)


def _format_help(flag: flags.Flag) -> str:
    default = "" if flag.default is None else f" Default: {flag.default_unparsed}."
    return f"  --{flag.name}\n{flags.text_wrap(flag.help + default, 100, ' ' * 6)}"


class _ProgressBarHandler(logging.Handler):
    """Writes log records above any active progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm

        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        tqdm.write(prefix + record.getMessage(), file=sys.stderr)


def _silence_libraries() -> None:
    """Hide what TensorFlow and LiteRT print. No setting silences all of their native code."""
    warnings.simplefilter("ignore")
    logging.root.addHandler(logging.NullHandler())
    for name in ("tensorflow", "absl"):
        logging.getLogger(name).disabled = True
    # Python keeps the real stream, and descriptor 2, which native code uses, goes to os.devnull.
    sys.stderr = os.fdopen(os.dup(2), "w", buffering=1, errors="backslashreplace")
    faulthandler.enable(sys.stderr)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
