"""The type, range and help text of a setting, and the parsing of its values."""

import dataclasses
import math
import os
import re
from pathlib import Path
from typing import Any

from tfgan_zoo.errors import ZooError, make_unknown_name_error

IN_MEMORY = "<python>"
"""The stored value, or prefix, of a setting that was given as a Python object."""
_BOOLEANS = dict.fromkeys(("true", "yes", "on", "1"), True)
_BOOLEANS |= dict.fromkeys(("false", "no", "off", "0"), False)
_TYPE_NAMES = {bool: "true or false", int: "a whole number", float: "a number", str: "some text"}
_TYPE_NAMES[tuple] = "HxW, such as 48x80"


@dataclasses.dataclass(frozen=True)
class Option:
    """A setting, which becomes a flag, a preset key and a keyword of `run`.

    `kind` is bool, int, float, str or tuple (an image size), and defaults to the type of `default`.
    A `default` of None is derived from the data. `minimum` and `maximum` are inclusive.
    """

    default: Any
    help: str = ""
    minimum: float = -math.inf
    maximum: float = 2**31 - 1
    kind: type | None = None
    choices: tuple[Any, ...] = ()
    accepts_code: bool = False
    """Whether FILE.py:NAME is valid besides the `choices`."""

    @property
    def value_type(self) -> type:
        return self.kind or type(self.choices[0] if self.choices else self.default)

    def parse(self, name: str, value: Any) -> Any:
        """Validate a flag's text or a Python value. Both follow the same rules."""
        if value is None:
            return None
        is_path = isinstance(value, os.PathLike)
        text = str(Path(value).expanduser().absolute()) if is_path else format_value(value)
        if self.accepts_code and is_custom_code(text):
            return text
        if self.choices:
            choices = {format_value(choice).lower(): choice for choice in self.choices}
            if text.strip().lower() not in choices:
                raise make_unknown_name_error(name, text, choices)
            return choices[text.strip().lower()]
        try:
            parsed = _parse_text(self.value_type, text)
        except KeyError, ValueError:
            raise ZooError(f"{name} must be {_TYPE_NAMES[self.value_type]}, not {text!r}") from None
        for number in {int: [parsed], float: [parsed], tuple: parsed}.get(self.value_type, ()):
            if number > self.maximum:
                raise ZooError(f"{name} must be at most {self.maximum:,}, not {text}")
            if not number >= self.minimum:
                raise ZooError(f"{name} must be at least {self.minimum:g}, not {text}")
        return parsed


def _parse_text(value_type: type, text: str) -> Any:
    word = text.strip().lower()
    if not word:
        raise ValueError
    if value_type is bool:
        return _BOOLEANS[word]
    if value_type is int:
        return int(float(word)) if float(word).is_integer() else int(word)
    if value_type is float:
        return float(word.replace(".inf", "inf"))
    if value_type is tuple:
        sides = [int(side) for side in re.split("[x×]", word)]
        height, width = sides * 2 if len(sides) == 1 else sides
        return height, width
    return text


def format_value(value: Any) -> str:
    """The inverse of `Option.parse`."""
    return "x".join(map(str, value)) if isinstance(value, tuple | list) else str(value)


def parse_code_reference(text: str) -> tuple[Path, str] | None:
    """Split FILE.py:NAME, or FILE.py, into the path and the name."""
    match = re.fullmatch(r"(.+\.py)(?::(\w+))?", text)
    return (Path(match[1]), match[2] or "") if match else None


def is_custom_code(text: str) -> bool:
    return text.startswith(IN_MEMORY) or bool(parse_code_reference(text))


def get_short_name(text: str) -> str:
    """Return the name of a variant or network without its file."""
    if reference := parse_code_reference(text):
        return reference[1] or reference[0].stem
    return text.removeprefix(f"{IN_MEMORY}:")
