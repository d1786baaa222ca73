"""The in-memory form of a table of samples: traits, covariates, a sample list, a .fam or a .psam."""

import difflib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gxg_cli.errors import InputFileError, make_file_error
from gxg_cli.io.column_store import ColumnStore

MAX_SUGGESTED_COLUMNS = 20


@dataclass(frozen=True)
class SampleTable:
    """Sample IDs with named columns of text.

    Attributes
    ----------
    iids, fids, sids : list of str
        The individual, family and source ID of each sample. The last two are None if the file has none.
    columns : dict
        The index in `store` of each column of values, by name.
    line_numbers : list of int, optional
        The line of each sample, if the file has a line for each.
    row_hashes : ndarray of shape (sample_count,), optional
        Equal for rows with equal cells. None means that all rows count as different.
    column_types : dict
        The type code of each column of an Oxford .sample file.
    column_line_numbers : ndarray, optional
        The line of each column of `store`, if the file has a line for each.
    intervals : polars.DataFrame, optional
        CHROM, START and END (1-based, inclusive) for each column of `store`, from a BED file.
    """

    path: Path
    iids: list[str]
    fids: list[str] | None = None
    sids: list[str] | None = None
    columns: dict[str, int] = field(default_factory=dict)
    store: ColumnStore = field(default_factory=ColumnStore)
    has_header: bool = True
    delimiter: str = "\t"
    line_numbers: list[int] | None = None
    row_hashes: NDArray[np.uint64] | None = None
    column_types: dict[str, str] = field(default_factory=dict)
    column_line_numbers: NDArray[np.int64] | None = None
    intervals: pl.DataFrame | None = None

    @classmethod
    def from_columns(cls, path: Path, iids: list[str], columns: Iterable[pl.Series]) -> Self:
        """Return a table of `columns`, whose nulls are missing values. `path` names it in messages."""
        table = cls(path, iids)
        for index, column in enumerate(columns):
            cells = column.cast(pl.String).fill_null("NA").str.replace_all("\n", " ", literal=True)
            table.store.append_block(cells, range(index, index + 1))
            table.columns[column.name] = index
        return table

    def read_column(self, name: str) -> pl.Series:
        """Return the cells of the column `name`."""
        return self.store.read_column(self.columns[name])

    def format_sample_id(self, row: int) -> str:
        """Return the quoted FID and IID of a sample."""
        return f"'{self.iids[row]}'" if self.fids is None else f"'{self.fids[row]} {self.iids[row]}'"

    def format_location(self, row: int) -> str:
        """Return the line of a sample, or its index among the samples if it has no line."""
        return f"at position {row + 1}" if self.line_numbers is None else f"on line {self.line_numbers[row]}"

    def make_error(self, problem: str, row: int | None = None, column: str | None = None) -> InputFileError:
        """Return the error for a `problem`, located at the sample `row` and the `column` if they are set."""
        if self.line_numbers is not None:
            return make_file_error(self.path, problem, None if row is None else self.line_numbers[row])
        location = str(self.path)
        if self.column_line_numbers is not None and column is not None:
            location += f", line {self.column_line_numbers[self.columns[column]]}"
        if row is not None:
            location += f", sample {self.format_sample_id(row)}"
        return make_file_error(location, problem)

    def find_columns(self, requested_names: Sequence[str], parameter: str) -> list[str]:
        """Return the columns with `requested_names`, in any letter case. FIRST-LAST is a range of columns."""
        names, found = list(self.columns), []
        for requested in requested_names:
            splits = [(requested[:i], requested[i + 1 :]) for i, char in enumerate(requested) if char == "-"]
            for first, last in (map(self._find_position, ends) for ends in [(requested, requested), *splits]):
                if first is not None and last is not None and first <= last:
                    found += names[first : last + 1]
                    break
            else:
                closest = difflib.get_close_matches(requested, names, n=MAX_SUGGESTED_COLUMNS, cutoff=0)
                hint = f"Choose from {', '.join(closest)}." if closest else "It has only sample IDs."
                raise self.make_error(f"it has no column '{requested}', which {parameter} names. {hint}")
        return list(dict.fromkeys(found))

    def _find_position(self, name: str) -> int | None:
        return self._positions.get(name, self._positions.get(name.casefold()))

    @cached_property
    def _positions(self) -> dict[str, int]:
        positions = {name: position for position, name in enumerate(self.columns)}
        return {name.casefold(): position for name, position in positions.items()} | positions


class EmptyTableError(InputFileError):
    """A table has no samples, which is valid only for a list of samples to remove."""

    @classmethod
    def from_path(cls, path: Path) -> Self:
        """Return the error for the file `path`."""
        return cls(f"{path}: it lists no samples. Pass a file with one line for each sample.")
