"""The table of findings of all traits, with its study-wide corrections."""

import os
from array import array
from typing import IO

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gxg_cli.data.schemas.pairs import FINDING_SCHEMA
from gxg_cli.io.result_writer import ROW_BATCH_SIZE, format_rows
from gxg_cli.pipeline.outputs import RunOutputs
from gxg_cli.stats.multiple_testing import adjust_bonferroni, compute_trait_q_values

STUDY_COLUMNS = ("P_ADJ_STUDY", "Q_STUDY")  # The last columns of the table.
INTERACTION_CODE, SUGGESTIVE_CODE, ARTIFACT_CODE = range(3)
CALL_CODES = {"interaction": INTERACTION_CODE, "suggestive": SUGGESTIVE_CODE}


def format_findings(rows: pl.DataFrame) -> tuple[bytes, NDArray[np.float64]]:
    """Return the `TraitOutcome.finding_lines` and `finding_keys` of one trait's findings."""
    columns = FINDING_SCHEMA.column_names[: -len(STUDY_COLUMNS)]
    call_codes = [CALL_CODES.get(call, ARTIFACT_CODE) for call in rows["CALL"].to_list()]
    keys = np.column_stack([rows["P_ADJ"].to_numpy(), rows["P"].to_numpy(), call_codes])
    return format_rows(rows[list(columns)], FINDING_SCHEMA.p_value_columns), keys


class FindingCollector:
    """Spools formatted findings to `spool_file`, and holds only their sort keys and offsets in memory."""

    def __init__(self, spool_file: IO[bytes]) -> None:
        self._spool_file = spool_file
        self._keys, self._trait_indices, self._offsets = array("d"), array("q"), array("q", [0])
        self._trait_count = 0

    def add_trait(self, lines: bytes, keys: NDArray[np.float64]) -> None:
        """Add the `TraitOutcome.finding_lines` and `finding_keys` of one analyzed trait."""
        line_stops = np.flatnonzero(np.frombuffer(lines, np.uint8) == ord("\n")) + 1
        self._offsets.extend((self._offsets[-1] + line_stops).tolist())
        self._keys.extend(keys.ravel().tolist())
        self._trait_indices.extend([self._trait_count] * len(keys))
        self._trait_count += 1
        self._spool_file.write(lines)

    def write_table(self, outputs: RunOutputs, alpha: float) -> int:
        """Write the table, best first, and return the count of study-wide significant interactions."""
        self._spool_file.flush()
        adjusted, unadjusted, call_codes = np.array(self._keys).reshape(-1, 3).T
        study_p = adjust_bonferroni(adjusted, self._trait_count)
        # A linked or explained pair is no discovery, so it must not lower the q values of other traits.
        study_q, is_candidate = np.full(len(adjusted), np.nan), call_codes != ARTIFACT_CODE
        trait_indices = np.array(self._trait_indices)[is_candidate]
        study_q[is_candidate] = compute_trait_q_values(
            adjusted[is_candidate], trait_indices, self._trait_count
        )
        rows = pl.DataFrame([study_p, study_q], STUDY_COLUMNS, orient="col").with_row_index()
        with outputs.open_table(FINDING_SCHEMA) as writer:
            for batch in rows[np.lexsort((-unadjusted, -adjusted))].iter_slices(ROW_BATCH_SIZE):
                line_ends = format_rows(batch.select(STUDY_COLUMNS), STUDY_COLUMNS).splitlines(keepends=True)
                lines = zip(map(self._read_line, batch["index"]), line_ends, strict=True)
                writer.write_lines(b"".join(map(b"\t".join, lines)))
        return int(np.count_nonzero(call_codes[study_p >= -np.log10(alpha)] == INTERACTION_CODE))

    def _read_line(self, index: int) -> bytes:
        start, stop = self._offsets[index : index + 2]
        return os.pread(self._spool_file.fileno(), stop - start - 1, start)
