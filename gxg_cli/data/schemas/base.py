"""The description of a result table."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Self

import polars as pl


class ColumnType(Enum):
    """The type of a column. In memory, a P_VALUE column holds -log10 P, so that it cannot underflow."""

    TEXT = auto()
    INTEGER = auto()
    REAL = auto()
    P_VALUE = auto()


TEXT, INTEGER, REAL, P_VALUE = ColumnType
VARIANT_LABEL_COLUMNS = {"CHROM": TEXT, "POS": INTEGER, "ID": TEXT, "A1": TEXT, "A2": TEXT, "A1_FREQ": REAL}


@dataclass(frozen=True)
class TableSchema:
    """The table PREFIX.`stem`.tsv, with its `columns` in order. New columns go last."""

    stem: str
    columns: Mapping[str, ColumnType]

    @property
    def column_names(self) -> list[str]:
        """The names of the columns, in order."""
        return list(self.columns)

    @property
    def p_value_columns(self) -> list[str]:
        """The names of the P_VALUE columns."""
        return [name for name, column_type in self.columns.items() if column_type is P_VALUE]

    @property
    def dtypes(self) -> dict[str, type[pl.DataType]]:
        """The polars type of each column."""
        dtypes: dict[ColumnType, type[pl.DataType]] = {TEXT: pl.String, INTEGER: pl.Int64}
        return {name: dtypes.get(column_type, pl.Float64) for name, column_type in self.columns.items()}

    def with_columns(self, **columns: ColumnType) -> Self:
        """Return the schema with `columns` appended."""
        return replace(self, columns={**self.columns, **columns})

    @classmethod
    def from_frame(cls, stem: str, frame: pl.DataFrame) -> Self:
        """Return the schema of a table without P values."""
        return cls(
            stem,
            {
                name: INTEGER if dtype.is_integer() else REAL if dtype.is_float() else TEXT
                for name, dtype in frame.schema.items()
            },
        )
