"""The base class of all configurations, and the converters that validate their fields."""

import dataclasses
import numbers
import os
from collections.abc import Callable, Iterable, Mapping
from enum import StrEnum
from pathlib import Path
from typing import Any, Self

from gxg_cli.errors import ConfigurationError

type Converter[Value] = Callable[[Any], Value]
type PathArgument = str | os.PathLike[str]
type PathsArgument = PathArgument | Iterable[PathArgument]
type NamesArgument = str | Iterable[str]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Config:
    """Converts each field that `declare_option` declared, then calls `validate`."""

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if value is not None or field.default is not None:
                try:
                    object.__setattr__(self, field.name, field.metadata["converter"](value))
                except (TypeError, ValueError) as error:
                    raise ConfigurationError(f"Invalid value for `{field.name}`: {error}.") from error
        self.validate_fields()

    def validate_fields(self) -> None:
        """Raise `ConfigurationError` if fields contradict each other."""

    def is_set(self, name: str) -> bool:
        """Return True if the field `name` differs from its default."""
        return bool(getattr(self, name) != getattr(type(self), name))

    def to_dict(self) -> dict[str, Any]:
        """Return the fields as built-in types that JSON can represent."""
        return {field.name: _to_builtin(getattr(self, field.name)) for field in dataclasses.fields(self)}

    def list_input_files(self) -> list[Path]:
        """Return the files that the fields name in full, as opposed to by a prefix."""
        values = (to_tuple(getattr(self, name)) for name in self.list_path_fields())
        return [item for items in values for item in items if isinstance(item, Path)]

    @classmethod
    def get_defaults(cls) -> dict[str, Any]:
        """Return the default of each field, as `to_dict` represents it."""
        return {field.name: _to_builtin(field.default) for field in dataclasses.fields(cls)}

    @classmethod
    def list_path_fields(cls) -> list[str]:
        """Return the names of the fields that name input files, or prefixes of input files."""
        return [field.name for field in dataclasses.fields(cls) if field.metadata["is_path"]]

    @classmethod
    def select_arguments(cls, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Return the items of `arguments` that are fields of this class."""
        return {
            field.name: arguments[field.name] for field in dataclasses.fields(cls) if field.name in arguments
        }

    @classmethod
    def from_arguments(cls, arguments: Mapping[str, Any]) -> Self:
        """Create a configuration from the items of `arguments` that are its fields."""
        return cls(**cls.select_arguments(arguments))


def declare_option(default: Any, converter: Converter[Any], is_path: bool = False) -> Any:
    """Declare a field. `converter` returns its normalized value, or raises ValueError or TypeError."""
    return dataclasses.field(default=default, metadata={"converter": converter, "is_path": is_path})


def declare_number(
    default: float | None, minimum: float, maximum: float, exclude: tuple[float, ...] = ()
) -> Any:
    """Declare a real number from `minimum` to `maximum`, other than the bounds listed in `exclude`."""
    return declare_option(default, make_number_converter(minimum, maximum, exclude))


def declare_integer(default: int | None, minimum: int, maximum: float = float("inf")) -> Any:
    """Declare an integer from `minimum` to `maximum`."""
    return declare_option(default, make_integer_converter(minimum, maximum))


def declare_choice(default: str | None, choices: type[StrEnum] | Iterable[str]) -> Any:
    """Declare a field that holds one of `choices`."""
    return declare_option(default, make_choice_converter(choices))


def declare_boolean() -> Any:
    """Declare a field that is False by default."""
    return declare_option(False, _convert_boolean)


def declare_text() -> Any:
    """Declare an optional string. A number is converted to one."""
    return declare_option(None, str)


def declare_texts() -> Any:
    """Declare a tuple of strings."""
    return declare_option((), lambda value: tuple(map(str, to_tuple(value))))


def declare_names() -> Any:
    """Declare a tuple of distinct names, given as strings that may hold comma-separated lists."""
    return declare_option((), convert_names)


def declare_file(allow_stdin: bool = False) -> Any:
    """Declare an optional input file. With `allow_stdin`, "-" means standard input."""
    return declare_option(
        None, lambda value: Path(value) if allow_stdin and str(value) == "-" else _convert_file(value), True
    )


def declare_files() -> Any:
    """Declare a tuple of input files."""
    return declare_option((), lambda value: tuple(map(_convert_file, to_tuple(value))), is_path=True)


def declare_prefix() -> Any:
    """Declare an optional prefix of input files."""
    return declare_option(None, os.fspath, is_path=True)


def declare_prefixes() -> Any:
    """Declare a tuple of prefixes of input files."""
    return declare_option((), lambda value: tuple(map(os.fspath, to_tuple(value))), is_path=True)


def make_number_converter(
    minimum: float, maximum: float, exclude: tuple[float, ...] = ()
) -> Converter[float]:
    """Return the converter of `declare_number`."""

    def convert_number(value: Any) -> float:
        if isinstance(value, bool) or not isinstance(value, numbers.Real):
            raise TypeError(f"{value!r} is not a number")
        if not minimum <= float(value) <= maximum or value in exclude:
            lower, upper = ("<" if bound in exclude else "<=" for bound in (minimum, maximum))
            raise ValueError(f"{value} is not in the range {minimum:g} {lower} x {upper} {maximum:g}")
        return float(value)

    return convert_number


def make_integer_converter(minimum: int, maximum: float = float("inf")) -> Converter[int]:
    """Return the converter of `declare_integer`."""

    def convert_integer(value: Any) -> int:
        if isinstance(value, bool) or not isinstance(value, numbers.Integral):
            raise TypeError(f"{value!r} is not an integer")
        if not minimum <= int(value) <= maximum:
            bound = (
                f"below the minimum of {minimum:,}" if value < minimum else f"above the limit of {maximum:,}"
            )
            raise ValueError(f"{value} is {bound}")
        return int(value)

    return convert_integer


def make_choice_converter(choices: type[StrEnum] | Iterable[str]) -> Converter[str]:
    """Return the converter of `declare_choice`."""

    def convert_choice(value: Any) -> str:
        for choice in choices:
            if choice == value:
                return choice
        raise ValueError(f"{value!r} is not one of {', '.join(choices)}")

    return convert_choice


def convert_names(value: Any) -> tuple[str, ...]:
    """Split comma-separated lists into distinct names, in order."""
    lists = to_tuple(value)
    names = [name.strip() for text in lists for name in str(text).split(",") if name.strip()]
    if lists and not names:
        raise ValueError("it is empty")
    return tuple(dict.fromkeys(names))


def to_tuple(value: Any) -> tuple[Any, ...]:
    """Return the items of an iterable, or a string or another single value as a tuple of one."""
    if value is None:
        return ()
    return tuple(value) if isinstance(value, Iterable) and not isinstance(value, str) else (value,)


def _convert_boolean(value: Any) -> bool:
    if value not in (True, False):
        raise TypeError(f"{value!r} is neither True nor False")
    return bool(value)


def _convert_file(value: Any) -> Path:
    path = Path(value)
    if not path.exists():
        raise ValueError(f"the file '{path}' does not exist")
    if path.is_dir():
        raise ValueError(f"'{path}' is a directory")
    return path


def _to_builtin(value: Any) -> Any:
    if isinstance(value, tuple):
        return [_to_builtin(item) for item in value]
    return str(value) if isinstance(value, Path | StrEnum) else value
