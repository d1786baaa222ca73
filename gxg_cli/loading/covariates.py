"""Covariate coding: from numeric and categorical columns to a matrix of full rank."""

import unicodedata
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gxg_cli.config import limits
from gxg_cli.errors import GxgError, ResourceLimitError
from gxg_cli.loading.columns import Column, find_outlying_value
from gxg_cli.runtime.resources import Resources
from gxg_cli.runtime.summary import record_detail, record_info
from gxg_cli.stats.gram_schmidt import orthonormalize_rows

# A column is collinear if the earlier columns leave at most this fraction of its variance unexplained.
COLLINEARITY_TOLERANCE = 1e-9
MIN_EXTRA_SAMPLES = 10  # In excess of the covariate columns, for the terms and the residual of a pair test.
MATRIX_COPY_COUNT = 3
POSITIVE_MISSING_CODES = (99, 999, 9999, 99999)


@dataclass(frozen=True)
class Covariate:
    """One covariate of the candidate samples.

    Attributes
    ----------
    values : ndarray of shape (candidate_count,)
        NaN where missing. If `levels` is set, indices into it.
    is_implicit : bool
        Whether the loader added it, in which case it is dropped without a message if redundant.
    removal_hint : str
        How to run without it.
    """

    name: str
    values: NDArray[np.float64]
    levels: list[str] | None = None
    is_implicit: bool = False
    removal_hint: str = "Exclude it with `covar_name`."

    def format_level_name(self, value: float) -> str:
        """Return NAME=LEVEL for one of `values`."""
        return f"{self.name}={self.levels[int(value)] if self.levels else format(value, 'g')}"


class _Term(NamedTuple):
    name: str
    covariate: Covariate
    level: float | None  # The level that an indicator column denotes.


@dataclass(frozen=True)
class CovariateMatrix:
    """The coded covariates of one sample set.

    Attributes
    ----------
    values : ndarray of shape (sample_count, column_count)
        Of full rank together with an intercept.
    basis : ndarray of shape (column_count, sample_count)
        An orthonormal basis of the centered columns.
    """

    values: NDArray[np.float64]
    basis: NDArray[np.float64]
    terms: list[_Term]

    @property
    def names(self) -> list[str]:
        """The name of each column."""
        return [term.name for term in self.terms]

    def check_trait(self, trait: NDArray[np.float64], trait_name: str) -> None:
        """Raise `GxgError` if `trait`, of the same samples, is a linear combination of the covariates."""
        unit_trait = _normalize_vector(trait)
        if 1 - np.square(self.basis @ unit_trait).sum() > COLLINEARITY_TOLERANCE:
            return
        r2 = np.array([_normalize_vector(column) @ unit_trait for column in self.values.T]) ** 2
        name, covariate, _ = self.terms[r2.argmax()]
        label = name if r2.max() > 1 - COLLINEARITY_TOLERANCE else f"{name}, with the others,"
        raise _make_determined_trait_error(trait_name, label, covariate)


