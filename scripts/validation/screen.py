"""Validate the null distribution of each screen's P values, and of the pair test after their anchors."""

import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import click
import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy import special
from threadpoolctl import threadpool_limits

from gxg_cli import Cohort, load_cohort, scan_pairs, screen_variants
from gxg_cli.background.cache import GenotypeCache
from gxg_cli.background.fit import fit_covariate_model
from gxg_cli.config.screen import ScreenConfig
from gxg_cli.data.cohort import MISSING
from gxg_cli.data.in_memory import build_cohort_from_arrays
from gxg_cli.runtime.executor import ThreadExecutor, run_job
from gxg_cli.screens.job import VariantScreenJob
from gxg_cli.screens.screen import load_screen_class
from scripts.measurements import Measurement, report_and_exit, seed_option
from scripts.simulation import draw_independent_calls
from scripts.subprocesses import run_gxg

type Values = NDArray[np.float64]

LEVELS = np.array([1e-2, 1e-3, 1e-4])
MAX_RATIO = 1.5
COVARIATE_COUNT = 3
MISSING_RATE = 0.01
HALF_IMPUTATION_R2 = (0.9, 0.5)
CACHE_BYTES = 1 << 30
BINARY_MODEL = "5% cases"
ANCHOR_COUNT = 50

# Each draws a trait without genetic effects from the covariates. The first is the one that interacts.
TRAIT_MODELS: dict[str, Callable[[np.random.Generator, Values], Values]] = {
    "normal": lambda rng, covariates: covariates.sum(axis=1) / 2 + rng.normal(size=len(covariates)),
    "lognormal": lambda rng, covariates: covariates.sum(axis=1) / 2 + rng.lognormal(size=len(covariates)),
    "unequal variance": lambda rng, covariates: rng.normal(
        covariates[:, 0] ** 2, np.exp(covariates[:, 0] / 2)
    ),
    BINARY_MODEL: lambda rng, covariates: (
        1.0 * (rng.random(len(covariates)) < special.expit(covariates.sum(axis=1) / 2 - 3.27))
    ),
}


@dataclass(frozen=True)
class NullDesign:
    """The size of a null experiment, and its random generator."""

    sample_count: int
    variant_count: int
    trait_count: int
    rng: np.random.Generator

    def draw_genotypes(self, has_dosages: bool) -> NDArray[np.int8] | NDArray[np.float32]:
        """Return independent variants with missing calls; as dosages, half the samples are imputed worse."""
        calls = draw_independent_calls(self.rng, self.variant_count, self.sample_count)
        values = self._impute_dosages(calls) if has_dosages else calls
        values.reshape(-1)[self.rng.integers(values.size, size=int(MISSING_RATE * values.size))] = MISSING
        return values

    def _impute_dosages(self, calls: NDArray[np.int8]) -> NDArray[np.float32]:
        """Return the posterior means of `calls`, given a normal measurement with the reliability r²."""
        r2 = np.resize(np.array(HALF_IMPUTATION_R2, np.float32), self.sample_count)
        genotypes, dosages = np.arange(3, dtype=np.float32)[:, None], np.empty(calls.shape, np.float32)
        for row, dosage_row in zip(calls, dosages, strict=True):
            q = max(row.mean() / 2, 1e-3)
            noise_variance = np.float32(0.5) * (1 / r2 - 1)
            signal = row + np.sqrt(noise_variance) * self.rng.standard_normal(len(row), np.float32)
            prior = np.array([[(1 - q) ** 2], [2 * q * (1 - q)], [q**2]], np.float32)
            posterior = prior * np.exp(-((signal - genotypes) ** 2) / (2 * noise_variance))
            dosage_row[:] = np.minimum((posterior[1] + 2 * posterior[2]) / posterior.sum(axis=0), 2)
        return dosages


def compare_tail(name: str, neg_log10_p: Values, test_count: int) -> Measurement:
    """Return the observed count of P < LEVELS[-1] over the count expected among `test_count` tests."""
    ratios = (neg_log10_p[:, None] > -np.log10(LEVELS)).sum(axis=0) / (test_count * LEVELS)
    detail = ", ".join(f"{ratio:.2f} at {level:g}" for level, ratio in zip(LEVELS, ratios, strict=True))
    return Measurement(name, ratios[-1], maximum=MAX_RATIO, detail=f"{detail}; {test_count:,} tests")


