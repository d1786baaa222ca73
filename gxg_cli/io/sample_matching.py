"""Matching of a table's rows to a fileset's samples, by ID and never by position."""

import itertools
import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from gxg_cli.errors import InputFileError
from gxg_cli.io.sample_table import SampleTable
from gxg_cli.runtime.summary import record_info, record_warning

ABSENT_ROW = -1
SCIENTIFIC_NOTATION = re.compile(r"\d(\.\d+)?[eE]\+?\d\d?|\d+\.0")


def get_sample_ids(table: SampleTable) -> list[tuple[str, str]]:
    """Return the FID and IID of each sample; the FID is "0" if the table has none."""
    return list(zip(table.fids or ["0"] * len(table.iids), table.iids, strict=True))


def _build_keys(table: SampleTable, use_fid: bool, use_sid: bool) -> list[str]:
    """Return one string for each sample. Strings cost the garbage collector less than tuples."""
    keys = table.iids
    if use_fid:
        keys = [f"{fid}\n{iid}" for fid, iid in zip(table.fids or itertools.repeat("0"), keys, strict=False)]
    if use_sid and table.sids:
        keys = [f"{key}\n{sid}" for key, sid in zip(keys, table.sids, strict=True)]
    return keys


def match_rows(samples: SampleTable, table: SampleTable, allow_conflicts: bool = False) -> NDArray[np.int64]:
    """Return the row of `table` for each of a fileset's `samples`, or `ABSENT_ROW`.

    SIDs count if both have them; otherwise a row applies to every SID of its individual, as in PLINK 2.
    Two different rows for one sample are an error unless `allow_conflicts` is set.
    """
    use_sid = bool(samples.sids and table.sids)

    def match_keys(use_fid: bool) -> NDArray[np.int64]:
        sample_keys, row_keys = (_build_keys(each, use_fid, use_sid) for each in (samples, table))
        return _match_rows_by_key(sample_keys, table, row_keys, allow_conflicts)

    if table.fids is None:
        consequence = f"and {table.path} has no FID column to distinguish them. Add one"
        _check_unique_keys(samples, _build_keys(samples, use_fid=False, use_sid=True), consequence)
        rows = match_keys(use_fid=False)
    else:
        check_unique_samples(samples)
        rows = match_keys(use_fid=True)
        can_ignore_fids = (rows == ABSENT_ROW).any() and _can_ignore_fids(samples, table, rows)
        if can_ignore_fids and ((iid_rows := match_keys(use_fid=False)) != rows).any():
            record_info(f"Matched on IID alone: {table.path}, whose FIDs differ from those in {samples.path}")
            rows = iid_rows
    if samples.fids is None and table.fids is not None and (rows == ABSENT_ROW).any():
        # PLINK writes FID_IID as the sample ID of a VCF or BGEN file.
        joined_ids = [f"{fid}_{iid}" for fid, iid in zip(table.fids, table.iids, strict=True)]
        joined_rows = _match_rows_by_key(samples.iids, table, joined_ids, allow_conflicts)
        rows = np.where(rows == ABSENT_ROW, joined_rows, rows)
    return rows


def _can_ignore_fids(samples: SampleTable, table: SampleTable, rows: NDArray[np.int64]) -> bool:
    """Return True if the FIDs carry no information, and the IIDs alone identify the individuals."""
    is_uninformative = (rows == ABSENT_ROW).all() or _lacks_family_ids(samples) or _lacks_family_ids(table)
    return bool(is_uninformative) and all(
        len(set(each.iids)) == len(set(_build_keys(each, use_fid=True, use_sid=False)))
        for each in (samples, table)
    )


def match_required_rows(samples: SampleTable, table: SampleTable) -> NDArray[np.int64]:
    """Return `match_rows`, or raise `InputFileError` if no sample matches."""
    rows = match_rows(samples, table)
    warn_about_similar_ids(samples, table, rows)
    if (rows == ABSENT_ROW).all():
        raise make_no_match_error(samples, table)
    return rows


