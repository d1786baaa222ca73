"""Tests of the group lasso solver and of the initial estimates for its adaptive weights."""

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

from gxg_cli.gene_pairs import weights
from gxg_cli.stats.lasso import GroupedDesignMatrix, LassoSolver

UNPENALIZED_COUNT = 3


def make_problem(seed, sample_count, group_count, max_group_size, binary):
    """Return a design (intercept, two covariates, correlated groups), a trait and penalty factors."""
    rng = np.random.default_rng(seed)
    group_sizes = np.concatenate(
        [np.ones(UNPENALIZED_COUNT, int), rng.integers(1, max_group_size + 1, group_count)]
    )
    latent_factors = rng.normal(size=(6, sample_count))
    column_count = group_sizes.sum()
    columns = latent_factors[rng.integers(6, size=column_count)]
    columns += 0.4 * rng.normal(size=(column_count, sample_count))
    columns[0] = 1
    columns[-1] = columns[-2]
    signal = columns[1] / 2 + columns[UNPENALIZED_COUNT] - columns[UNPENALIZED_COUNT + 2]
    if binary:
        trait = rng.random(sample_count) < special.expit(signal - 1)
    else:
        trait = signal + rng.normal(size=sample_count)
    design = GroupedDesignMatrix(columns.astype(np.float32), np.concatenate([[0], np.cumsum(group_sizes)]))
    penalty_factors = np.concatenate([np.zeros(UNPENALIZED_COUNT), rng.uniform(0.3, 3, group_count)])
    return design, trait.astype(float), penalty_factors


def compute_kkt_violation(design, trait, binary, beta, penalties):
    columns = design.columns.astype(float)
    predictor = beta @ columns
    score = columns @ (trait - (special.expit(predictor) if binary else predictor)) / len(trait)
    max_violation = 0
    for start, stop, penalty in zip(design.starts, design.starts[1:], penalties, strict=False):
        norm = np.linalg.norm(beta[start:stop])
        if norm:
            max_violation = max(
                max_violation, np.abs(score[start:stop] - penalty * beta[start:stop] / norm).max()
            )
        else:
            max_violation = max(max_violation, np.linalg.norm(score[start:stop]) - penalty)
    return max_violation


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("max_group_size", [1, 4])
@given(seed=st.integers(0, 10**6), group_count=st.sampled_from([5, 40, 400]))
def test_solutions_satisfy_kkt_conditions_along_path(binary, max_group_size, seed, group_count):
    design, trait, penalty_factors = make_problem(seed, 150, group_count, max_group_size, binary)
    solver = LassoSolver(design, trait, binary, penalty_factors == 0)
    max_penalty = (solver.score_norms[UNPENALIZED_COUNT:] / penalty_factors[UNPENALIZED_COUNT:]).max()
    for penalty_fraction in (1.001, 0.7, 0.3, 0.25, 0.05):
        penalties = penalty_fraction * max_penalty * penalty_factors
        assert solver.fit_coefficients(penalties)
        beta = solver.get_coefficients()
        assert compute_kkt_violation(design, trait, binary, beta, penalties) < 3e-6
        assert beta[UNPENALIZED_COUNT:].any() == (penalty_fraction < 1)


@pytest.mark.parametrize("binary", [False, True])
def test_unpenalized_fit_matches_maximum_likelihood(binary):
    design, trait, _ = make_problem(1, 400, 6, 1, binary)
    design = GroupedDesignMatrix(design.columns[:-1], design.starts[:-1])
    solver = LassoSolver(design, trait, binary, np.ones(len(design.group_sizes), bool))
    family = sm.families.Binomial() if binary else sm.families.Gaussian()
    expected = sm.GLM(trait, design.columns.T.astype(float), family).fit()
    assert solver.get_coefficients() == pytest.approx(expected.params, abs=2e-4)
    assert solver.deviance == pytest.approx(expected.deviance, rel=1e-7)


def test_solving_copy_does_not_modify_original():
    design, trait, penalty_factors = make_problem(2, 150, 40, 1, False)
    solver = LassoSolver(design, trait, False, penalty_factors == 0)
    solver.fit_coefficients(0.1 * penalty_factors)
    expected = solver.get_coefficients()
    solver.copy().fit_coefficients(0.01 * penalty_factors)
    assert (solver.get_coefficients() == expected).all()


def test_solve_returns_false_above_max_group_count():
    design, trait, penalty_factors = make_problem(3, 150, 400, 1, False)
    solver = LassoSolver(design, trait, False, penalty_factors == 0)
    assert not solver.fit_coefficients(1e-3 * penalty_factors, max_group_count=10)


def test_ridge_and_least_squares_match_closed_forms():
    design, trait, penalty_factors = make_problem(4, 200, 30, 1, False)
    design = GroupedDesignMatrix(design.columns[:-1], design.starts[:-1])
    null_fit, columns = (
        LassoSolver(design, trait, False, penalty_factors[:-1] == 0),
        design.columns.astype(float),
    )
    for estimate_coefficients, penalty in (
        (weights.fit_ridge, 29),
        (weights.fit_least_squares, 0),
    ):
        expected = np.linalg.solve(
            columns @ columns.T + np.diag(penalty * (penalty_factors[:-1] > 0)), columns @ trait
        )
        assert estimate_coefficients(null_fit)[UNPENALIZED_COUNT:] == pytest.approx(
            expected[UNPENALIZED_COUNT:], abs=2e-3
        )
