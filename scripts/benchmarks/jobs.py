"""The benchmarks. Each yields measurements with their limits."""

import math
import shlex
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from scripts.benchmarks.context import BenchmarkContext
from scripts.measurements import Measurement
from scripts.subprocesses import (
    AVX2_ENVIRONMENT,
    GXG_COMMAND,
    REPOSITORY_ROOT,
    CommandResult,
    compute_pair_rate,
    parse_labeled_number,
    run_command,
)

SAMPLE_COUNT, VARIANT_COUNT = 2000, 100_000
MOUSE_TRAIT_COUNT = 12
PAPER_SIZE = 1947, 541_802
MISSING_FLAGS = "--missing-rate", 0.01
DOSAGE_FLAGS = "--imputation-r2", 0.8
BINARY_FLAGS = "--prevalence", 0.1


@cache
def measure_plink_rate(
    context: BenchmarkContext, fileset: Path, trait: Path, variant_count: int, *flags: str
) -> float:
    """Return PLINK's pairs per second on the first `variant_count` variants; all would take hours."""
    subset_path = context.write_variant_subset(fileset, variant_count)
    inputs = "--bfile", fileset, "--pheno", trait, "--extract", subset_path
    run = context.time_plink("plink1.9", *inputs, "--allow-no-sex", "--nonfounders", *flags)
    return math.comb(len(subset_path.read_text().split()), 2) / run.wall_seconds


def compare_rates(
    name: str, result: CommandResult, baseline: float, minimum: float = -math.inf
) -> Measurement:
    rates = f"{compute_pair_rate(result) / 1e6:.1f} against {baseline / 1e6:.3g} million pairs/s"
    detail = f"{rates}; {format_usage(result)}"
    return Measurement(
        f"{name}, times PLINK's rate", compute_pair_rate(result) / baseline, minimum, detail=detail
    )


def format_usage(run: CommandResult) -> str:
    return f"{run.wall_seconds:.2f} s, {run.peak_memory_mib:,.0f} MiB"


def get_input_flags(prefix: Path) -> tuple[object, ...]:
    return "--bfile", prefix, "--pheno", f"{prefix}.pheno"


def get_covariate_input_flags(
    prefix: Path, trait: str = "lognormal", covariate_count: int = 10, file_flag: str = "--bfile"
) -> tuple[object, ...]:
    covariate_flags = "--covar", f"{prefix}.covar", "--covar-name", f"PC1-PC{covariate_count}"
    return file_flag, prefix, "--pheno", f"{prefix}.{trait}", *covariate_flags


def compare_times(name: str, result: CommandResult, baseline: CommandResult, minimum: float) -> Measurement:
    detail = f"{format_usage(result)} against {baseline.wall_seconds:.2f} s"
    return Measurement(name, baseline.wall_seconds / result.wall_seconds, minimum, detail=detail)


def benchmark_quantitative(context: BenchmarkContext) -> Iterator[Measurement]:
    prefix = context.simulate_cohort(SAMPLE_COUNT, VARIANT_COUNT)
    baseline = measure_plink_rate(context, prefix, Path(f"{prefix}.pheno"), 6000, "--epistasis")
    scan_arguments = "limepi", "pairs", *get_input_flags(prefix), "--all"
    result = context.time_gxg(*scan_arguments)
    yield compare_rates("pairs --all, quantitative", result, baseline, 200)
    single_thread_result = replace(context, thread_count=1).time_gxg(*scan_arguments)
    yield compare_times(
        f"{context.thread_count} threads over one", result, single_thread_result, 0.9 * context.thread_count
    )
    if "avx512bw" in Path("/proc/cpuinfo").read_text():
        avx2_result = context.time_gxg(*scan_arguments, env=AVX2_ENVIRONMENT)
        yield compare_rates("pairs --all with AVX2 alone", avx2_result, baseline, 200)
    yield compare_rates(
        "--test genotypic", context.time_gxg(*scan_arguments, "--test", "genotypic"), baseline
    )


def benchmark_covariates(context: BenchmarkContext) -> Iterator[Measurement]:
    prefix = context.simulate_cohort(SAMPLE_COUNT, VARIANT_COUNT, *MISSING_FLAGS)
    baseline = measure_plink_rate(context, prefix, Path(f"{prefix}.skewed"), 6000, "--epistasis")
    for trait, name, minimum in ("lognormal", "lognormal", 130), ("skewed", "heavy-tailed", -math.inf):
        result = context.time_gxg("limepi", "pairs", *get_covariate_input_flags(prefix, trait), "--all")
        yield compare_rates(f"pairs --all, 10 covariates, 1% missing, {name}", result, baseline, minimum)


