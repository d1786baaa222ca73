"""Validate the mixed model through the command line."""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import click
import numpy as np
import polars as pl
from scipy import special, stats

from scripts.gxg_adapter import read_table
from scripts.measurements import Measurement, data_option, report_and_exit, seed_option, threads_option
from scripts.subprocesses import parse_labeled_number, run_command, run_gxg
from scripts.validation.mice import MouseData

LAMBDA_PAIR_COUNT = 20_000
LAMBDA_LIMITS = (0.8, 1.15)
GEMMA_TRAITS = ("CD8", "MCH", "BODY_WEIGHT")
TAIL_P = 1e-5
POLYGENIC_VARIANT_COUNT = 1000
HERITABILITY = 0.5
CASE_FRACTION = 0.3
ALPHA = 0.05
WHOLE_CHROMOSOME_KB = 1_000_000
LARGE_SAMPLE_COUNT, LARGE_VARIANT_COUNT, LARGE_MEMORY_MIB = 50_000, 10_000, 2048


@dataclass(frozen=True)
class BackgroundContext:
    mice: MouseData
    work_directory: Path
    replicate_count: int
    thread_count: int
    seed: int

    def run_limepi(
        self, command: str, trait_path: Path, trait_name: str, *flags: object
    ) -> tuple[pl.DataFrame, str]:
        """Run `gxg limepi command` on the mice, and return its table and its log."""
        prefix = self.work_directory / "run"
        inputs = ["--bfile", self.mice.prefix, "--pheno", trait_path, "--pheno-name", trait_name]
        run_gxg("limepi", command, *inputs, *flags, "--threads", self.thread_count, "--out", prefix)
        return read_table(Path(f"{prefix}.{command}.tsv")), Path(f"{prefix}.{command}.log").read_text()


def measure_inflation(context: BackgroundContext) -> Iterator[Measurement]:
    mice, rng = context.mice, np.random.default_rng(context.seed)
    chromosome, ids = (mice.variants[name].to_numpy() for name in ("CHROM", "ID"))
    pairs = np.unique(np.sort(rng.integers(len(ids), size=(LAMBDA_PAIR_COUNT, 2)), axis=1), axis=0)
    pair_path = context.work_directory / "pairs.txt"
    np.savetxt(pair_path, ids[pairs[chromosome[pairs[:, 0]] != chromosome[pairs[:, 1]]]], fmt="%s")
    traits = read_table(mice.trait_path).drop("FID", "IID").select(pl.selectors.numeric())
    for name in (column.name for column in traits if column.drop_nulls().n_unique() > 2):
        table, _ = context.run_limepi("pairs", mice.trait_path, name, "--pair-list", pair_path)
        median_p = np.median(table["P"].drop_nulls().to_numpy())
        inflation = special.chdtri(1, median_p) / special.chdtri(1, 0.5)
        yield Measurement(f"{name}: pair lambda", inflation, *LAMBDA_LIMITS)


def compare_with_gemma(context: BackgroundContext) -> Iterator[Measurement]:
    mice, directory = context.mice, context.work_directory
    traits = mice.sample_ids.select("IID").join(
        read_table(mice.trait_path), on="IID", how="left", maintain_order="left"
    )
    gemma_trait_path = directory / "gemma.pheno"
    gemma_command = [
        "gemma",
        "-bfile",
        mice.prefix,
        "-p",
        gemma_trait_path,
        "-outdir",
        directory,
        "-o",
        "gemma",
    ]
    for name in GEMMA_TRAITS:
        traits.select(name).write_csv(gemma_trait_path, include_header=False, null_value="NA")
        run_command(*gemma_command, "-gk", 1)
        run_command(*gemma_command, "-k", directory / "gemma.cXX.txt", "-lmm", 1)
        gemma_log = (directory / "gemma.log.txt").read_text()
        expected_h2 = parse_labeled_number(gemma_log, "pve estimate in the null model =")
        table, log = context.run_limepi("screen", mice.trait_path, name)
        difference = parse_labeled_number(log, "Heritability:") - expected_h2
        yield Measurement(f"{name}: h2 minus GEMMA's {expected_h2:.3f}", difference, -0.01, 0.01)

        joined = table.join(read_table(directory / "gemma.assoc.txt"), left_on="ID", right_on="rs")
        actual, expected = (-np.log10(joined[column].to_numpy()) for column in ("P_MARGINAL", "p_wald"))
        yield Measurement(f"{name}: correlation of -log10 P", np.corrcoef(actual, expected)[0, 1], 0.98, 1.0)
        effect_ratios = (joined["BETA_MARGINAL"] / joined["beta"]).abs().to_numpy()
        for label, ratios in ("-log10 P", actual / expected), ("effects", effect_ratios):
            yield Measurement(
                f"{name}: ratio of {label} at P < 0.01", np.median(ratios[expected > 2]), 0.95, 1.05
            )


