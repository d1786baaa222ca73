"""Sample selection by `keep` and `remove`."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from gxg_cli.config.cohort import CohortConfig
from gxg_cli.io.sample_matching import ABSENT_ROW, make_no_match_error, match_rows, warn_about_similar_ids
from gxg_cli.io.sample_reader import read_sample_list
from gxg_cli.io.sample_table import EmptyTableError, SampleTable
from gxg_cli.loading.filter_mask import FilterMask
from gxg_cli.loading.merged_fileset import MergedFileset
from gxg_cli.runtime.summary import record_detail, record_warning


def filter_samples(fileset: MergedFileset, config: CohortConfig) -> FilterMask:
    """Return the mask of the samples that are in every fileset and pass `keep` and `remove`."""
    samples, sample_count = fileset.samples, len(fileset.sex)
    mask = FilterMask("Samples", sample_count)
    record_detail(f"Samples in the fileset: {sample_count:,}", input_sample_count=sample_count)
    mask.exclude_items("for being absent from a fileset", ~fileset.is_in_every_fileset)
    if mask.removed_counts:
        message = f"{(~mask.is_kept).sum():,} samples of {samples.path} are absent from another fileset."
        record_warning("samples_absent_from_fileset", message)
    if config.keep:
        is_listed = np.any([_match_list(samples, path, is_required=True) for path in config.keep], axis=0)
        mask.exclude_items("by `keep`", ~is_listed[mask.is_kept])
    if config.remove:
        is_listed = np.any([_match_list(samples, path, is_required=False) for path in config.remove], axis=0)
        mask.exclude_items("by `remove`", is_listed[mask.is_kept])
    return mask


def _match_list(samples: SampleTable, path: Path, is_required: bool) -> NDArray[np.bool_]:
    """Return whether the list names each sample. Naming none is an error if `is_required`, else a warning."""
    try:
        tables = read_sample_list(path, samples)
    except EmptyTableError:
        if is_required:
            raise
        tables = []
    is_listed = np.zeros(len(samples.iids), bool)
    for table in tables:
        rows = match_rows(samples, table, allow_conflicts=True)
        warn_about_similar_ids(samples, table, rows)
        is_listed |= rows != ABSENT_ROW
    if not is_listed.any():
        if is_required:
            raise make_no_match_error(samples, tables[0])
        record_warning(
            "remove_list_unmatched", f"{path} names no sample of the fileset, so `remove` excludes none."
        )
    return is_listed