def benchmark_rank(context: BenchmarkContext) -> Iterator[Measurement]:
    prefix = context.simulate_cohort(SAMPLE_COUNT, VARIANT_COUNT, *MISSING_FLAGS)
    arguments = "limepi", "pairs", *get_covariate_input_flags(prefix, "pheno"), "--all"
    baseline, result = context.time_gxg(*arguments), context.time_gxg(*arguments, "--test", "rank")
    yield compare_times("--test rank, times the rate of conditional", result, baseline, 0.5)
    prefix = context.simulate_cohort(SAMPLE_COUNT, VARIANT_COUNT // 10, *MISSING_FLAGS)
    result = context.time_gxg(
        "limepi", "pairs", *get_covariate_input_flags(prefix), "--all", "--test", "rank"
    )
    ratio = compute_pair_rate(result) / compute_pair_rate(baseline)
    yield Measurement("the same for a lognormal trait", ratio, detail=format_usage(result))


def benchmark_binary(context: BenchmarkContext) -> Iterator[Measurement]:
    prefix = context.simulate_cohort(SAMPLE_COUNT, VARIANT_COUNT, *BINARY_FLAGS)
    trait = Path(f"{prefix}.pheno")
    result = context.time_gxg("limepi", "pairs", *get_input_flags(prefix), "--all")
    boost_rate = measure_plink_rate(context, prefix, trait, 16_000, "--fast-epistasis", "boost")
    logistic_rate = measure_plink_rate(context, prefix, trait, 1800, "--epistasis")
    yield compare_rates("pairs --all, binary, against boost", result, boost_rate, 15)
    yield compare_rates("pairs --all, binary, against --epistasis", result, logistic_rate, 400)
    prefix = context.simulate_cohort(SAMPLE_COUNT, VARIANT_COUNT // 2, *BINARY_FLAGS, *MISSING_FLAGS)
    boost_rate = measure_plink_rate(
        context, prefix, Path(f"{prefix}.pheno"), 12_000, "--fast-epistasis", "boost"
    )
    result = context.time_gxg("limepi", "pairs", *get_covariate_input_flags(prefix, "pheno"), "--all")
    yield compare_rates(
        "pairs --all, binary, 10 covariates, 1% missing, against boost", result, boost_rate, 15
    )


def benchmark_dosages(context: BenchmarkContext) -> Iterator[Measurement]:
    hard_call_prefix = context.simulate_cohort(SAMPLE_COUNT, VARIANT_COUNT)
    baseline = measure_plink_rate(
        context, hard_call_prefix, Path(f"{hard_call_prefix}.pheno"), 6000, "--epistasis"
    )
    prefix = context.simulate_cohort(SAMPLE_COUNT, 40_000, *DOSAGE_FLAGS)
    result = context.time_gxg("limepi", "pairs", "--pfile", prefix, "--pheno", f"{prefix}.pheno", "--all")
    yield compare_rates("pairs --all, dosages", result, baseline, 20)


def benchmark_mice(context: BenchmarkContext) -> Iterator[Measurement]:
    if context.data_directory is None:
        return
    fileset, traits = (context.data_directory / "mouse" / name for name in ("clean", "pheno.tsv"))
    names = traits.read_text().split()[2 : 2 + MOUSE_TRAIT_COUNT]
    rates = [
        measure_plink_rate(context, fileset, traits, 3000, "--pheno-name", name, "--epistasis")
        for name in names
    ]
    inputs = "--bfile", fileset, "--pheno", traits, "--pheno-name", ",".join(names)
    result = context.time_gxg("limepi", "pairs", *inputs, "--all")
    pair_count = math.comb(len(Path(f"{fileset}.bim").read_text().splitlines()), 2)
    plink_seconds = sum(pair_count / rate for rate in rates)
    detail = f"{format_usage(result)} against {plink_seconds:.0f} s"
    name = f"pairs --all, mice, {len(names)} traits, times PLINK's rate"
    yield Measurement(name, plink_seconds / result.wall_seconds, 20, detail=detail)


def compare_screens(
    context: BenchmarkContext,
    name: str,
    inputs: Sequence[object],
    minimum: float,
    plink_inputs: Sequence[object] = (),
) -> Measurement:
    modifier = "hide-covar" if "--covar" in inputs else "allow-no-covars"
    plink_flags = "--glm", "genotypic", modifier, *["--no-psam-pheno"] * ("--pheno" in inputs)
    baseline = context.time_plink("plink2", *(plink_inputs or inputs), *plink_flags)
    result = context.time_gxg("limepi", "screen", *inputs)
    return compare_times(f"screen, {name}, times as fast as plink2", result, baseline, minimum)


def benchmark_screen(context: BenchmarkContext) -> Iterator[Measurement]:
    inputs = get_covariate_input_flags(context.simulate_cohort(*PAPER_SIZE, *MISSING_FLAGS), "pheno")
    yield compare_screens(context, "10 covariates, 1% missing", inputs, 6)
    yield compare_screens(
        context, "no covariates", get_input_flags(context.simulate_cohort(*PAPER_SIZE)), 1.5
    )


def benchmark_dosage_screen(context: BenchmarkContext) -> Iterator[Measurement]:
    prefix = context.simulate_cohort(*PAPER_SIZE, *DOSAGE_FLAGS)
    inputs = get_covariate_input_flags(prefix, "pheno", file_flag="--pfile")
    yield compare_screens(context, ".pgen dosages, 10 covariates", inputs, 4)
    run_command("plink2", "--pfile", prefix, "--export", "bgen-1.2", "bits=8", "ref-first", "--out", prefix)
    bgen_flags, other_flags = ("--bgen", f"{prefix}.bgen"), ("--sample", f"{prefix}.sample", *inputs[2:])
    plink_inputs = *bgen_flags, "ref-first", *other_flags
    yield compare_screens(context, "BGEN, 10 covariates", (*bgen_flags, *other_flags), 2, plink_inputs)
    prefix = context.simulate_cohort(100_000, 2000, *DOSAGE_FLAGS, "--generations", 0)
    result = context.time_gxg(
        "limepi", "screen", "--pfile", prefix, "--pheno", f"{prefix}.pheno", "--memory", 2048
    )
    yield Measurement("screen of dosages at 100,000 samples, MiB", result.peak_memory_mib, maximum=2048)


def benchmark_two_stage(context: BenchmarkContext) -> Iterator[Measurement]:
    result = context.time_gxg("limepi", "pairs", *get_input_flags(context.simulate_cohort(*PAPER_SIZE)))
    detail = f"{result.wall_seconds:.2f} s, {parse_labeled_number(result.stderr, 'Anchors:'):,.0f} anchors"
    yield Measurement(
        "two-stage search at the paper's size, MiB", result.peak_memory_mib, detail=detail, maximum=1024
    )


def benchmark_large_two_stage(context: BenchmarkContext) -> Iterator[Measurement]:
    for trait_type, flags in ("quantitative", ()), ("binary", BINARY_FLAGS):
        prefix = context.simulate_cohort(50_000, 10_000, *MISSING_FLAGS, *flags)
        arguments = "limepi", "pairs", *get_covariate_input_flags(prefix, "pheno", 20)
        name, result = (
            f"two stages, 50,000 samples, 20 covariates, {trait_type}",
            context.time_gxg(*arguments),
        )
        if context.baseline_command is None:
            yield Measurement(f"{name}, seconds", result.wall_seconds)
            continue
        command = [
            *shlex.split(context.baseline_command),
            *context.build_command(*arguments)[len(GXG_COMMAND) :],
        ]
        run_command(*command)  # Fills the baseline's kernel cache.
        yield compare_times(
            f"{name}, times as fast as the baseline", result, context.time_median_run(command), 2.5
        )


def benchmark_levels(context: BenchmarkContext) -> Iterator[Measurement]:
    prefix = context.simulate_cohort(20_000, 10_000, *MISSING_FLAGS)
    baseline, result = (
        context.time_gxg("limepi", "pairs", *inputs, "--memory", 2048)
        for inputs in (
            get_covariate_input_flags(prefix, "pheno"),
            (*get_input_flags(prefix), "--covar", f"{prefix}.sites"),
        )
    )
    ratio, detail = result.wall_seconds / baseline.wall_seconds, format_usage(baseline)
    yield Measurement("two stages, 300 levels over 10 covariates, time", ratio, maximum=3, detail=detail)
    yield Measurement("two stages, 300 levels, MiB", result.peak_memory_mib, maximum=2048)


def benchmark_start_up(context: BenchmarkContext) -> Iterator[Measurement]:
    yield Measurement(
        "gxg --help, seconds", context.time_median_run([*GXG_COMMAND, "--help"]).wall_seconds, maximum=0.2
    )
    cohort, pathways = (
        REPOSITORY_ROOT / "example_data" / "cohort",
        REPOSITORY_ROOT / "example_data" / "pathways",
    )
    genes = "--pheno", f"{pathways}.pheno", "--gene-map", f"{pathways}.genes", "--gmt", f"{pathways}.gmt"
    for command, flags in (
        ("limepi screen", get_input_flags(cohort)),
        ("limepi pairs", get_input_flags(cohort)),
        ("limepi pairs --all", get_input_flags(cohort)),
        ("pathgxg fit", ("--bfile", cohort, *genes)),
    ):
        yield Measurement(
            f"{command} on example_data, seconds",
            context.time_gxg(*command.split(), *flags).wall_seconds,
            maximum=2,
        )


def benchmark_refit(context: BenchmarkContext) -> Iterator[Measurement]:
    inputs = get_covariate_input_flags(context.simulate_cohort(SAMPLE_COUNT, 1000, *MISSING_FLAGS))
    result = context.time_gxg("limepi", "pairs", *inputs, "--all", "--max-p", 1)
    rate = parse_labeled_number(result.stderr, "Rows written:") / result.cpu_seconds
    yield Measurement("exact fits per CPU-second, 10 covariates", rate, 20_000, detail=format_usage(result))


def benchmark_biobank(context: BenchmarkContext) -> Iterator[Measurement]:
    for command in ("screen", "pairs"):
        small_result, large_result = (
            context.time_gxg(
                "limepi",
                command,
                *get_covariate_input_flags(
                    context.simulate_cohort(sample_count, VARIANT_COUNT, *MISSING_FLAGS)
                ),
                "--memory",
                2048,
            )
            for sample_count in (10_000, 100_000)
        )
        yield Measurement(
            f"{command} at 100,000 samples, MiB",
            large_result.peak_memory_mib,
            detail=format_usage(large_result),
            maximum=2048,
        )
        yield Measurement(
            "its time over that at 10,000 samples",
            large_result.wall_seconds / small_result.wall_seconds,
            detail=format_usage(small_result),
            maximum=12,
        )


def benchmark_scaling(context: BenchmarkContext) -> Iterator[Measurement]:
    rates: list[float] = []
    for sample_count, variant_count in (SAMPLE_COUNT, VARIANT_COUNT), (100_000, 30_000), (500_000, 8000):
        prefix = context.simulate_cohort(sample_count, variant_count, *MISSING_FLAGS)
        result = context.time_gxg("limepi", "pairs", *get_covariate_input_flags(prefix, "pheno", 20), "--all")
        rates.append(compute_pair_rate(result) * sample_count / 1e9)
        name = f"pairs --all, 20 covariates, 1% missing, {sample_count:,} samples, 1e9 pairs × samples/s"
        yield Measurement(
            name, rates[-1], rates[0] if sample_count == 100_000 else -math.inf, detail=format_usage(result)
        )


def benchmark_pathgxg(context: BenchmarkContext) -> Iterator[Measurement]:
    from scripts.benchmarks.gene_pairs import GenePanelDesign, measure_gene_pair_fit

    yield from measure_gene_pair_fit(GenePanelDesign(), context.thread_count, {"truncated": 200})
    for design, memory_mib in (
        (GenePanelDesign(300, 5000), 4096),
        (GenePanelDesign(sample_count=100_000), 2048),
    ):
        yield from measure_gene_pair_fit(
            design, context.thread_count, {}, [f"--memory={memory_mib}"], memory_mib
        )


def benchmark_full_scan(context: BenchmarkContext) -> Iterator[Measurement]:
    result = run_command(
        *context.build_command(
            "limepi", "pairs", *get_input_flags(context.simulate_cohort(*PAPER_SIZE)), "--all"
        )
    )
    detail = (
        f"{parse_labeled_number(result.stderr, 'Pairs in the search:'):,.0f} pairs; {format_usage(result)}"
    )
    yield Measurement(
        "pairs --all at the paper's size, minutes", result.wall_seconds / 60, detail=detail, maximum=20
    )


JOBS: dict[str, Callable[[BenchmarkContext], Iterator[Measurement]]] = {
    job.__name__.removeprefix("benchmark_").replace("_", "-"): job
    for job in (
        benchmark_quantitative,
        benchmark_covariates,
        benchmark_rank,
        benchmark_binary,
        benchmark_dosages,
        benchmark_mice,
        benchmark_screen,
        benchmark_dosage_screen,
        benchmark_two_stage,
        benchmark_large_two_stage,
        benchmark_levels,
        benchmark_start_up,
        benchmark_refit,
        benchmark_biobank,
        benchmark_scaling,
        benchmark_full_scan,
        benchmark_pathgxg,
    )
}
