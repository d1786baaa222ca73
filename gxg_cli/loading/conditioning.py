"""Variants as covariates, for `condition` and `condition_list`."""

import numpy as np
from numpy.typing import NDArray

from gxg_cli.config import limits
from gxg_cli.config.cohort import CohortConfig
from gxg_cli.data.cohort import MISSING
from gxg_cli.errors import make_file_error
from gxg_cli.io.variant_lists import VariantList, make_variant_list, read_variant_list
from gxg_cli.loading.covariates import Covariate
from gxg_cli.loading.variant_filters import VariantFilter
from gxg_cli.loading.variant_matching import MISSING_ID, find_fileset_matches
from gxg_cli.runtime.summary import record_info, record_warning

REMOVAL_HINT = "Remove it from `condition` or `condition_list`."


def load_condition_covariates(
    variant_filter: VariantFilter, config: CohortConfig, sample_indices: NDArray[np.intp]
) -> list[Covariate]:
    """Return the allele counts or dosages of the listed variants, whether or not they pass the filters.

    A missing genotype gets the variant's mean, so that conditioning excludes no sample.
    """
    indices = [np.empty(0, np.int64)]
    if config.condition:
        indices.append(
            _resolve_list(variant_filter, make_variant_list("`condition`", config.condition), True)
        )
    indices += [
        _resolve_list(variant_filter, read_variant_list(path), False) for path in config.condition_list
    ]
    variant_indices = np.unique(np.concatenate(indices))
    if not len(variant_indices):
        return []
    genotypes = variant_filter.select_unfiltered_genotypes(sample_indices, variant_indices)
    labels = variant_filter.variants[variant_indices].select("ID", "CHROM", "POS").rows()
    covariates = []
    for index, (variant_id, chromosome, position) in enumerate(labels):
        values = genotypes.read_dosages(np.array([index]))[0].astype(np.float64)
        is_missing = values == MISSING
        values[is_missing] = 0 if is_missing.all() else values[~is_missing].mean()
        name = f"{chromosome}:{position}" if variant_id == MISSING_ID else variant_id
        covariates.append(Covariate(name, values, removal_hint=REMOVAL_HINT))
    record_info(
        f"SNPs conditioned on: {len(covariates):,}",
        condition_ids=[covariate.name for covariate in covariates],
    )
    return covariates


def _resolve_list(
    variant_filter: VariantFilter, variant_list: VariantList, require_all: bool
) -> NDArray[np.int64]:
    """Return the fileset index of each entry. Absent entries give a warning unless `require_all` is set."""
    entries, path = variant_list.variants, variant_list.path
    limits.check_limit(
        limits.MAX_COVARIATE_COLUMNS, len(entries), "SNPs", path, "Condition on lead SNPs only."
    )
    matches = find_fileset_matches(variant_filter.variants, variant_list)
    for entry, indices in matches.filter(matches["variants"].list.len() > 1).head(1).rows():
        problem = (
            f"'{entries['ID'][entry]}' matches {len(indices):,} SNPs of the fileset. Give them distinct IDs."
        )
        raise make_file_error(path, problem, entries["line"][entry])
    absent_ids = entries["ID"].gather(np.setdiff1d(np.arange(len(entries)), matches["entry"].to_numpy()))
    if len(absent_ids):
        problem = (
            f"{len(absent_ids):,} of {len(entries):,} SNPs are not in the fileset, such as {absent_ids[0]}."
        )
        if require_all or matches.is_empty():
            examples = ", ".join(variant_filter.variants["ID"].head(3))
            raise make_file_error(path, f"{problem} The fileset has IDs such as {examples}.")
        record_warning("condition_variants_absent", f"{path}: {problem}")
    elif entries.is_empty():
        record_warning("condition_variants_absent", f"{path} lists no SNPs, so it adds no covariate.")
    return matches["variants"].list.first().to_numpy().astype(np.int64)
