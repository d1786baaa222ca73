"""The covariates that keep a test of variant × covariate interaction valid."""

import numpy as np
from numpy.typing import NDArray

from gxg_cli.data.cohort import TraitCohort
from gxg_cli.errors import ConfigurationError, GxgError
from gxg_cli.stats.cholesky import factor_cholesky

KNOT_QUANTILES = (0.1, 0.37, 0.63, 0.9)
MIN_RESIDUAL_DF = 10
MAX_LISTED_NAME_COUNT = 20


def find_covariate(cohort: TraitCohort, name: str) -> int:
    """Return the index of the covariate column `name`, or of the one indicator of a two-level category."""
    names = cohort.covariate_names
    if name in names:
        return names.index(name)
    indicators = [other for other in names if other.startswith(f"{name}=")]
    if len(indicators) == 1:
        return names.index(indicators[0])
    if indicators:
        raise ConfigurationError(
            f"`interact` takes a number or two categories, but {name} has {len(indicators) + 1:,}. "
            f"To test one of them, pass it as in `interact` {indicators[0]}."
        )
    listed = ", ".join(names[:MAX_LISTED_NAME_COUNT]) + (
        ", ..." if len(names) > MAX_LISTED_NAME_COUNT else ""
    )
    raise ConfigurationError(
        f"`interact` names {name}, which is not among the covariates ({listed or 'none'}). It must be a "
        "column of `covar` that is neither constant nor a combination of the other columns."
    )


def add_interaction_covariates(cohort: TraitCohort, index: int) -> tuple[NDArray[np.float64], list[str]]:
    """Return the covariates and their names, followed by the new terms that involve the column `index`.

    With e that column, the terms are e², the truncated squares of a quadratic spline in e, and e times each
    other covariate. Without them, x·e would stand in for these effects wherever the variant x correlates
    with a covariate. Collinear terms are omitted, as all powers of a binary e are.
    """
    standardized = (cohort.covariates - cohort.covariates.mean(axis=0)) / cohort.covariates.std(axis=0)
    exposure, name = standardized[:, index], cohort.covariate_names[index]
    terms = {f"{name}^2": exposure**2}
    for number, knot in enumerate(np.quantile(exposure, KNOT_QUANTILES), start=1):
        terms[f"spline{number}({name})"] = np.maximum(exposure - knot, 0) ** 2
    for other_name, other in zip(cohort.covariate_names, standardized.T, strict=True):
        terms[f"({name})*({other_name})"] = exposure * other
    candidates = np.column_stack(list(terms.values()))
    design = np.column_stack([np.ones(cohort.sample_count), standardized, candidates])
    lower = design.T @ design
    factor_cholesky(lower, len(lower))
    independent = np.flatnonzero(lower.diagonal()[-len(terms) :])
    column_count = len(cohort.covariate_names) + len(independent)
    if cohort.sample_count < column_count + MIN_RESIDUAL_DF:
        raise GxgError(
            f"With `interact` {name}, the model has {column_count:,} covariate columns, too many for the "
            f"{cohort.sample_count:,} samples of {cohort.trait_name}. Choose fewer with `covar_name`."
        )
    term_names = list(terms)
    names = [*cohort.covariate_names, *(term_names[term] for term in independent)]
    return np.column_stack([cohort.covariates, candidates[:, independent]]), names
