"""CPU time and peak memory of loading many traits, without any analysis."""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from scripts.measurements import Measurement
from scripts.subprocesses import run_command

COVARIATE_COUNT = 20
MAX_MILLISECONDS_PER_TRAIT = 5
LOAD_SCRIPT = """
import sys, time, gxg_cli
loader = gxg_cli.load_cohort(bfile=sys.argv[1], pheno=sys.argv[2], covar=sys.argv[3], threads=1).loader
loader.load_cohort(loader.trait_names[0])
start = time.process_time()
for name in loader.trait_names:
    loader.load_cohort(name)
print(time.process_time() - start)
"""


def measure_trait_loading(bfile: str, trait_counts: tuple[int, ...], layout: str) -> Iterator[Measurement]:
    """Load normal traits of the samples in `bfile`, from a table of `layout` "bed" or "columns"."""
    iids = [line.split()[1] for line in Path(f"{bfile}.fam").read_text().splitlines()]
    rng = np.random.default_rng(1)
    with tempfile.TemporaryDirectory() as directory:
        trait_path, covariate_path = Path(directory, "traits"), Path(directory, "covariates")
        _write_table(
            covariate_path, ["id", *iids], [f"PC{index}" for index in range(COVARIATE_COUNT)], len(iids), rng
        )
        for trait_count in trait_counts:
            names = [f"gene{index}" for index in range(trait_count)]
            if layout == "bed":
                labels = [f"1\t0\t1\t{name}" for name in names]
                _write_table(trait_path, ["#chr", "start", "end", "id", *iids], labels, len(iids), rng)
            else:
                _write_table(trait_path, ["IID", *names], iids, trait_count, rng)
            command = sys.executable, "-c", LOAD_SCRIPT, bfile, trait_path, covariate_path
            result = run_command(*command, env={"POLARS_MAX_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"})
            loop_seconds, label = float(result.stdout), f"{trait_count:,} traits"
            yield Measurement(
                f"{label}: CPU ms per trait",
                1000 * loop_seconds / trait_count,
                maximum=MAX_MILLISECONDS_PER_TRAIT,
            )
            yield Measurement(f"{label}: other CPU seconds", result.cpu_seconds - loop_seconds)
            yield Measurement(f"{label}: peak MiB", result.peak_memory_mib)


def _write_table(
    path: Path, header: list[str], labels: list[str], value_count: int, rng: np.random.Generator
) -> None:
    value_texts = np.array([f"{value:.5f}" for value in rng.normal(size=10_000)], object)
    with path.open("w") as file:
        print(*header, sep="\t", file=file)
        for label in labels:
            file.write("\t".join([label, *rng.choice(value_texts, value_count).tolist()]) + "\n")