def parse_covariate(column: Column, is_categorical: bool) -> Covariate:
    """Return `column` as a covariate, which is categorical if `is_categorical` is set or if it is text."""
    if column.is_numeric() and not is_categorical:
        hint = f" If it is categorical, pass `covar_categorical={column.name}`."
        covariate = Covariate(column.name, column.parse_numbers(hint))
        outlier = find_outlying_value(covariate.values)
        if column.missing_value is None and outlier is not None and outlier in POSITIVE_MISSING_CODES:
            raise column.make_ambiguous_code_error(outlier, int((covariate.values == outlier).argmax()))
    else:
        codes, levels = column.parse_categories()
        covariate = Covariate(column.name, codes, levels)
        if len(levels) > min(limits.MAX_COVARIATE_COLUMNS, max(2, np.isfinite(codes).sum() // 2)):
            raise column.make_error(
                f"has {len(levels):,} categories, such as '{levels[0]}'. The limit is half the number of "
                f"samples, and {limits.MAX_COVARIATE_COLUMNS:,}. Group them, or exclude it with `covar_name`."
            )
        if not is_categorical:
            _check_level_spellings(column, codes, levels)
    if np.isnan(covariate.values).all():
        raise column.make_error("is missing for every sample. Exclude it with `covar_name`.")
    return covariate


def _check_level_spellings(column: Column, codes: NDArray[np.float64], levels: list[str]) -> None:
    first_spellings: dict[str, str] = {}
    for code, level in enumerate(levels):
        key = " ".join(unicodedata.normalize("NFKC", level).casefold().rstrip(".").split())
        if first_spellings.setdefault(key, level) != level:
            raise column.make_error(
                f"is '{level}' here and '{first_spellings[key]}' elsewhere. Use one spelling, or pass "
                f"`covar_categorical={column.name}` if they are different categories.",
                int((codes == code).argmax()),
            )


def drop_separated_categories(
    covariates: list[Covariate],
    is_case: NDArray[np.float64],
    sample_indices: NDArray[np.intp],
    trait_name: str,
) -> NDArray[np.intp]:
    """Return `sample_indices` without the categories that contain only cases or only controls.

    A numeric covariate with two values counts as categorical. Dropping one category can separate another,
    so the step repeats until nothing changes.
    """
    previous_count, dropped_counts = None, {}
    while len(sample_indices) != previous_count:
        previous_count = len(sample_indices)
        for covariate in covariates:
            values, groups = np.unique(covariate.values[sample_indices], return_inverse=True)
            if covariate.levels is None and len(values) > 2:
                continue
            sizes, case_counts = np.bincount(groups), np.bincount(groups, is_case[sample_indices])
            is_separated = (case_counts == 0) | (case_counts == sizes)
            if is_separated.all():
                raise _make_determined_trait_error(trait_name, covariate.name, covariate)
            for group in np.flatnonzero(is_separated):
                status = "cases" if case_counts[group] else "controls"
                name = covariate.format_level_name(values[group])
                dropped_counts[name] = sizes[group]
                record_info(
                    f"Samples left out, all {status}: {sizes[group]:,} with {name}",
                    separated_sample_counts=dropped_counts,
                )
            sample_indices = sample_indices[~is_separated[groups]]
    return sample_indices


def build_covariate_matrix(
    covariates: list[Covariate], sample_indices: NDArray[np.intp], resources: Resources
) -> CovariateMatrix:
    """Code the `covariates` of these samples, and drop constant and collinear columns."""
    terms, dropped_names = [], []

    def drop_column(name: str, covariate: Covariate, reason: str) -> None:
        if not covariate.is_implicit:
            dropped_names.append(name)
            record_info(f"Covariate dropped as {reason}: {name}", dropped_covariate_names=dropped_names)

    for covariate in covariates:
        values = covariate.values[sample_indices]
        if values.min() == values.max():
            drop_column(covariate.name, covariate, "constant")
        elif covariate.levels is None:
            terms.append(_Term(covariate.name, covariate, None))
        else:
            terms += [_Term(covariate.format_level_name(x), covariate, x) for x in np.unique(values)[1:]]
    _check_matrix_size(len(sample_indices), len(terms), resources)

    columns = np.empty((len(terms), len(sample_indices)))
    unit_columns = np.empty_like(columns)
    for index, term in enumerate(terms):
        values = term.covariate.values[sample_indices]
        columns[index] = values if term.level is None else values == term.level
        unit_columns[index] = _normalize_vector(columns[index])
    basis, is_kept = orthonormalize_rows(unit_columns, COLLINEARITY_TOLERANCE)
    for term in compress(terms, ~is_kept):
        drop_column(term.name, term.covariate, "collinear")
    matrix = CovariateMatrix(columns.T.compress(is_kept, axis=1), basis, list(compress(terms, is_kept)))
    record_detail(f"Covariates: {', '.join(matrix.names) or 'none'}", covariate_names=matrix.names)
    return matrix


def _check_matrix_size(sample_count: int, column_count: int, resources: Resources) -> None:
    if column_count > limits.MAX_COVARIATE_COLUMNS:
        raise ResourceLimitError(
            f"The covariates make {column_count:,} columns, and the limit is "
            f"{limits.MAX_COVARIATE_COLUMNS:,}. Choose fewer with `covar_name`."
        )
    if sample_count < column_count + MIN_EXTRA_SAMPLES:
        raise TooFewSamplesError(
            f"has {sample_count:,} samples to analyze; with {column_count:,} covariate columns it needs at "
            f"least {column_count + MIN_EXTRA_SAMPLES:,}. Check the sample IDs, the filters and `covar_name`."
        )
    matrix_bytes = 8 * sample_count * column_count
    resources.check_memory(MATRIX_COPY_COUNT * matrix_bytes, f"A model with {column_count:,} covariates")


class TooFewSamplesError(GxgError):
    """A sample set is too small for its covariates. The message continues the name of a trait."""


def _normalize_vector(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return `values` centered and scaled to unit norm. Dividing by the range first prevents overflow."""
    centered = (values - values.mean()) / np.ptp(values)
    return centered / np.linalg.norm(centered)


def _make_determined_trait_error(trait_name: str, label: str, covariate: Covariate) -> GxgError:
    return GxgError(
        f"The covariate {label} determines the trait {trait_name} exactly. {covariate.removal_hint}"
    )