def measure_null_tails(
    design: NullDesign, tests: tuple[str, ...], has_dosages: bool
) -> Iterator[Measurement]:
    """Screen null traits of each model with each of `tests`."""
    covariates = design.rng.normal(size=(design.sample_count, COVARIATE_COUNT))
    base = build_cohort_from_arrays(design.draw_genotypes(has_dosages), covariates[:, 0], covariates)
    cache = GenotypeCache(CACHE_BYTES)
    for config in map(make_config, tests):
        for model, draw_trait in TRAIT_MODELS.items():
            if model == BINARY_MODEL and config.test == "variance":
                continue
            columns = []
            for _ in range(design.trait_count):
                cohort = replace(
                    base, trait=draw_trait(design.rng, covariates), is_binary=model == BINARY_MODEL
                )
                cohort = load_screen_class(config.test).prepare_cohort(cohort, config)
                job = VariantScreenJob(cohort, fit_covariate_model(cohort), config, cache)
                columns += [result.rows["P"].drop_nans() for result in run_job(job, ThreadExecutor())]
            neg_log10_p = pl.concat(columns).to_numpy()
            yield compare_tail(f"{config.test}, {model}", neg_log10_p, len(neg_log10_p))


def measure_anchored_pairs(design: NullDesign, directory: Path) -> Iterator[Measurement]:
    """Run the pair test on the best anchors of the variance and interaction screens."""
    covariates = design.rng.normal(size=(design.sample_count, COVARIATE_COUNT))
    calls = draw_independent_calls(design.rng, design.variant_count // 20, design.sample_count)
    columns = {f"C{index + 1}": column for index, column in enumerate(covariates.T)}
    for config in map(make_config, ("variance", "interaction")):
        for model in (model for model in TRAIT_MODELS if model != BINARY_MODEL):
            neg_log10_p, pair_count = [], 0
            for _ in range(design.trait_count):
                cohort = Cohort.from_arrays(calls.T, TRAIT_MODELS[model](design.rng, covariates), columns)
                screen_variants(
                    cohort,
                    test=config.test,
                    interact=config.interact,
                    background="none",
                    out=directory / "null",
                )
                result = scan_pairs(
                    cohort,
                    screen=directory / "null.screen.tsv",
                    top=ANCHOR_COUNT,
                    max_p=LEVELS[1],
                    gap=0,
                    background="none",
                )
                neg_log10_p.append(result.table["NEG_LOG10_P"].to_numpy())
                pair_count += result.summary["pair_count"]
            hit_count = np.count_nonzero(np.concatenate(neg_log10_p) > -np.log10(LEVELS[-1]))
            ratio = hit_count / (pair_count * LEVELS[-1])
            yield Measurement(
                f"after {config.test}, {model}", ratio, maximum=MAX_RATIO, detail=f"{pair_count:,} pairs"
            )


def measure_pure_interaction(directory: Path, seed: int) -> Iterator[Measurement]:
    """Search for a pair without marginal effects, from the anchors of the variance screen."""
    prefix = directory / "pure"
    run_gxg(
        "simulate",
        "--model",
        "pure",
        "--samples",
        5000,
        "--snps",
        2000,
        "--h2",
        0.15,
        "--seed",
        seed,
        "--out",
        prefix,
    )
    causal_ids = set(pl.read_csv(f"{prefix}.truth.tsv", separator="\t").select("ID1", "ID2").row(0))
    cohort = load_cohort(bfile=prefix)
    for test in ("latent", "variance"):
        ranked_ids = screen_variants(cohort, test=test, out=prefix).table.sort("P")["ID"].to_list()
        yield Measurement(
            f"{test}: rank of the better causal SNP", 1 + min(map(ranked_ids.index, causal_ids))
        )
    calls = scan_pairs(cohort, screen=f"{prefix}.screen.tsv").table.filter(CALL="interaction")
    yield Measurement(
        "causal pair is called", sum(set(ids) == causal_ids for ids in calls["ID1", "ID2"].rows()), 1
    )


def make_config(test: str) -> ScreenConfig:
    """Return the configuration of `test`; the interaction screen takes the first covariate."""
    return ScreenConfig(test=test, interact="C1" if test == "interaction" else None)


@click.command()
@click.argument("checks", nargs=-1, type=click.Choice(["calls", "dosages", "anchors", "pure"]))
@click.option("--test", "tests", multiple=True, default=("latent", "marginal", "variance", "interaction"))
@click.option("--samples", "sample_count", default=2000)
@click.option("--snps", "variant_count", default=50_000)
@click.option("--traits", "trait_count", default=20, help="Traits per model.")
@seed_option
def screen(
    checks: tuple[str, ...],
    tests: tuple[str, ...],
    sample_count: int,
    variant_count: int,
    trait_count: int,
    seed: int,
) -> None:
    """Validate the screens on independent SNPs, many of them rare: observed over expected at P < 1e-4."""
    design = NullDesign(sample_count, variant_count, trait_count, np.random.default_rng(seed))
    with tempfile.TemporaryDirectory() as directory, threadpool_limits(1):
        measurements = {
            "calls": measure_null_tails(design, tests, has_dosages=False),
            "dosages": measure_null_tails(design, tests, has_dosages=True),
            "anchors": measure_anchored_pairs(design, Path(directory)),
            "pure": measure_pure_interaction(Path(directory), seed),
        }
        report_and_exit((name, measurements[name]) for name in checks or measurements)
