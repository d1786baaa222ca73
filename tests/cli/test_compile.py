"""`gxg compile`. `python -m scripts.benchmarks first-run` also runs it on an empty cache."""

import subprocess
import sys
from pathlib import Path

# A process looks each kernel up in the cache once, so the lookups after `compile` are the kernels it missed.
LIST_MISSED_KERNELS = """
from gxg_cli.cli.main import gxg
from gxg_cli.runtime.kernel_cache import KernelCache

gxg(["compile"], standalone_mode=False)
KernelCache.load_overload = lambda self, *_: print("missed:", self._function.__qualname__)
inputs = "--bfile example_data/cohort --pheno example_data/pathways.pheno"
for command in [
    "limepi screen --test variance --chr 1",
    "limepi pairs --all",
    "limepi pairs --background polygenic --condition snp1,snp500",
    "pathgxg fit --gene-map example_data/pathways.genes --gmt example_data/pathways.gmt",
]:
    gxg(f"{command} {inputs}".split(), standalone_mode=False)
"""


def test_analyses_need_no_kernel_after_compile():
    process = subprocess.run(
        [sys.executable, "-c", LIST_MISSED_KERNELS],
        capture_output=True,
        text=True,
        cwd=Path(__file__).parents[2],
    )
    assert process.returncode == 0, process.stderr
    assert "Kernels cached in" in process.stderr
    assert [line for line in process.stdout.splitlines() if line.startswith("missed:")] == []


def test_unwritable_cache_directory_is_an_error(gxg, tmp_path):
    (tmp_path / "file").touch()
    process = gxg("compile", env={"GXG_CACHE_DIR": str(tmp_path / "file")}, status=1)
    assert "is not writable" in process.stderr
