"""The parameters of a power analysis."""

import math
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from gxg_cli.config.base import (
    Config,
    Converter,
    declare_choice,
    declare_number,
    declare_option,
    make_integer_converter,
    make_number_converter,
    to_tuple,
)
from gxg_cli.errors import ConfigurationError

MAX_SCENARIO_COUNT = 10_000
MIN_SAMPLE_COUNT, MAX_SAMPLE_COUNT = 50, 10**9
# The fields that define a scenario, in the order of the table's columns.
SCENARIO_PARAMETERS = ("samples", "snps", "h2", "maf", "ld")


class FigureFormat(StrEnum):
    """The file format of a plot."""

    PNG = "png"
    PDF = "pdf"
    SVG = "svg"


def _declare_values(converter: Converter[Any]) -> Any:
    return declare_option((), lambda value: tuple(dict.fromkeys(map(converter, to_tuple(value)))))


@dataclass(frozen=True, kw_only=True)
class PowerConfig(Config):
    """The parameters of `gxg_cli.estimate_power`, which documents them."""

    samples: tuple[int, ...] = _declare_values(make_integer_converter(MIN_SAMPLE_COUNT, MAX_SAMPLE_COUNT))
    snps: tuple[int, ...] = _declare_values(make_integer_converter(2, 10**9))
    h2: tuple[float, ...] = _declare_values(make_number_converter(1e-9, 0.99))
    maf: tuple[float, ...] = _declare_values(make_number_converter(0.01, 0.5))
    ld: tuple[float, ...] = _declare_values(make_number_converter(-0.25, 0.25))
    power: float = declare_number(0.8, 0, 1, exclude=(0, 1))
    alpha: float = declare_number(0.05, 0, 1, exclude=(0, 1))
    figure: FigureFormat = declare_choice(FigureFormat.PNG, FigureFormat)

    @property
    def parameter_values(self) -> dict[str, tuple[float, ...]]:
        """The values of each scenario parameter that has any."""
        return {name: getattr(self, name) for name in filter(self.is_set, SCENARIO_PARAMETERS)}

    def validate_fields(self) -> None:
        """Reject more than `MAX_SCENARIO_COUNT` combinations."""
        scenario_count = math.prod(map(len, self.parameter_values.values()))
        if scenario_count > MAX_SCENARIO_COUNT:
            raise ConfigurationError(
                f"The ranges make {scenario_count:,} scenarios, and the limit is {MAX_SCENARIO_COUNT:,}. "
                "Use fewer values."
            )
