"""Parsing of one column of a trait or covariate table, as numbers or as categories."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gxg_cli.errors import InputFileError
from gxg_cli.io.sample_matching import ABSENT_ROW
from gxg_cli.io.sample_table import SampleTable

MISSING_VALUE_PATTERN = r"(?i)^(|\.|na|-?nan|#?n/a|<na>|null)$"
PLINK_MISSING_CODE = -9.0
OTHER_MISSING_CODES = (-99.0, -999.0, -9999.0)
PSAM_MISSING_CATEGORY = "NONE"
OUTLIER_RANGE_MULTIPLE = 10
NUMERIC_PREFIX_PATTERN = r"^[-+−(<>$€£']*\.?\d"
DECIMAL_COMMA_PATTERN = r"^[-+]?\d*,\d+([eE][-+]?\d+)?$"
THOUSANDS_COMMA_PATTERN = r"^[-+]?[1-9]\d{0,2},\d{3}$"


@dataclass(frozen=True)
class MatchedTable:
    """A `table` with the row of each candidate sample (or `ABSENT_ROW`), and the code for missing values."""

    table: SampleTable
    row_indices: NDArray[np.int64]
    missing_value: str | None

    def read_column(self, name: str) -> Column:
        """Return the column `name`, with one cell for each candidate sample."""
        cells = self.table.read_column(name).gather(self._nullable_row_indices)
        return Column(self.table, name, self.row_indices, cells, self.missing_value)

    @cached_property
    def _nullable_row_indices(self) -> pl.Series:
        return pl.Series(self.row_indices).replace(ABSENT_ROW, None).cast(pl.get_index_type())


@dataclass(frozen=True)
class Column:
    """The text of one column for each candidate sample. `cells` is null for samples absent from `table`."""

    table: SampleTable
    name: str
    row_indices: NDArray[np.int64]
    cells: pl.Series
    missing_value: str | None

    def make_error(self, problem: str, sample_index: int | None = None) -> InputFileError:
        """Return the error for a `problem` of this column, located at a candidate sample if that is set."""
        row = None if sample_index is None else int(self.row_indices[sample_index])
        return self.table.make_error(f"{self.name} {problem}", row, self.name)

    @cached_property
    def text(self) -> pl.Series:
        """The cells, with null for missing values other than a numeric code."""
        is_missing = self.cells.str.contains(MISSING_VALUE_PATTERN)
        if ".psam" in self.table.path.suffixes[-2:]:
            is_missing |= self.cells == PSAM_MISSING_CATEGORY
        if self.missing_value is not None:
            is_missing |= self.cells == self.missing_value
        return self.cells.set(is_missing.fill_null(False), None) if is_missing.any() else self.cells

    @cached_property
    def _parsed_numbers(self) -> pl.Series:
        return self.text.cast(pl.Float64, strict=False)

    @cached_property
    def _missing_code(self) -> float | None:
        if self.missing_value is None:
            return PLINK_MISSING_CODE
        return pl.Series([self.missing_value]).cast(pl.Float64, strict=False)[0]

    @cached_property
    def _category_text(self) -> pl.Series:
        is_missing_code = self._parsed_numbers.to_numpy() == self._missing_code
        return self.text.set(pl.Series(is_missing_code), None)

    def is_numeric(self) -> bool:
        """Return True if at least half of the cells start like a number, so that other cells are errors."""
        if self._parsed_numbers.null_count() == self.text.null_count():
            return True
        cells = self._category_text.drop_nulls()
        return 2 * cells.str.contains(NUMERIC_PREFIX_PATTERN).sum() >= len(cells)

    def parse_numbers(self, hint: str = "") -> NDArray[np.float64]:
        """Return the values, with NaN where missing. `hint` extends the error for a non-numeric cell."""
        parsed = self._parsed_numbers
        if parsed.null_count() > self.text.null_count():
            parsed = self._normalize_number_format().cast(pl.Float64, strict=False)
        values = parsed.to_numpy(writable=True)
        if np.count_nonzero(~np.isfinite(values)) > self.text.null_count():
            index = int((self.text.is_not_null().to_numpy() & ~np.isfinite(values)).argmax())
            problem = f"is '{self.text[index]}', which is not a number. Write a plain number, or NA.{hint}"
            raise self.make_error(problem, index)
        is_missing_code = values == self._missing_code
        values[is_missing_code] = np.nan
        if self.missing_value is None and not np.isnan(values).all():
            self._check_missing_value_codes(values, is_missing_code)
        return values

    def _normalize_number_format(self) -> pl.Series:
        """Return `text` with decimal points for decimal commas, and hyphens for typographic minus signs."""
        text = self.text.str.replace("−", "-", literal=True)
        has_comma = text.str.contains(DECIMAL_COMMA_PATTERN).fill_null(False)
        if not has_comma.any() or text.str.contains(".", literal=True).any():
            return text
        if self.table.delimiter != ";" and text.filter(has_comma).str.contains(THOUSANDS_COMMA_PATTERN).all():
            index = has_comma.arg_true()[0]
            raise self.make_error(
                f"is '{text[index]}', whose comma may mark decimals or thousands. Save the file with "
                "decimal points and without thousands separators.",
                index,
            )
        return text.str.replace(",", ".", literal=True)

    def _check_missing_value_codes(
        self, values: NDArray[np.float64], is_missing_code: NDArray[np.bool_]
    ) -> None:
        """Raise an error if -9 may be a value, or if the minimum may be a code for missing values."""
        minimum, maximum = np.nanmin(values), np.nanmax(values)
        if is_missing_code.any() and minimum < PLINK_MISSING_CODE < maximum:
            raise self.make_error(
                f"is -9, the default code for a missing value, but its other values range from {minimum:g} "
                f"to {maximum:g}. Pass `missing_value=-9` if it is missing, or `missing_value=NA` if it is a "
                "number.",
                int(is_missing_code.argmax()),
            )
        if minimum in OTHER_MISSING_CODES and not ((values > minimum) & (values < minimum / 4)).any():
            raise self.make_ambiguous_code_error(minimum, int(np.nanargmin(values)))

    def make_ambiguous_code_error(self, value: float, sample_index: int) -> InputFileError:
        """Return the error for an extreme `value` that may be a code for missing values."""
        return self.make_error(
            f"is {value:g}, far from its other values. Pass `missing_value={value:g}` if that is a code for "
            "a missing value, or `missing_value=NA` if it is a number.",
            sample_index,
        )

    def parse_categories(self, ignore_case: bool = False) -> tuple[NDArray[np.float64], list[str]]:
        """Return each sample's index in the sorted levels, with NaN where missing, and the levels."""
        cells = self._category_text.str.to_lowercase() if ignore_case else self._category_text
        levels = cells.drop_nulls().unique().sort()
        codes = cells.cast(pl.Enum(levels)).to_physical().cast(pl.Float64)
        return codes.to_numpy(writable=True), levels.to_list()


def find_outlying_value(values: NDArray[np.float64]) -> float | None:
    """Return the value whose distance from the others exceeds `OUTLIER_RANGE_MULTIPLE` times their range."""
    distinct = np.unique(values[~np.isnan(values)])
    if len(distinct) > 2:
        for ordered in (distinct, distinct[::-1]):
            if abs(ordered[-1] - ordered[-2]) > OUTLIER_RANGE_MULTIPLE * abs(ordered[-2] - ordered[0]):
                return float(ordered[-1])
    return None
