"""CPU time, peak memory and false findings of `gxg limepi pairs` on many traits of pure noise."""

import shlex
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
from scipy.stats import binom

from scripts.measurements import Measurement
from scripts.subprocesses import GXG_COMMAND, CommandResult, run_command

STUDY_TRAIT_COUNT = 100
BASELINE_TRAIT_COUNTS = (2, 22)
ALPHA = 0.05
CIS_WINDOW_KB = 1000


@dataclass(frozen=True)
class NoiseStudy:
    """Normal traits of the samples in `bfile`. Trait i is the same whatever the number of traits."""

    bfile: str
    directory: Path
    thread_count: int
    seed: int

    def write_traits(self, trait_count: int, as_bed: bool) -> Path:
        """Write the traits as columns, or as genes at the positions of random SNPs."""
        samples = [line.split()[:2] for line in Path(f"{self.bfile}.fam").read_text().splitlines()]
        values = np.random.default_rng(self.seed).normal(size=(trait_count, len(samples))).round(5)
        names = [f"trait{index}" for index in range(trait_count)]
        if as_bed:
            variants = np.loadtxt(f"{self.bfile}.bim", dtype=int, usecols=(0, 3))
            chromosomes, positions = np.random.default_rng(self.seed).choice(variants, trait_count).T
            labels = {"#chr": chromosomes, "start": positions - 1, "end": positions, "id": names}
            table = pl.DataFrame(labels).hstack(
                pl.DataFrame(values, [iid for _, iid in samples], orient="row")
            )
        else:
            labels = pl.DataFrame(samples, ["FID", "IID"], orient="row")
            table = labels.hstack(pl.DataFrame(values.T, names, orient="row"))
        path = self.directory / "traits.tsv"
        table.write_csv(path, separator="\t")
        return path

    def run_pairs(
        self, trait_count: int, *flags: object, command: tuple[str, ...] = GXG_COMMAND
    ) -> CommandResult:
        inputs = "--bfile", self.bfile, "--pheno", self.write_traits(trait_count, "--cis-window" in flags)
        outputs = "--threads", self.thread_count, "--out", self.directory / "result"
        return run_command(*command, "limepi", "pairs", *inputs, *outputs, *flags)

    def read_table(self, stem: str) -> pl.DataFrame:
        return pl.read_csv(self.directory / f"result.{stem}.tsv", separator="\t", infer_schema=False)


def measure_many_traits(
    bfile: str, trait_count: int, cis_trait_count: int, baseline: str | None, thread_count: int, seed: int
) -> Iterator[Measurement]:
    """Run the two-stage search and the search from cis windows. `baseline` is another release's command."""
    with tempfile.TemporaryDirectory() as directory:
        study = NoiseStudy(bfile, Path(directory), thread_count, seed)
        if trait_count:
            yield from _measure_two_stages(study, trait_count, baseline)
        if cis_trait_count:
            run = study.run_pairs(cis_trait_count, "--cis-window", CIS_WINDOW_KB, "--combine-traits")
            yield Measurement("cis: CPU seconds", run.cpu_seconds)
            yield Measurement("cis: wall seconds", run.wall_seconds)
            yield Measurement("cis: peak MiB", run.peak_memory_mib)
            yield from _count_false_findings(study, cis_trait_count, "cis")


def _measure_two_stages(study: NoiseStudy, trait_count: int, baseline: str | None) -> Iterator[Measurement]:
    trait_name = f"trait{STUDY_TRAIT_COUNT - 1}"
    study.run_pairs(STUDY_TRAIT_COUNT, "--pheno-name", trait_name)  # Also fills the kernel cache.
    rows_alone = study.read_table("pairs")
    small_run = study.run_pairs(STUDY_TRAIT_COUNT, "--combine-traits")
    baseline_times = [_time_baseline_trait(study, baseline)] if baseline else []
    run = study.run_pairs(trait_count, "--combine-traits")
    rows = study.read_table("pairs").filter(TRAIT=trait_name).drop("TRAIT")
    yield Measurement("same rows alone and among all", rows.equals(rows_alone), 1, detail=f"{len(rows)} rows")
    yield Measurement("CPU seconds per trait", run.cpu_seconds / trait_count)
    yield Measurement("wall seconds", run.wall_seconds)
    yield Measurement(
        f"peak memory over that of {STUDY_TRAIT_COUNT} traits",
        run.peak_memory_mib / small_run.peak_memory_mib,
        maximum=1.2,
        detail=f"{run.peak_memory_mib:.0f} MiB",
    )
    yield from _count_false_findings(study, trait_count, "two stages")
    if baseline:
        baseline_seconds = np.mean(
            [*baseline_times, _time_baseline_trait(study, baseline)]
        )  # Before and after.
        yield Measurement(
            "CPU time per trait over the baseline's",
            run.cpu_seconds / trait_count / baseline_seconds,
            maximum=0.25,
            detail=f"baseline {baseline_seconds:.3f} s, without its start-up",
        )


def _time_baseline_trait(study: NoiseStudy, baseline: str) -> float:
    """Return the CPU seconds that each further trait adds to a run of the command `baseline`."""
    command = tuple(shlex.split(baseline))
    study.run_pairs(1, command=command)  # Fills its kernel cache.
    seconds = [study.run_pairs(count, command=command).cpu_seconds for count in BASELINE_TRAIT_COUNTS]
    return float(np.diff(seconds)[0] / np.diff(BASELINE_TRAIT_COUNTS)[0])


def _count_false_findings(study: NoiseStudy, trait_count: int, label: str) -> Iterator[Measurement]:
    """Treat each `STUDY_TRAIT_COUNT` traits as a run, and count the runs with a study-wide finding."""
    findings = study.read_table("findings").filter(CALL="interaction")
    findings = findings.rename(lambda name: name.lstrip("#"))
    yield Measurement(
        f"{label}: traits with a finding",
        findings["TRAIT"].n_unique(),
        maximum=binom.ppf(0.99, trait_count, ALPHA),
        detail=f"of {trait_count}",
    )
    names = findings.filter(pl.col("P_ADJ").cast(float) * STUDY_TRAIT_COUNT <= ALPHA)["TRAIT"]
    run_count = trait_count // STUDY_TRAIT_COUNT
    yield Measurement(
        f"{label}: runs with a study-wide finding",
        len({int(name.removeprefix("trait")) // STUDY_TRAIT_COUNT for name in names}),
        maximum=binom.ppf(0.99, run_count, ALPHA),
        detail=f"of {run_count}",
    )
