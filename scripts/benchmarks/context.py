"""The commands and simulated cohorts that the benchmarks share."""

import math
import random
from bisect import bisect_left
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from statistics import NormalDist

from scripts.subprocesses import GXG_COMMAND, CommandResult, run_command, run_gxg

COVARIATE_COUNT, LEVEL_COUNT = 20, 300
WARM_UP_VARIANT_COUNT = 5000  # Enough for every tier of the prefilter to compile.
MAX_REPEAT_SECONDS = 12.0
MAX_REPEAT_COUNT = 7


@dataclass(frozen=True)
class BenchmarkContext:
    """The options of the suite, and the means to time commands with them."""

    work_directory: Path
    thread_count: int
    data_directory: Path | None  # The public cohorts.
    seed: int
    baseline_command: str | None = None

    def time_median_run(self, command: list[str], env: dict[str, str] | None = None) -> CommandResult:
        """Return the run of median wall time. Short commands are repeated."""
        runs = [run_command(*command, env=env)]
        while (
            len(runs) < MAX_REPEAT_COUNT
            and sum(run.wall_seconds for run in runs) + runs[-1].wall_seconds < MAX_REPEAT_SECONDS
        ):
            runs.append(run_command(*command, env=env))
        return sorted(runs, key=lambda run: run.wall_seconds)[(len(runs) - 1) // 2]

    def build_command(self, *arguments: object) -> list[str]:
        """Return the gxg command with --threads and --out added."""
        common_flags = ["--threads", self.thread_count, "--out", self.work_directory / "result"]
        return [*GXG_COMMAND, *map(str, [*arguments, *common_flags])]

    def time_gxg(self, *arguments: object, env: dict[str, str] | None = None) -> CommandResult:
        """Time gxg after a run, for limepi on a subset of the variants, that fills the kernel cache."""
        command, subset_flags = self.build_command(*arguments), []
        if arguments[0] == "limepi" and "--bfile" in arguments:
            subset_path = self.write_variant_subset(
                arguments[arguments.index("--bfile") + 1], WARM_UP_VARIANT_COUNT
            )
            subset_flags = ["--extract", str(subset_path)]
        run_command(*command, *subset_flags, env=env)
        return self.time_median_run(command, env)

    def write_variant_subset(self, fileset: object, variant_count: int) -> Path:
        """Return the path of a list of the first `variant_count` variants of a PLINK 1 fileset."""
        path = self.work_directory / "subset.snps"
        with Path(f"{fileset}.bim").open() as bim_file:
            path.write_text("\n".join(line.split()[1] for line in islice(bim_file, variant_count)))
        return path

    def time_plink(self, program: str, *arguments: object) -> CommandResult:
        """Time plink1.9 or plink2 with the suite's thread count."""
        common_flags = [
            "--threads",
            self.thread_count,
            "--memory",
            4096,
            "--out",
            self.work_directory / "plink",
        ]
        # With OpenBLAS's threads on top of its own, plink2 is many times slower.
        return self.time_median_run(
            [program, *map(str, [*arguments, *common_flags])], {"OPENBLAS_NUM_THREADS": "1"}
        )

    def simulate_cohort(self, sample_count: int, variant_count: int, *flags: object) -> Path:
        """Return the prefix of a fileset with LD, one planted pair, covariates and skewed traits."""
        prefix = self.work_directory / "_".join(
            map(str, ["cohort", self.seed, sample_count, variant_count, *flags])
        ).replace("-", "")
        if not Path(f"{prefix}.skewed").exists():
            h2 = min(0.1, 200 / sample_count)  # The planted pair is as significant at every size.
            options = [
                "--samples",
                sample_count,
                "--snps",
                variant_count,
                "--seed",
                self.seed,
                "--h2",
                h2,
                *flags,
            ]
            run_gxg("simulate", *options, "--out", prefix)
            self._write_covariates_and_skewed_traits(prefix)
        return prefix

    def _write_covariates_and_skewed_traits(self, prefix: Path) -> None:
        """Write numeric covariates, a categorical one, and two skewed traits that depend on the first.

        PREFIX.lognormal is the exponential of the trait's normal scores. PREFIX.skewed is that of the trait
        itself, whose planted product gives a much heavier tail.
        """
        rng = random.Random(self.seed)
        covariate_lines = ["FID IID " + " ".join(f"PC{number + 1}" for number in range(COVARIATE_COUNT))]
        lognormal_lines, skewed_lines = ["FID IID TRAIT"], ["FID IID TRAIT"]
        rows = [line.split() for line in Path(f"{prefix}.pheno").read_text().splitlines()[1:]]
        sorted_traits = sorted(float(trait) for _, _, trait in rows)
        for family, sample, trait in rows:
            score = NormalDist().inv_cdf((bisect_left(sorted_traits, float(trait)) + 0.5) / len(rows))
            values = [rng.gauss() for _ in range(COVARIATE_COUNT)]
            covariate_lines.append(" ".join([family, sample, *(f"{value:.5f}" for value in values)]))
            for lines, value in (lognormal_lines, score), (skewed_lines, float(trait)):
                lines.append(f"{family} {sample} {math.exp(0.95 * value + 0.3 * values[0]):.6g}")
        Path(f"{prefix}.covar").write_text("\n".join(covariate_lines) + "\n")
        site_lines = (f"{family} {sample} site{rng.randrange(LEVEL_COUNT)}\n" for family, sample, _ in rows)
        Path(f"{prefix}.sites").write_text("FID IID SITE\n" + "".join(site_lines))
        Path(f"{prefix}.lognormal").write_text("\n".join(lognormal_lines) + "\n")
        Path(f"{prefix}.skewed").write_text("\n".join(skewed_lines) + "\n")
