"""What the outputs of a whole run need from one trait."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from gxg_cli.data.schemas.base import ColumnType, TableSchema

# The values of a trait's summary that the run's summary lists for every trait.
OVERVIEW_KEYS = (
    "is_binary",
    "sample_count",
    "variant_count",
    "screen_inflation",
    "screen_threshold",
    "significant_variant_count",
    "pair_inflation_before",
    "pair_inflation_after",
    "pair_count",
    "pair_threshold",
    "interaction_count",
    "scale_dependent_count",
)


@dataclass(frozen=True)
class TraitOutcome:
    """A trait's contribution to the run. A checkpoint stores it, so that a resumed run need not recompute it.

    Attributes
    ----------
    overview
        The values of `OVERVIEW_KEYS`.
    warnings
        The first message of each warning code.
    tables
        If traits are combined: the formatted lines of each table, without a header.
    finding_lines
        The formatted findings, without the study-wide columns.
    finding_keys
        Shape (finding_count, 3): -log10 of P_ADJ and of P, and the code of the call.
    """

    overview: dict[str, Any]
    warnings: dict[str, str]
    tables: list[tuple[TableSchema, bytes]]
    finding_lines: bytes = b""
    finding_keys: NDArray[np.float64] = field(default_factory=lambda: np.empty((0, 3)))

    def encode_record(self) -> tuple[dict[str, Any], list[NDArray[Any]]]:
        """Return JSON metadata and arrays. The keys are part of the stored format."""
        schemas = [
            [schema.stem, {name: column_type.name for name, column_type in schema.columns.items()}]
            for schema, _ in self.tables
        ]
        texts = [self.finding_lines, *(lines for _, lines in self.tables)]
        metadata = {"overview": self.overview, "warnings": self.warnings, "schemas": schemas}
        return metadata, [self.finding_keys, *(np.frombuffer(text, np.uint8) for text in texts)]

    @classmethod
    def from_record(cls, metadata: dict[str, Any], arrays: list[NDArray[Any]]) -> Self:
        """Return the outcome that `encode_record` encoded."""
        finding_keys, finding_lines, *table_lines = arrays
        tables = [
            (
                TableSchema(stem, {name: ColumnType[type_name] for name, type_name in columns.items()}),
                lines.tobytes(),
            )
            for (stem, columns), lines in zip(metadata["schemas"], table_lines, strict=True)
        ]
        return cls(metadata["overview"], metadata["warnings"], tables, finding_lines.tobytes(), finding_keys)
