"""What an analysis returns."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import polars as pl

from gxg_cli.data.schemas.base import TableSchema
from gxg_cli.errors import GxgError
from gxg_cli.runtime.summary import RunSummary


class WrittenTable(NamedTuple):
    """A table that a run wrote: to a file, or to memory."""

    schema: TableSchema
    source: Path | bytes

    def read_lines(self) -> bytes:
        """Return the lines after the header, of a table in memory."""
        assert isinstance(self.source, bytes)
        return self.source.partition(b"\n")[2]

    def read_frame(self) -> pl.DataFrame:
        """Parse the table, with null for NA."""
        return pl.read_csv(
            self.source,
            separator="\t",
            quote_char=None,
            schema=self.schema.dtypes,
            has_header=False,
            skip_rows=1,
            null_values="NA",
            raise_if_empty=False,
        )


@dataclass(frozen=True)
class AnalysisResult:
    """The tables and the summary of an analysis.

    Attributes
    ----------
    summary : RunSummary
        Counts, thresholds, inflation factors and warnings. With several traits, those of the whole run.
    """

    summary: RunSummary
    main_stem: str = field(repr=False)
    written_tables: Mapping[str, WrittenTable] = field(default_factory=dict, repr=False)
    locate_trait_tables: Callable[[str], Mapping[str, WrittenTable]] | None = field(default=None, repr=False)

    @cached_property
    def table(self) -> pl.DataFrame:
        """The main table, with the columns and the six significant digits of its file."""
        return self.read_table(self.main_stem)

    def read_table(self, stem: str) -> pl.DataFrame:
        """Return the table PREFIX.`stem`.tsv, such as "cells". Several traits add a last column, TRAIT."""
        if stem in self.written_tables:
            return self.written_tables[stem].read_frame()
        if self.locate_trait_tables and (tables := self.locate_trait_tables(stem)):
            return pl.concat(
                table.read_frame().with_columns(TRAIT=pl.lit(name)) for name, table in tables.items()
            )
        raise GxgError(f"This result has no table {stem!r}. A shard has none, and a stream keeps its own.")
