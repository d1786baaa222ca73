"""The dosages in one VCF record: for each sample, from DS, else GP, else GT."""

import cyvcf2
import numpy as np
from numpy.typing import NDArray

from gxg_cli.io.genotype_probabilities import compute_expected_dosages
from gxg_cli.runtime.jit import compile_kernel

MISSING_ALLELE, NO_ALLELE = -1, -2  # In cyvcf2's GT array; the second pads a lower ploidy.
ROUNDING_TOLERANCE = 0.02  # Of values that were printed with two decimals.
MIN_EXPECTED_HOMOZYGOTES = 20


class RecordError(Exception):
    """An invalid or unsupported record. The message completes "the record at CHROM:POS ..."."""


class HaploidScaleCheck:
    """Detects samples whose dosages on X run from 0 to 1, in records without a GT to show the ploidy."""

    def __init__(self, sample_count: int) -> None:
        """Start with no records."""
        self._max_dosages = np.zeros(sample_count, np.float32)
        self._expected_homozygotes = np.zeros(sample_count)

    def add_record(self, dosages: NDArray[np.float32]) -> None:
        """Add the result of `compute_record_dosages`."""
        is_called = ~np.isnan(dosages[-1])
        np.fmax(self._max_dosages, dosages[-1], out=self._max_dosages)
        self._expected_homozygotes += is_called * (dosages[-1] > 1 + ROUNDING_TOLERANCE).mean()
        if (dosages[-1] <= 1 + ROUNDING_TOLERANCE)[is_called].all():  # The cohort may be all male.
            self._expected_homozygotes += is_called * (np.nansum(dosages[-1]) / (2 * len(is_called))) ** 2

    def count_haploid_samples(self) -> int:
        """Return the number of samples that lack the expected dosages above 1."""
        is_informative = self._expected_homozygotes >= MIN_EXPECTED_HOMOZYGOTES
        return int(np.count_nonzero(is_informative & (self._max_dosages <= 1 + ROUNDING_TOLERANCE)))


def compute_record_dosages(
    record: cyvcf2.Variant, fields: set[str], sample_count: int, is_on_x: bool
) -> NDArray[np.float32]:
    """Return dosages from `fields`, NaN if missing: one row for ALT, or one per allele if multiallelic."""
    allele_count = max(2, 1 + len(record.ALT))
    if "GT" in fields:
        dosages, is_haploid = _parse_gt(record, allele_count, is_on_x)
    else:
        dosages, is_haploid = (
            np.full((allele_count, sample_count), np.nan, np.float32),
            np.zeros(sample_count, bool),
        )
    if record.ALT:
        is_unset = np.ones(sample_count, bool)
        if "DS" in fields:
            is_unset = _overlay_dosages(dosages, _parse_ds(record, allele_count, is_haploid), is_unset)
        if "GP" in fields and is_unset.any():
            _overlay_dosages(dosages, _parse_gp(record, allele_count), is_unset)
    return dosages[1:] if allele_count == 2 else dosages


def _overlay_dosages(
    dosages: NDArray[np.float32], values: NDArray[np.floating], is_unset: NDArray[np.bool_]
) -> NDArray[np.bool_]:
    """Copy the non-missing `values` of the samples in `is_unset`, and return the samples still unset."""
    is_missing = np.isnan(values[0])
    np.copyto(dosages, values, where=is_unset & ~is_missing)
    return is_unset & is_missing


def _parse_gt(
    record: cyvcf2.Variant, allele_count: int, is_on_x: bool
) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
    """Return each allele's dosages, and the haploid samples."""
    alleles = record.genotype.array()  # The last column holds the phase.
    if alleles.shape[1] > 3:
        raise RecordError("has a genotype of ploidy above 2, which is not supported. Remove such records.")
    if alleles[:, :-1].max() >= allele_count:
        raise RecordError("has a GT that refers to an allele which ALT does not list.")
    dosages, is_haploid = _count_alleles(alleles, allele_count)
    # A bare "." is also written for a diploid sample.
    if not is_on_x and is_haploid.any() and np.isnan(dosages[0, is_haploid]).all():
        is_haploid[:] = False
    return dosages, is_haploid


@compile_kernel
def _count_alleles(
    alleles: NDArray[np.int16], allele_count: int
) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
    dosages, is_haploid = np.zeros((allele_count, len(alleles)), np.float32), np.empty(len(alleles), np.bool_)
    for sample in range(len(alleles)):
        is_haploid[sample] = alleles.shape[1] == 2 or alleles[sample, 1] == NO_ALLELE
        first, second = alleles[sample, 0], alleles[sample, 0 if is_haploid[sample] else 1]
        if min(first, second) <= MISSING_ALLELE:
            for allele in range(allele_count):
                dosages[allele, sample] = np.nan
        else:
            dosages[first, sample] += 1
            dosages[second, sample] += 1
    return dosages, is_haploid


def _read_float_field(record: cyvcf2.Variant, name: str) -> NDArray[np.float32]:
    """Return a FORMAT field, shape (sample_count, value_count), with NaN for missing values and padding."""
    values = record.format(name)
    if values.dtype.kind == "i":
        return np.where(values < np.iinfo(np.int32).min + 2, np.nan, values).astype(np.float32)
    if values.dtype.kind != "f":
        raise RecordError(
            f"has {name}, which the header does not declare as Float. Correct its ##FORMAT line."
        )
    with np.errstate(invalid="ignore"):  # htslib's markers are signaling NaNs.
        return values + np.float32(0)


def _parse_ds(
    record: cyvcf2.Variant, allele_count: int, is_haploid: NDArray[np.bool_]
) -> NDArray[np.float32]:
    values = _read_float_field(record, "DS").T
    dosages = np.full((allele_count, len(is_haploid)), np.nan, np.float32)
    if len(values) != allele_count - 1:
        # Some files declare one DS, even for multiallelic sites. Those then take GP or GT.
        if np.isnan(values).all() or (len(values) == 1 and {"GP", "GT"}.intersection(record.FORMAT)):
            return dosages
        raise RecordError(f"has {len(values)} DS values per sample, but {allele_count - 1} ALT alleles.")
    np.multiply(values, is_haploid + np.float32(1), out=dosages[1:])
    np.subtract(2, dosages[1:].sum(axis=0), out=dosages[0])
    if (dosages < -ROUNDING_TOLERANCE).any():
        raise RecordError(
            "has a DS that is negative, or above the sample's ploidy (1 if GT is haploid, else 2)."
        )
    return dosages


def _parse_gp(record: cyvcf2.Variant, allele_count: int) -> NDArray[np.float64]:
    probabilities = _read_float_field(record, "GP").astype(np.float64)
    value_counts = np.count_nonzero(~np.isnan(probabilities), axis=1)
    diploid_count = allele_count * (allele_count + 1) // 2
    if not np.isin(value_counts, (0, allele_count, diploid_count)).all():
        raise RecordError(
            f"has a GP with neither {allele_count} (haploid) nor {diploid_count} (diploid) values."
        )
    is_missing = np.nansum(probabilities, axis=1) == 0
    if (probabilities > 1 + ROUNDING_TOLERANCE).any():  # Phred-scaled, as VCF specified before version 4.3.
        probabilities = 10 ** (-probabilities / 10)
    totals = np.where(is_missing, np.nan, np.nansum(probabilities, axis=1))
    if (probabilities < 0).any() or (totals > 1.5).any() or (totals < 0.5).mean() > 0.5:
        raise RecordError("has GP values that are not genotype probabilities, as they do not sum to 1.")
    return compute_expected_dosages(
        probabilities / totals[:, None], value_counts == allele_count, allele_count
    )
