"""Compare the lasso solver with R's glmnet."""

import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import click
import numpy as np
from scipy import special

from gxg_cli.stats.lasso import GroupedDesignMatrix, LassoSolver
from scripts.gxg_adapter import Values, compute_gene_features
from scripts.measurements import Measurement, report_and_exit
from scripts.simulation import GenePopulation, compute_burden, standardize_values
from scripts.subprocesses import run_command

MAX_COEFFICIENT_DIFFERENCE = 1e-3
MAX_OBJECTIVE_EXCESS = 1e-8
R_SCRIPT = """
read_matrix <- function(name) as.matrix(read.table(name))
factors <- drop(read_matrix("factors"))
fit <- glmnet::glmnet(
  read_matrix("x"), drop(read_matrix("y")), family = commandArgs(TRUE)[1], penalty.factor = factors,
  lambda = drop(read_matrix("penalties")) * mean(factors),  # glmnet rescales the factors to a mean of 1.
  standardize = FALSE, thresh = 1e-20, maxit = 1e8)
write.table(t(as.matrix(coef(fit))), "beta", row.names = FALSE, col.names = FALSE)
"""


def simulate_problem(sample_count: int, is_binary: bool) -> tuple[GroupedDesignMatrix, Values, Values]:
    """Return the design matrix, the trait and the penalty factors."""
    rng = np.random.default_rng([sample_count, is_binary])
    panel = GenePopulation(rng.integers(1, 30, 20), rng).draw_panel(np.arange(sample_count))
    covariate = rng.normal(size=sample_count)
    first, second, third = map(compute_burden, panel.gene_calls[:3])
    means = standardize_values(first * second + 3 * third) + covariate / 2
    if is_binary:
        trait = (rng.random(sample_count) < special.expit(means - 0.5)).astype(np.float64)
    else:
        trait = means + rng.normal(size=sample_count)
    design = compute_gene_features(panel.make_cohort(trait, is_binary, covariate[:, None]), panel.genes)[
        1
    ].design
    design.columns[0] = 1
    return design, trait, np.concatenate([[0, 0], rng.uniform(0.3, 3, len(design.group_sizes) - 2)])


def fit_glmnet_path(
    design: GroupedDesignMatrix, trait: Values, factors: Values, penalties: Values, family: str
) -> Values:
    inputs: dict[str, np.ndarray] = {
        "x": design.columns[1:].T,
        "y": trait,
        "factors": factors[1:],
        "penalties": penalties,
    }
    with tempfile.TemporaryDirectory() as directory:
        for name, values in inputs.items():
            np.savetxt(Path(directory, name), values)
        Path(directory, "fit.R").write_text(R_SCRIPT)
        run_command("Rscript", "fit.R", family, cwd=Path(directory))
        return np.loadtxt(Path(directory, "beta"))


def compare_paths(sample_count: int, family: str) -> Iterator[Measurement]:
    is_binary = family == "binomial"
    design, trait, factors = simulate_problem(sample_count, is_binary)
    lasso = LassoSolver(design, trait, is_binary, factors == 0)
    penalties = (lasso.score_norms[2:] / factors[2:]).max() * np.geomspace(0.95, 0.02, 20)

    def compute_objective(coefficients: Values, penalty: float) -> float:
        predictor = coefficients @ design.columns
        loss = np.logaddexp(0, predictor) - trait * predictor if is_binary else (trait - predictor) ** 2 / 2
        return float(loss.mean() + penalty * factors @ np.abs(coefficients))

    differences, excesses, same_support_count = [], [], 0
    for penalty, expected in zip(
        penalties, fit_glmnet_path(design, trait, factors, penalties, family), strict=True
    ):
        lasso.fit_coefficients(penalty * factors)
        actual = lasso.get_coefficients()
        differences.append(np.abs(actual - expected).max())
        excesses.append(compute_objective(actual, penalty) - compute_objective(expected, penalty))
        same_support_count += np.array_equal(actual != 0, expected != 0)
    yield Measurement("largest coefficient difference", max(differences), maximum=MAX_COEFFICIENT_DIFFERENCE)
    yield Measurement("largest excess of the objective", max(excesses), maximum=MAX_OBJECTIVE_EXCESS)
    detail = f"{np.count_nonzero(actual)} terms at the last"
    yield Measurement(
        f"penalties with the same terms, of {len(penalties)}", same_support_count, detail=detail
    )


@click.command()
def glmnet() -> None:
    """Compare the lasso solver with R's glmnet, for linear and logistic fits with unequal penalty factors.

    The columns are the features of 20 genes and their 190 pairs, and an unpenalized covariate.
    """
    if not shutil.which("Rscript"):
        raise click.ClickException("This check requires R and glmnet (Debian: r-cran-glmnet).")
    report_and_exit(
        (f"{family}, {sample_count} samples", compare_paths(sample_count, family))
        for sample_count in (150, 1000)
        for family in ("gaussian", "binomial")
    )
