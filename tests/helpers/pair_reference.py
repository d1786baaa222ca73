"""Reference implementations of the pair tests, and random cohorts for them."""

import numpy as np
import statsmodels.api as sm
from scipy import optimize, special, stats

from gxg_cli.data.in_memory import build_cohort_from_arrays
from tests.helpers.genotypes import draw_dosages, draw_genotypes


def draw_cohort(
    seed, variant_count, sample_count, covariate_count=0, trait_type="normal", r2=None, **options
):
    """Return a cohort in which variant 1 has an additive effect. With `r2`, it has dosages."""
    rng = np.random.default_rng(seed)
    calls = draw_genotypes(rng, variant_count, sample_count, **options)
    covariates = rng.normal(size=(sample_count, covariate_count))
    if covariate_count:
        covariates[:, 0] += 0.5 * np.maximum(calls[0], 0)
    means = 0.4 * covariates.sum(axis=1) + 0.3 * np.maximum(calls[1], 0)
    if is_binary := trait_type in ("balanced", "unbalanced"):
        trait = rng.random(sample_count) < special.expit(means - (3 if trait_type == "unbalanced" else 0))
    elif trait_type == "t3":
        trait = means + rng.standard_t(3, sample_count)
    else:
        noise = rng.normal(size=sample_count)
        trait = means + (np.exp(noise) if trait_type == "lognormal" else noise)
    return build_cohort_from_arrays(
        calls if r2 is None else draw_dosages(rng, calls, r2), trait, covariates, is_binary
    )


def select_independent_columns(columns):
    selected = []
    for column in columns:
        if np.linalg.matrix_rank(np.column_stack([*selected, column]).astype(float)) > len(selected):
            selected.append(column)
    return np.column_stack(selected).astype(float)


def build_design(cohort, first, second, test_name, curve=None):
    """Return the design, the number of its tested (last) columns, the trait, and both nearest genotypes."""
    pair = np.array([first, second])
    a, b = cohort.genotypes.read_hard_calls(pair).astype(int)
    is_used = (a >= 0) & (b >= 0)
    x, z = cohort.genotypes.read_dosages(pair).astype(float)
    if test_name == "genotypic":
        x, z = a, b
        is_used &= np.array([((a == i) & (b == j)).sum() >= 10 for i, j in zip(a, b, strict=True)])
    a, b, x, z = a[is_used], b[is_used], x[is_used], z[is_used]
    main_effects, tested = [x, x**2, z, z**2], [x * z]
    if test_name == "plink":
        main_effects = [x, z]
    elif test_name == "paper":
        main_effects = [np.polyval(np.polyfit([0, 1, 2], curve, 2), x)]
    elif test_name == "genotypic":
        tested = [(x == i) & (z == j) for i in range(3) for j in range(3)]
    reduced = [np.ones(len(x)), *cohort.covariates[is_used].T, *main_effects]
    design = select_independent_columns([*reduced, *tested])
    return design, design.shape[1] - select_independent_columns(reduced).shape[1], cohort.trait[is_used], a, b


def fit_linear_design(design, tested_count, trait, first_calls, second_calls, test_name="conditional"):
    """Return the effect of the last column, its standard error and P."""
    fit = sm.OLS(trait, design).fit()
    inverse = np.linalg.pinv(design)
    sample_dfs = 1 - np.einsum("ij,ji->i", design, inverse)
    is_exact = sample_dfs < 1e-8

    def compute_class_variances(calls):
        classes = [calls == genotype for genotype in range(3)]
        variances = [
            (fit.resid[mask] ** 2).sum() / sample_dfs[mask].sum() if (~is_exact[mask]).any() else fit.scale
            for mask in classes
        ]
        return np.array(variances)[calls]

    hc3_variances = np.where(is_exact, 0, fit.resid / np.where(is_exact, 1, sample_dfs)) ** 2
    class_variances = compute_class_variances(first_calls) * compute_class_variances(second_calls) / fit.scale
    robust = [(inverse * variances) @ inverse.T for variances in (hc3_variances, class_variances)]
    covariances = {"plink": [fit.cov_params()], "paper": [fit.cov_HC0]}.get(
        test_name, [fit.cov_params(), *robust]
    )
    tested, effects = slice(-tested_count, None), fit.params[-tested_count:]
    wald = min(effects @ np.linalg.solve(covariance[tested, tested], effects) for covariance in covariances)
    standard_error = max(covariance[-1, -1] for covariance in covariances) ** 0.5
    return effects[-1], standard_error, stats.f.sf(wald / tested_count, tested_count, fit.df_resid)


def fit_linear(cohort, first, second, test_name, curve=None):
    """Return the effect, its standard error and P."""
    return fit_linear_design(*build_design(cohort, first, second, test_name, curve), test_name)


def compute_normal_scores(values):
    return stats.norm.ppf((stats.rankdata(values) - 0.5) / len(values))


def fit_rank(cohort, first, second):
    """Return the effect, its standard error and P of the rank test, and whether its gate applies."""
    design, _, trait, *calls = build_design(cohort, first, second, "conditional")
    effect, standard_error, conditional_p = fit_linear_design(design, 1, trait, *calls)
    scores = compute_normal_scores(sm.OLS(trait, design[:, :-1]).fit().resid)
    rank_p = fit_linear_design(design, 1, scores, *calls)[2]
    covariate_count = 1 + cohort.covariates.shape[1]
    main_effect_chi2 = (
        sm.OLS(scores, design[:, :covariate_count]).fit().ssr - sm.OLS(scores, design[:, :-1]).fit().ssr
    )
    is_gated = main_effect_chi2 > len(trait) ** 0.5
    full_scores = compute_normal_scores(sm.OLS(trait, design).fit().resid)
    for genotypes in calls:
        means = np.bincount(genotypes, full_scores) / np.bincount(genotypes).clip(1)
        trend = stats.linregress(genotypes, np.abs(full_scores - means[genotypes]))
        is_gated |= 2 * stats.norm.sf(abs(trend.slope / trend.stderr)) < 1e-3
    return effect, standard_error, max(rank_p, conditional_p) if is_gated else rank_p, is_gated


def fit_logistic(cohort, first, second, test_name):
    """Return the effect, its standard error and P, by a general-purpose optimizer."""
    design, tested_count, trait, _, _ = build_design(cohort, first, second, test_name)
    if test_name == "plink":
        fit = sm.Logit(trait, design).fit(disp=0, tol=1e-12)
        return fit.params[-1], fit.bse[-1], fit.pvalues[-1]

    def compute_information(predictor):
        means = special.expit(predictor)
        return (design.T * means * (1 - means)) @ design

    def compute_loss(effects):
        predictor = design[:, : len(effects)] @ effects
        log_likelihood = (trait * predictor - np.logaddexp(0, predictor)).sum()
        return -log_likelihood - np.linalg.slogdet(compute_information(predictor))[1] / 2

    reduced_fit, full_fit = (
        optimize.minimize(compute_loss, np.zeros(size), method="BFGS", jac="3-point", options={"gtol": 1e-7})
        for size in (design.shape[1] - tested_count, design.shape[1])
    )
    standard_error = np.linalg.inv(compute_information(design @ full_fit.x))[-1, -1] ** 0.5
    return full_fit.x[-1], standard_error, stats.chi2.sf(2 * (reduced_fit.fun - full_fit.fun), tested_count)