def measure_false_positives(context: BackgroundContext, has_major_variant: bool) -> Iterator[Measurement]:
    """Scan all pairs for polygenic traits; with `has_major_variant`, two stages for one untyped variant."""
    mice, rng, replicate_count = context.mice, np.random.default_rng(context.seed), context.replicate_count
    trait_path, untyped_path = (
        context.work_directory / "simulated.tsv",
        context.work_directory / "untyped.txt",
    )
    flags = ["--exclude", untyped_path, "--gap", WHOLE_CHROMOSOME_KB] if has_major_variant else ["--all"]
    common_indices = np.flatnonzero(mice.calls.std(axis=1) > 0.5)
    for trait_type in ("quantitative", "binary"):
        hit_count, test_count, false_call_count = 0, 0.0, 0
        for _ in range(replicate_count):
            causal_indices = rng.choice(
                common_indices, 1 if has_major_variant else POLYGENIC_VARIANT_COUNT, replace=False
            )
            untyped_path.write_text(mice.variants["ID"][int(causal_indices[0])])
            genetic_values = rng.normal(size=len(causal_indices)) @ mice.calls[causal_indices]
            noise = np.sqrt(1 - HERITABILITY) * rng.normal(size=len(genetic_values))
            trait = np.sqrt(HERITABILITY) * genetic_values / genetic_values.std() + noise
            if trait_type == "binary":
                trait = 1 + (trait > np.quantile(trait, 1 - CASE_FRACTION))
            mice.sample_ids.with_columns(TRAIT=trait).write_csv(trait_path, separator="\t")
            table, log = context.run_limepi("pairs", trait_path, "TRAIT", *flags)
            hit_count += len(table.filter(pl.col("P").cast(pl.Float64) < TAIL_P))
            test_count += parse_labeled_number(log, "Pairs in the search:")
            test_count -= parse_labeled_number(log, "by --min-joint:")
            false_call_count += "interaction" in table["CALL"]
        yield Measurement(
            f"{trait_type}: observed over expected pairs at P < {TAIL_P:g}",
            hit_count / (TAIL_P * test_count),
            maximum=2 if has_major_variant else 1.5,
            detail=f"{hit_count} pairs",
        )
        yield Measurement(
            f"{trait_type}: runs with a call, of {replicate_count}",
            false_call_count,
            maximum=stats.binom.isf(0.01, replicate_count, ALPHA),
        )


def measure_large_cohort(context: BackgroundContext) -> Iterator[Measurement]:
    prefix = context.work_directory / "large"
    size_flags = ["--samples", LARGE_SAMPLE_COUNT, "--snps", LARGE_VARIANT_COUNT, "--generations", 0]
    common_flags = ["--threads", context.thread_count, "--out", prefix]
    run_gxg("simulate", "--model", "stratified", *size_flags, "--seed", context.seed, *common_flags)
    run_gxg("limepi", "pairs", "--bfile", prefix, "--memory", LARGE_MEMORY_MIB, *common_flags)
    log = Path(f"{prefix}.pairs.log").read_text()
    yield Measurement("pair lambda before", parse_labeled_number(log, "Inflation before:"), LAMBDA_LIMITS[1])
    yield Measurement("pair lambda after", parse_labeled_number(log, "Inflation after:"), *LAMBDA_LIMITS)
    yield Measurement("peak MiB", parse_labeled_number(log, "Peak memory:"), maximum=LARGE_MEMORY_MIB)


CHECKS = {
    "lambda": measure_inflation,
    "gemma": compare_with_gemma,
    "simulated": lambda context: measure_false_positives(context, has_major_variant=False),
    "major": lambda context: measure_false_positives(context, has_major_variant=True),
    "large": measure_large_cohort,
}


@click.command()
@click.argument("checks", nargs=-1, type=click.Choice(list(CHECKS)))
@data_option
@click.option("--replicates", "replicate_count", default=20, help="Simulated traits of each type.")
@threads_option
@seed_option
def background(
    checks: tuple[str, ...], data_directory: Path, replicate_count: int, thread_count: int, seed: int
) -> None:
    """Validate the mixed model on the heterogeneous-stock mice, with default flags.

    \b
    lambda     the pair test's λ, on random pairs across chromosomes, is 0.8 to 1.15 for every trait
    gemma      h² and the marginal tests agree with GEMMA's (requires `gemma`)
    simulated  polygenic traits give at most 1.5 times the expected pairs at P < 1e-5
    major      one large untyped variant gives at most 2 times the expected pairs across chromosomes
    large      the model fits 50,000 simulated samples from two populations within --memory 2048
    """
    with tempfile.TemporaryDirectory() as directory:
        context = BackgroundContext(
            MouseData(data_directory), Path(directory), replicate_count, thread_count, seed
        )
        report_and_exit((name, CHECKS[name](context)) for name in checks or CHECKS)
