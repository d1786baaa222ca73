"""Trait values from causal effects, and case-control ascertainment."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy import special

from gxg_cli.config.simulation import TraitSimulationConfig
from gxg_cli.errors import ConfigurationError
from gxg_cli.simulation.effects import Effect, select_effects
from gxg_cli.simulation.population import Population
from gxg_cli.simulation.randomness import RandomStream, make_generator

LOGISTIC_SD = np.pi / np.sqrt(3)
CANDIDATE_BATCH_SIZE = 20_000
MAX_CANDIDATE_COUNT = 100_000_000
MAX_ASINH_INTERCEPT = 700  # sinh overflows above 710.


@dataclass(frozen=True)
class TraitModel:
    """A generative model with the genetic value g = Σ beta·effect.

    A quantitative trait is g plus standard normal noise; for a binary trait, g plus an intercept is the
    log odds. The terms have equal variances and together explain the fraction `config.heritability` of the
    variance of the trait, or of a liability with logistic noise. In the `variance` model, g is instead the
    log of the scale of the noise.
    """

    population: Population
    config: TraitSimulationConfig
    effects: list[Effect]
    betas: NDArray[np.float64]

    def build_truth_table(self) -> pl.DataFrame:
        """Return one row per variant or gene effect, with columns TERM, ID1, ID2, BETA and EFFECT."""
        rows = []
        for effect, beta in zip(self.effects, self.betas, strict=True):
            if effect.factors:
                names = [factor.name for factor in effect.factors]
                term = ("gene" if effect.factors[0].is_gene else "snp") + "-pair" * (len(names) - 1)
                rows.append((term, names[0], names[1] if len(names) > 1 else None, beta, effect.form))
        schema = {
            "TERM": pl.String,
            "ID1": pl.String,
            "ID2": pl.String,
            "BETA": pl.Float64,
            "EFFECT": pl.String,
        }
        return pl.DataFrame(rows, schema=schema, orient="row")

    def compute_genetic_values(self, sample_indices: NDArray[np.intp]) -> NDArray[np.float64]:
        """Return Σ beta·effect for each sample."""
        genetic_values = np.zeros(len(sample_indices))
        for effect, beta in zip(self.effects, self.betas, strict=True):
            genetic_values += beta * effect.compute_values(self.population, sample_indices)
        return genetic_values

    def draw_traits(self, sample_indices: NDArray[np.intp], seed: int) -> NDArray[np.float64]:
        """Return traits of shape (sample_count, replicate_count); binary traits are coded 0 and 1.

        Ascertainment by status changes only the intercept of the log odds (Prentice and Pyke 1979). Every
        replicate on the same ascertained samples is therefore a valid case-control study, whose cases are
        the samples with the highest liability: log odds plus logistic noise.
        """
        sample_count = len(sample_indices)
        predictor = self.compute_genetic_values(sample_indices)
        traits = np.zeros((sample_count, self.config.replicates), order="F")
        if self.config.prevalence:
            predictor = self._compute_log_odds(predictor, self._solve_intercept())
        for replicate_index, trait in enumerate(traits.T):
            rng = make_generator(seed, RandomStream.NOISE, replicate_index)
            if self.config.prevalence:
                liability = predictor + rng.logistic(size=sample_count)
                trait[np.argsort(-liability)[: self.config.compute_case_count(sample_count)]] = 1
            elif self.config.model == "variance":
                trait[:] = np.exp(predictor) * rng.standard_normal(sample_count)
            elif self.config.model == "skewed":
                trait[:] = rng.lognormal(size=sample_count)
            else:
                trait[:] = predictor + rng.standard_normal(sample_count)
        return traits

    def ascertain_samples(self, sample_count: int, seed: int) -> NDArray[np.intp]:
        """Return the shuffled population indices of a case-control study, found by rejection sampling."""
        prevalence, case_count = self.config.prevalence, self.config.compute_case_count(sample_count)
        assert prevalence is not None
        control_count = sample_count - case_count
        expected_candidate_count = max(case_count / prevalence, control_count / (1 - prevalence))
        if expected_candidate_count > MAX_CANDIDATE_COUNT:
            raise ConfigurationError(
                f"At `prevalence` {prevalence:g}, filling the study means examining "
                f"{expected_candidate_count:,.0f} people; the limit is {MAX_CANDIDATE_COUNT:,}. "
                "Choose a less extreme prevalence or fewer samples."
            )
        rng, intercept = make_generator(seed, RandomStream.ASCERTAINMENT), self._solve_intercept()
        remaining_counts = {True: case_count, False: control_count}
        accepted_batches, batch_start = [], 0
        while any(remaining_counts.values()):
            candidates = np.arange(batch_start, batch_start + CANDIDATE_BATCH_SIZE)
            log_odds = self._compute_log_odds(self.compute_genetic_values(candidates), intercept)
            is_case = rng.logistic(size=len(candidates)) < log_odds
            for status in remaining_counts:
                accepted_batches.append(candidates[is_case == status][: remaining_counts[status]].copy())
                remaining_counts[status] -= len(accepted_batches[-1])
            batch_start += CANDIDATE_BATCH_SIZE
        return rng.permutation(np.concatenate(accepted_batches))

    def _compute_log_odds(self, genetic_values: NDArray[np.float64], intercept: float) -> NDArray[np.float64]:
        if self.config.model == "variance":
            return intercept * np.exp(-genetic_values)
        return intercept + genetic_values

    def _solve_intercept(self) -> float:
        """Return the intercept at which the population has the prevalence `config.prevalence`.

        The search is on the asinh scale, because in the `variance` model the intercept grows exponentially
        with the effect size.
        """
        from scipy import optimize  # Slow to import, and only binary traits need it.

        genetic_values = self.compute_genetic_values(self.population.reference_indices[:CANDIDATE_BATCH_SIZE])

        def compute_prevalence_error(asinh_intercept: float) -> float:
            log_odds = self._compute_log_odds(genetic_values, np.sinh(asinh_intercept))
            return special.expit(log_odds).mean() - self.config.prevalence

        bounds = -MAX_ASINH_INTERCEPT, MAX_ASINH_INTERCEPT
        if compute_prevalence_error(bounds[0]) > 0 or compute_prevalence_error(bounds[1]) < 0:
            raise ConfigurationError(
                f"`prevalence` {self.config.prevalence:g} is unattainable with `model` {self.config.model} "
                f"and `h2` {self.config.heritability}. Use a lower `h2`."
            )
        return np.sinh(optimize.brentq(compute_prevalence_error, *bounds, maxiter=1000))


def build_trait_model(population: Population, config: TraitSimulationConfig, seed: int) -> TraitModel:
    """Select causal effects from `population` and scale them to `config.heritability`."""
    effects = select_effects(population, config, make_generator(seed, RandomStream.CAUSAL_SELECTION))
    if not effects:
        return TraitModel(population, config, [], np.empty(0))
    values = np.array([effect.compute_values(population, population.reference_indices) for effect in effects])
    effect_sds = values.std(axis=1)
    if effect_sds.min() < 1e-9:
        raise ConfigurationError(
            "A planted effect is the same in everyone, so it can explain nothing. For a SNP pair, raise "
            "`causal_maf` or move `causal_ld` off its bound; dominance needs heterozygotes."
        )
    noise_sd = LOGISTIC_SD if config.prevalence and config.model != "variance" else 1.0
    genetic_sd = noise_sd * np.sqrt(config.heritability / (1 - config.heritability))
    betas = genetic_sd / (effect_sds * (values / effect_sds[:, None]).sum(axis=0).std())
    return TraitModel(population, config, effects, betas)
