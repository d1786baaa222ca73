"""Measure how often each pair test reports an interaction between two additive variants."""

import tempfile
from pathlib import Path

import polars as pl

import gxg_cli

LEVEL = 1e-4
HERITABILITY = 0.08  # Each of the four SNPs explains as much as the paper's weakest pair.


def scan_additive_pairs(replicate_count: int, seed: int) -> pl.DataFrame:
    """Return a row for each test and pair of causal variants."""
    tables = []
    with tempfile.TemporaryDirectory() as directory:
        causal_path = Path(directory, "causal.txt")
        for replicate in range(replicate_count):
            cohort = gxg_cli.simulate_cohort(
                samples=2000,
                snps=100,
                generations=0,
                model="additive",
                h2=HERITABILITY,
                seed=seed * 100_000 + replicate,
            )
            causal_path.write_text("\n".join(cohort.truth["ID1"]))
            for test in ("paper", "conditional"):
                result = gxg_cli.scan_pairs(
                    cohort,
                    anchors=causal_path,
                    partners=causal_path,
                    test=test,
                    max_p=1,
                    gap=0,
                    background="none",
                )
                tables.append(result.table.select(TEST=pl.lit(test), BELOW_LEVEL=pl.col("P") <= LEVEL))
    return pl.concat(tables)
