"""The variance and interaction screens against `plink2 --glm interaction`."""

from collections.abc import Iterator

from scripts.benchmarks.context import BenchmarkContext
from scripts.measurements import Measurement

SAMPLE_COUNT = 2000
MIN_SPEED_RATIO = 2


def measure_screen_tests(context: BenchmarkContext, variant_count: int) -> Iterator[Measurement]:
    """Compare CPU times, with 10 covariates and 1% missing calls."""
    prefix = context.simulate_cohort(SAMPLE_COUNT, variant_count, "--missing-rate", 0.01)
    inputs = ["--bfile", prefix, "--covar", f"{prefix}.covar"]
    plink_seconds = context.time_plink("plink2", *inputs, "--glm", "interaction").cpu_seconds
    for test, flags in {"variance": [], "interaction": ["--interact", "PC1"]}.items():
        seconds = context.time_gxg("limepi", "screen", *inputs, "--test", test, *flags).cpu_seconds
        detail = f"{seconds:.1f} against {plink_seconds:.1f} CPU-seconds"
        yield Measurement(
            f"{test}, times as fast as plink2", plink_seconds / seconds, MIN_SPEED_RATIO, detail=detail
        )
