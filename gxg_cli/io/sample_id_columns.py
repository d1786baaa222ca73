"""Detection of the ID columns and the header from the values, for a table that names no IID column."""

from typing import NamedTuple

import polars as pl

from gxg_cli.errors import make_file_error
from gxg_cli.io.sample_layout import IID_ALIASES
from gxg_cli.io.sample_table import SampleTable

MAX_CANDIDATE_COLUMNS = 30  # The last column is a candidate too.
MIN_DISTINCT_FRACTION = 0.9  # A column of ages can match numeric IDs, but repeats its values.
NUMBER_OR_MISSING_PATTERN = r"(?i)^([-+−]?[\d.,]+(e[-+]?\d+)?|na|-?nan|#?n/a|null|)$"


class IdColumns(NamedTuple):
    """The column indices of the IDs, and whether the first row is a header."""

    fid_index: int | None
    iid_index: int
    has_header: bool = False
    copy_indices: tuple[int, ...] = ()  # Further columns that identify the same samples.


def get_default_id_columns(column_count: int) -> IdColumns:
    """Return PLINK's layout without a header: FID and IID, or IID alone."""
    return IdColumns(0, 1) if column_count > 1 else IdColumns(None, 0)


def detect_id_columns(table: SampleTable, column_count: int, samples: SampleTable) -> IdColumns:
    """Return the columns of `table.store` whose values are IDs of `samples`, or the default if none is.

    Raises
    ------
    InputFileError
        If two columns assign the rows to different samples.
    """
    indices = sorted({*range(min(column_count, MAX_CANDIDATE_COLUMNS)), column_count - 1})
    columns = {index: table.store.read_column(index) for index in indices}
    known_iids = pl.Series(samples.iids).implode()
    matches = {index: cells.set(~cells.is_in(known_iids), None) for index, cells in columns.items()}
    counts = {index: cells.drop_nulls().n_unique() for index, cells in matches.items()}
    if not any(counts.values()):
        return get_default_id_columns(column_count)
    if column_count > 1 and _count_full_id_matches(columns[0], columns[1], samples) >= max(counts.values()):
        return IdColumns(0, 1, _is_first_row_header(columns, 1, matches[1]))

    # Row names count only if no named column matches as many samples.
    named = [index for index in indices if columns[index][0] and counts[index] == max(counts.values())]
    best = named[0] if named else max(indices, key=counts.__getitem__)
    has_header = _is_first_row_header(columns, best, matches[best])
    candidates = [
        index
        for index in indices
        if index != best
        and (columns[index][0] or not has_header)
        and counts[index] >= max(counts[best] / 2, MIN_DISTINCT_FRACTION * matches[index].count())
    ]
    for index in candidates:
        if len(conflicts := (matches[index] != matches[best]).arg_true()):
            row = conflicts[0]
            raise make_file_error(
                table.path,
                f"columns {min(index, best) + 1} and {max(index, best) + 1} both contain sample IDs, but "
                f"differ, as in '{columns[best][row]}' and '{columns[index][row]}'. "
                "Name the ID column IID in a header line.",
                table.line_numbers[row] if table.line_numbers else None,
            )
    if not has_header and column_count > 1 and (best == 1 or (best == 0 and 1 in candidates)):
        return IdColumns(0, 1)
    return IdColumns(None, best, has_header, tuple(candidates))


def _count_full_id_matches(fids: pl.Series, iids: pl.Series, samples: SampleTable) -> int:
    known_ids = (pl.Series(samples.fids) if samples.fids else "0") + ("\n" + pl.Series(samples.iids))
    return int((fids + "\n" + iids).unique().is_in(known_ids.implode()).sum())


def _is_first_row_header(columns: dict[int, pl.Series], iid_index: int, matched_iids: pl.Series) -> bool:
    """Return True if the first row names no sample, and differs in form from the other rows."""
    if matched_iids[0] is not None:
        return False
    has_digit = columns[iid_index].str.contains(r"\d")
    if columns[iid_index][0].upper() in {"", *IID_ALIASES} or (not has_digit[0] and has_digit[1:].all()):
        return True
    for index, cells in columns.items():
        is_number = cells.str.contains(NUMBER_OR_MISSING_PATTERN)
        if index > iid_index or len(columns) == 1:
            is_unique_level = cells[0] not in cells[1:] and cells.n_unique() == 3 and len(cells) > 10
            if not is_number[0] and (2 * is_number.sum() >= len(cells) or is_unique_level):
                return True
    return False
