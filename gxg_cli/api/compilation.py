"""Filling the kernel cache ahead of time, by running each kind of analysis on simulated data."""

import functools
from collections.abc import Callable, Iterator
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Any

import numpy as np
import polars as pl

from gxg_cli.api.cohort import load_cohort
from gxg_cli.api.gene_pairs import fit_gene_pairs, scan_gene_pairs
from gxg_cli.api.pairs import scan_pairs
from gxg_cli.api.screen import screen_variants
from gxg_cli.api.simulation import simulate_cohort
from gxg_cli.errors import GxgError
from gxg_cli.io.single_variant_files import write_bgen, write_vcf
from gxg_cli.runtime.kernel_cache import get_cache_directory
from gxg_cli.runtime.progress import track_progress
from gxg_cli.runtime.summary import collect_summary

SAMPLE_COUNT, VARIANT_COUNT = 500, 700  # The mixed model needs 500 common variants.
ANCHOR_COUNT = 10  # Enough pairs for a prefilter.
LOOKUP_SAMPLE_COUNT, LOOKUP_VARIANT_COUNT = 2000, 5000  # The smallest search that uses `LookupPrefilter`.
LEVEL_COUNT = 50  # Of a categorical covariate that `AbsorbedPairTest` absorbs.

type Run = Callable[[], object]


def compile_kernels() -> Path:
    """Compile the kernels of all analyses for this CPU type, and return the directory that caches them.

    Raises
    ------
    GxgError
        If that directory is not writable.
    """
    cache_directory = get_cache_directory()
    try:
        cache_directory.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=cache_directory).close()
    except OSError as error:
        raise GxgError(
            f"The cache directory {cache_directory} is not writable ({error.strerror}). Set GXG_CACHE_DIR."
        ) from error
    with TemporaryDirectory() as directory:
        with collect_summary(silent=True):
            runs = [*_iter_format_runs(Path(directory)), *_iter_analysis_runs(Path(directory))]
        for _ in track_progress(map(_run_silently, runs), [1] * len(runs), "Compiling", "analyses"):
            pass
    return cache_directory


def _run_silently(run: Run) -> None:
    with collect_summary(silent=True):
        run()


def _iter_analysis_runs(directory: Path) -> Iterator[Run]:
    """Yield each test for each type of trait and of genotype, with each kind of null model."""
    rng = np.random.default_rng(1)
    for prevalence, imputation_r2 in product([None, 0.3], [None, 0.9]):
        prefix = directory / f"cohort_{prevalence}_{imputation_r2}"
        options: dict[str, Any] = {"prevalence": prevalence, "h2": 0.5, "missing_rate": 0.01}
        simulate_cohort(
            out=prefix, samples=SAMPLE_COUNT, snps=VARIANT_COUNT, imputation_r2=imputation_r2, **options
        )
        covariates = pl.read_csv(f"{prefix}.pheno", separator="\t").select(
            "IID", AGE=rng.normal(size=SAMPLE_COUNT), SITE=np.arange(SAMPLE_COUNT) % LEVEL_COUNT
        )
        covariates.write_csv(f"{prefix}.covar", separator="\t")
        inputs: dict[str, Any] = {"pfile" if imputation_r2 else "bfile": prefix, "pheno": f"{prefix}.pheno"}
        plain = load_cohort(**inputs)
        adjusted = load_cohort(**inputs, covar=f"{prefix}.covar", covar_name="AGE")
        absorbed = load_cohort(**inputs, covar=f"{prefix}.covar", covar_categorical="SITE")

        search = functools.partial(scan_pairs, top=ANCHOR_COUNT, max_anchors=ANCHOR_COUNT)
        yield functools.partial(search, plain)
        yield functools.partial(search, absorbed)
        for background in ("none", "polygenic"):
            screen = functools.partial(screen_variants, adjusted, background=background)
            scan = functools.partial(search, adjusted, background=background)
            yield functools.partial(screen, test="interaction", interact="AGE")
            yield functools.partial(scan, correction="effective")
            if not prevalence:
                yield functools.partial(screen, test="variance")
                yield functools.partial(scan, test="rank")
        for test in ("genotypic", "plink", "paper"):
            yield functools.partial(search, adjusted, test=test)
        for analyze_genes in (fit_gene_pairs, scan_gene_pairs):
            yield functools.partial(analyze_genes, adjusted, gene_map=f"{prefix}.genes")
        if not imputation_r2:
            large = simulate_cohort(
                samples=LOOKUP_SAMPLE_COUNT, snps=LOOKUP_VARIANT_COUNT, generations=0, prevalence=prevalence
            )
            yield functools.partial(scan_pairs, large, all_pairs=True)


def _iter_format_runs(directory: Path) -> Iterator[Run]:
    """Yield a screen of each kind of VCF and BGEN file."""
    sample_ids = [f"sample{index}" for index in range(SAMPLE_COUNT)]
    rng = np.random.default_rng(1)
    pheno = directory / "traits.tsv"
    pl.DataFrame({"IID": sample_ids, "TRAIT": rng.normal(size=SAMPLE_COUNT)}).write_csv(pheno, separator="\t")
    calls = rng.binomial(2, 0.3, SAMPLE_COUNT)
    for field, values in (("GT", np.array(["0/0", "0/1", "1/1"])[calls]), ("DS", 0.9 * calls)):
        write_vcf(path := directory / f"{field}.vcf", sample_ids, field, values)
        yield functools.partial(_screen_files, vcf=path, pheno=pheno)
    for bit_depth in (8, 16):
        write_bgen(
            path := directory / f"{bit_depth}.bgen", sample_ids, 0.7 * np.eye(3)[calls] + 0.1, bit_depth
        )
        yield functools.partial(_screen_files, bgen=path, pheno=pheno)


def _screen_files(**inputs: Any) -> None:
    screen_variants(load_cohort(**inputs))