def make_no_match_error(samples: SampleTable, table: SampleTable) -> InputFileError:
    """Return the error for a `table` that names none of the `samples`."""
    hint = "" if table.has_header else " Without a header line, the first two columns are FID and IID."
    return InputFileError(
        f"{table.path} has no sample in common with {samples.path}. The first has IDs such as "
        f"{_format_example_ids(table)}; the second {_format_example_ids(samples)}. Make the IDs agree.{hint}"
    )


def warn_about_similar_ids(samples: SampleTable, table: SampleTable, rows: NDArray[np.int64]) -> None:
    """Warn of unmatched samples whose IID is in `table` under another FID or in another notation."""
    unmatched_samples = np.flatnonzero(rows == ABSENT_ROW).tolist()
    is_unused = np.ones(len(table.iids), bool)
    is_unused[rows[rows != ABSENT_ROW]] = False
    if not unmatched_samples or not is_unused.any():
        return
    unused_rows = {_normalize_id(table.iids[row]): row for row in np.flatnonzero(is_unused).tolist()}
    keys = ((sample, _normalize_id(samples.iids[sample])) for sample in unmatched_samples)
    if similar := [(sample, unused_rows[key]) for sample, key in keys if key in unused_rows]:
        sample, row = similar[0]
        record_warning(
            "similar_sample_ids",
            f"{len(similar):,} samples are not in {table.path} but resemble IDs that are, such as "
            f"{samples.format_sample_id(sample)} and {table.format_sample_id(row)} "
            f"{table.format_location(row)}. If these are the same samples, make the IDs agree.",
        )


def _normalize_id(iid: str) -> str:
    """Undo changes of letter case, lost leading zeros, and numbers written as 1e+05 or 100000.0."""
    return (f"{float(iid):.0f}" if SCIENTIFIC_NOTATION.fullmatch(iid) else iid).casefold().lstrip("0")


def _match_rows_by_key(
    sample_keys: Sequence[str], table: SampleTable, row_keys: Sequence[str], allow_conflicts: bool
) -> NDArray[np.int64]:
    last_rows = dict(zip(row_keys, range(len(row_keys)), strict=True))
    if not allow_conflicts and len(last_rows) < len(row_keys):
        required_keys, hashes = set(sample_keys), table.row_hashes
        for row, key in enumerate(row_keys):
            last = last_rows[key]
            if last != row and key in required_keys and (hashes is None or hashes[row] != hashes[last]):
                difference = "" if hashes is None else ", with different values"
                problem = (
                    f"sample {table.format_sample_id(row)} is also {table.format_location(last)}{difference}"
                )
                raise table.make_error(f"{problem}. Keep one of the two.", row)
    return np.array([last_rows.get(key, ABSENT_ROW) for key in sample_keys], np.int64)


def check_unique_samples(samples: SampleTable) -> None:
    """Raise `InputFileError` if two samples have the same FID, IID and SID."""
    keys = _build_keys(samples, use_fid=True, use_sid=True)
    _check_unique_keys(samples, keys, "so other files cannot be matched to it. Rename one")


def _check_unique_keys(samples: SampleTable, keys: Sequence[str], consequence: str) -> None:
    if len(set(keys)) == len(keys):
        return
    first_rows: dict[str, int] = {}
    for row, key in enumerate(keys):
        if (first := first_rows.setdefault(key, row)) != row:
            problem = f"sample '{samples.iids[row]}' is also {samples.format_location(first)}, {consequence}."
            raise samples.make_error(problem, row)


def _lacks_family_ids(table: SampleTable) -> bool:
    return table.fids is None or table.fids == table.iids or set(table.fids) == {"0"}


def _format_example_ids(table: SampleTable) -> str:
    return ", ".join(map(table.format_sample_id, range(min(3, len(table.iids)))))
