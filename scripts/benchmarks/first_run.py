"""The time that runs spend compiling, without and with `gxg compile`."""

import shlex
import tempfile
from collections.abc import Iterator
from pathlib import Path

from scripts.measurements import Measurement
from scripts.subprocesses import GXG_COMMAND, REPOSITORY_ROOT, run_command, run_gxg

EXAMPLE = REPOSITORY_ROOT / "example_data"
SNP_INPUTS = "--bfile", EXAMPLE / "cohort", "--pheno", EXAMPLE / "cohort.pheno"
GENE_INPUTS = "--bfile", EXAMPLE / "cohort", "--pheno", EXAMPLE / "pathways.pheno"
COMMANDS = {
    "pairs": ("limepi", "pairs", *SNP_INPUTS),
    "pairs --all": ("limepi", "pairs", *SNP_INPUTS, "--all"),
    "screen": ("limepi", "screen", *SNP_INPUTS),
    "fit": ("pathgxg", "fit", *GENE_INPUTS, "--gene-map", EXAMPLE / "pathways.genes"),
}


def measure_first_runs(baseline: str | None, thread_count: int) -> Iterator[Measurement]:
    """Run each of `COMMANDS` on the example. `baseline` is another release's command."""
    for name, arguments in COMMANDS.items():
        arguments = *arguments, "--threads", thread_count
        seconds = _time_compilation(*GXG_COMMAND, *arguments)
        yield Measurement(f"{name}: CPU seconds of compiling", seconds)
        if baseline:
            ratio = seconds / _time_compilation(*shlex.split(baseline), *arguments)
            yield Measurement(f"{name}: over the baseline's", ratio, maximum=0.5)
    with tempfile.TemporaryDirectory() as directory:
        environment = {"GXG_CACHE_DIR": directory, "TMPDIR": directory}
        yield Measurement("gxg compile: CPU seconds", run_gxg("compile", env=environment).cpu_seconds)
        kernel_paths = set(Path(directory).rglob("*.kernel"))
        for arguments in COMMANDS.values():
            run_gxg(*arguments, env=environment)
        new_paths = set(Path(directory).rglob("*.kernel")) - kernel_paths
        yield Measurement(
            "kernels compiled later", len(new_paths), maximum=0, detail=f"of {len(kernel_paths)}"
        )


def _time_compilation(*command: object) -> float:
    """Return the CPU time of a run on an empty cache, minus that of a second run."""
    with tempfile.TemporaryDirectory() as directory:
        environment = dict.fromkeys(
            ["GXG_CACHE_DIR", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR", "TMPDIR"], directory
        )
        cold_run, warm_run = (run_command(*command, env=environment) for _ in range(2))
    return cold_run.cpu_seconds - warm_run.cpu_seconds
