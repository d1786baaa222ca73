"""The samples' sex, inferred from chromosome X where the fileset lacks it."""

import numpy as np
from numpy.typing import NDArray

from gxg_cli.io.sample_file import FEMALE, MALE, UNKNOWN_SEX
from gxg_cli.loading.chromosomes import Chromosomes
from gxg_cli.loading.heterozygosity import (
    HAPLOID_HETEROZYGOSITY,
    MAX_HOMOZYGOUS_RATIO,
    measure_heterozygosity,
)
from gxg_cli.loading.merged_fileset import MergedFileset
from gxg_cli.runtime.summary import record_info, record_warning

MIN_VARIANTS_TO_INFER_SEX = 100
# With fewer autosomes, a sample of an intercross can be homozygous throughout by chance.
MIN_AUTOSOMES_TO_CLASSIFY_SAMPLE = 5


def infer_sex(fileset: MergedFileset, chromosomes: Chromosomes) -> NDArray[np.int8]:
    """Return each sample's sex, inferring unknown ones from X unless the sample is inbred."""
    sex = fileset.sex.copy()
    is_unknown = (sex == UNKNOWN_SEX) & fileset.is_in_every_fileset
    if is_unknown.any() and (is_inbred := _find_inbred_samples(fileset, chromosomes, is_unknown)).any():
        record_info(
            f"Sex not inferred: {is_inbred.sum():,} samples are inbred, so X does not show it",
            inbred_sample_count=is_inbred.sum(),
        )
        is_unknown &= ~is_inbred
    if not is_unknown.any():
        return sex
    x_heterozygosity = measure_heterozygosity(fileset, chromosomes.get_x_mask())
    if x_heterozygosity.common_variant_count < MIN_VARIANTS_TO_INFER_SEX:
        record_warning(
            "unknown_sex",
            f"{is_unknown.sum():,} samples have no sex in {fileset.samples.path}, and X has too few SNPs to "
            "infer it. The tests of X need it: add it there, or as a covariate.",
        )
        return sex
    is_male = (x_heterozygosity.observed < HAPLOID_HETEROZYGOSITY * x_heterozygosity.expected)[is_unknown]
    sex[is_unknown] = np.where(is_male, MALE, FEMALE)
    record_info(
        f"Sex inferred from X: {is_unknown.sum():,} samples, of which {is_male.sum():,} have one X",
        inferred_sex_count=is_unknown.sum(),
        inferred_male_count=is_male.sum(),
    )
    return sex


def _find_inbred_samples(
    fileset: MergedFileset, chromosomes: Chromosomes, sample_mask: NDArray[np.bool_]
) -> NDArray[np.bool_]:
    """Return the samples of `sample_mask` that lack heterozygosity on the autosomes, jointly or singly."""
    is_autosomal = chromosomes.get_autosome_mask()
    autosomal = measure_heterozygosity(fileset, is_autosomal)
    if autosomal.is_diploid(sample_mask) is False:
        return sample_mask.copy()
    if (
        autosomal.common_variant_count < MIN_VARIANTS_TO_INFER_SEX
        or np.count_nonzero(np.bincount(chromosomes.codes[is_autosomal])) < MIN_AUTOSOMES_TO_CLASSIFY_SAMPLE
    ):
        return np.zeros_like(sample_mask)
    return sample_mask & (autosomal.observed < MAX_HOMOZYGOUS_RATIO * autosomal.expected)
