"""Compare the command line on real cohorts with PLINK 1.9, and with the mice's coat-color interaction."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from scripts.gxg_adapter import read_table
from scripts.measurements import Measurement
from scripts.subprocesses import run_command, run_gxg
from scripts.validation.pairs.config import PairCheckConfig

COAT_COLOR_PAIR = ("rs3675650", "rs13477796")
MAX_COAT_COLOR_CLUMPS = 4
# PLINK prints six digits of its linear fit. Its logistic fit is in single precision and stops early.
LINEAR_TOLERANCE, LOGISTIC_TOLERANCE = 1e-4, 1e-3
# In log odds. If the likelihood has no unique maximum, PLINK prints its last iterate, with a larger SE.
MAX_ESTIMABLE_SE = 10
PLINK_EQUIVALENT_FLAGS = ("--test", "plink", "--gap", 0, "--min-joint", 0, "--maf", 0, "--max-p", 1)


def run_all_pairs(config: PairCheckConfig, *flags: object) -> pl.DataFrame:
    return read_table(
        run_gxg("limepi", "pairs", "--all", "--threads", config.thread_count, *flags).stdout.encode()
    )


def run_plink_epistasis(config: PairCheckConfig, is_binary: bool, *flags: object) -> pl.DataFrame:
    """Return ID1, ID2, the effect of the .bim's column 5 (an odds ratio if `is_binary`) and χ²."""
    command = [
        "plink1.9",
        "--epistasis",
        "--epi1",
        1,
        "--keep-allele-order",
        "--allow-no-sex",
        "--nonfounders",
    ]
    with tempfile.TemporaryDirectory() as directory:
        run_command(*command, *flags, "--threads", config.thread_count, "--out", f"{directory}/plink")
        lines = Path(directory, "plink.epi.cc" if is_binary else "plink.epi.qt").read_text().splitlines()[1:]
    rows = [(fields[1], fields[3], float(fields[4]), float(fields[5])) for fields in map(str.split, lines)]
    return pl.DataFrame(rows, ["ID1", "ID2", "effect", "statistic"], orient="row").drop_nans()


def compare_with_plink(config: PairCheckConfig) -> Iterator[Measurement]:
    mouse_trait_flags = ["--pheno", config.data_directory / "mouse/pheno.tsv", "--pheno-name", "MCH"]
    effect = pl.col("effect")
    for name, fileset, trait_flags, is_binary in [
        ("mice", "mouse/thin", mouse_trait_flags, False),
        ("arthritis", "human_ra/ra", [], True),
    ]:
        inputs = ["--bfile", config.data_directory / fileset, *trait_flags]
        expected = run_plink_epistasis(config, is_binary, *inputs)
        yield Measurement(f"{name}: pairs that PLINK tests", len(expected), 40_000)
        if is_binary:
            expected = expected.with_columns(effect.log())
            expected = expected.filter(effect.abs() < MAX_ESTIMABLE_SE * pl.col("statistic").sqrt())
        yield Measurement(f"{name}: of those, with an estimate", len(expected), 35_000)
        joined = run_all_pairs(config, *inputs, *PLINK_EQUIVALENT_FLAGS).join(expected, on=["ID1", "ID2"])
        yield Measurement(f"{name}: of those, without a row in gxg", len(expected) - len(joined), maximum=0)

        bim_lines = (config.data_directory / f"{fileset}.bim").read_text().splitlines()
        counted_alleles = {fields[1]: fields[4] for fields in map(str.split, bim_lines)}
        is_first_same, is_second_same = (
            pl.col(f"ID{number}").replace(counted_alleles) == pl.col(f"A1_{number}") for number in (1, 2)
        )
        aligned_effect = pl.when(is_first_same == is_second_same).then(effect).otherwise(-effect)
        differences = joined.select(
            effect=(aligned_effect - pl.col("BETA_INT")) / pl.col("SE"),
            statistic=pl.col("statistic").sqrt() - pl.col("T_STAT").abs(),
        )
        for column in differences:
            yield Measurement(
                f"{name}: largest difference in the {column.name}, in SEs",
                np.abs(column.to_numpy()).max(),
                maximum=LOGISTIC_TOLERANCE if is_binary else LINEAR_TOLERANCE,
            )


def measure_coat_color_pair(config: PairCheckConfig) -> Iterator[Measurement]:
    inputs = [
        "--bfile",
        config.data_directory / "mouse/thin",
        "--pheno",
        config.data_directory / "mouse/pheno.tsv",
    ]
    for test in ("conditional", "genotypic", "plink"):
        table = run_all_pairs(
            config, *inputs, "--pheno-name", "BLACK", "--trait", "quantitative", "--test", test
        )
        is_first_row = table.select("ID1", "ID2", "CALL").row(0) == (*COAT_COLOR_PAIR, "interaction")
        clump_count = table.filter(CALL="interaction")["CLUMP"].n_unique()
        yield Measurement(f"{test}: agouti x Tyrp1 is the first row, and an interaction", is_first_row, 1)
        yield Measurement(f"{test}: significant pairs", table["CLUMP"].count())
        yield Measurement(f"{test}: clumps called an interaction", clump_count, maximum=MAX_COAT_COLOR_CLUMPS)
