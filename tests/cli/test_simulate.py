"""`gxg simulate`."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pgenlib
import pytest

from gxg_cli.config.simulation import DEFAULT_H2
from tests.helpers.cli import invoke_cli

EXAMPLE_DIRECTORY = Path(__file__).parents[2] / "example_data"
SMALL_SIZE_FLAGS = ["--samples", 203, "--snps", 300]


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def simulate(*arguments, status=0):
    return " ".join(invoke_cli("simulate", *arguments, status=status).stderr.split())


def read_files(directory="."):
    """Return the bytes of each file, other than a failed run's log and the summary."""
    paths = (path for path in Path(directory).iterdir() if not path.name.endswith((".failed.log", ".json")))
    return {path.name: path.read_bytes() for path in paths}


def read_bed(prefix):
    ids = np.loadtxt(f"{prefix}.bim", dtype=str, usecols=1).tolist()
    calls = np.empty((len(ids), len(Path(f"{prefix}.fam").read_text().splitlines())), np.int8)
    pgenlib.PgenReader(f"{prefix}.bed".encode(), calls.shape[1], len(ids)).read_range(0, len(ids), calls)
    return dict(zip(ids, calls, strict=True))


def compute_explained_variance(pheno, truth, calls):
    x, z = (calls[truth[column][0]] for column in ("ID1", "ID2"))
    return np.corrcoef(pheno["TRAIT"], x * z)[0, 1] ** 2


def test_files_contain_planted_pair(read_table):
    simulate("--snps", 300, "--h2", 0.3, "--out", "sim")
    pheno, truth = read_table(Path("sim.pheno")), read_table(Path("sim.truth.tsv"))
    assert truth.columns[:4] == ["TERM", "ID1", "ID2", "BETA"]
    assert compute_explained_variance(pheno, truth, read_bed("sim")) == pytest.approx(0.3, abs=0.06)
    assert np.array_equal(np.loadtxt("sim.fam", usecols=5), pheno["TRAIT"])


@pytest.mark.parametrize("model", DEFAULT_H2)
def test_every_model_gives_case_control_replicates(model, read_table):
    history_flags = ["--founders", 4, "--generations", 10]
    simulate(
        *SMALL_SIZE_FLAGS,
        *history_flags,
        "--model",
        model,
        "--prevalence",
        0.1,
        "--replicates",
        2,
        "--out",
        "sim",
    )
    pheno = read_table(Path("sim.pheno"))
    assert sorted(pheno["TRAIT1"]) == sorted(pheno["TRAIT2"]) == [1] * 101 + [2] * 102
    assert not pheno["TRAIT1"].equals(pheno["TRAIT2"])
    assert len(read_bed("sim")) == 300


def test_two_variants_form_the_causal_pair(read_table):
    assert "the nearest are causal" in simulate("--samples", 10, "--snps", 2, "--out", "sim")
    assert read_table(Path("sim.truth.tsv")).row(0)[:3] == ("snp-pair", "snp1", "snp2")


def test_output_depends_on_seed_but_not_thread_count():
    outputs = []
    for seed, threads in [(5, 1), (5, 2), (6, 1)]:
        simulate("--samples", 15_000, "--snps", 700, "--seed", seed, "--threads", threads, "--out", "sim")
        outputs.append({name: data for name, data in read_files().items() if name != "sim.simulate.log"})
    assert outputs[0] == outputs[1]
    assert outputs[0]["sim.bed"] != outputs[2]["sim.bed"]


@pytest.mark.skipif(not shutil.which("plink1.9"), reason="needs PLINK 1.9")
def test_plink_reads_the_calls_and_the_trait():
    simulate(*SMALL_SIZE_FLAGS, "--missing-rate", 0.05, "--prevalence", 0.1, "--out", "sim")
    flags = "--bfile sim --pheno sim.pheno --pheno-name TRAIT --keep-allele-order --recode A --out read"
    subprocess.run(["plink1.9", *flags.split()], check=True, capture_output=True)
    table = np.genfromtxt("read.raw", skip_header=1, missing_values="NA", filling_values=-9)
    assert np.array_equal(table[:, 6:].T, list(read_bed("sim").values()))
    assert (table[:, 5] == 2).sum() == 102


def test_trait_on_given_fileset(read_table):
    simulate("--bfile", EXAMPLE_DIRECTORY / "cohort", "--h2", 0.3, "--seed", 9, "--out", "own")
    assert set(read_files()) == {"own.pheno", "own.truth.tsv", "own.simulate.log"}
    pheno, truth = read_table(Path("own.pheno")), read_table(Path("own.truth.tsv"))
    assert compute_explained_variance(pheno, truth, read_bed(EXAMPLE_DIRECTORY / "cohort")) == pytest.approx(
        0.3, abs=0.06
    )


def test_causal_ld_on_given_fileset(read_table):
    simulate("--bfile", EXAMPLE_DIRECTORY / "cohort", "--causal-ld", 0.12, "--out", "own")
    calls, truth = read_bed(EXAMPLE_DIRECTORY / "cohort"), read_table(Path("own.truth.tsv"))
    assert np.cov(calls[truth["ID1"][0]], calls[truth["ID2"][0]])[0, 1] / 2 == pytest.approx(0.12, abs=0.021)


def test_stratified_trait_follows_ancestry_of_given_fileset(read_table):
    simulate("--model", "stratified", "--snps", 500, "--generations", 0, "--out", "mixed")
    simulate("--bfile", "mixed", "--model", "stratified", "--h2", 0.5, "--out", "own")
    is_minority = np.arange(2000) % 4 == 0
    assert np.corrcoef(read_table(Path("own.pheno"))["TRAIT"], is_minority)[0, 1] ** 2 > 0.4


def test_hidden_variant_is_written_to_exclude_list(read_table):
    simulate("--bfile", EXAMPLE_DIRECTORY / "cohort", "--model", "hidden-variant", "--out", "own")
    assert Path("own.exclude").read_text().split() == read_table(Path("own.truth.tsv"))["ID1"].to_list()


def test_gene_pairs_use_gene_map_or_synthetic_genes(read_table):
    Path("map").write_text((EXAMPLE_DIRECTORY / "pathways.genes").read_text().replace("GENE", "Mine"))
    simulate(
        "--bfile",
        EXAMPLE_DIRECTORY / "cohort",
        "--model",
        "gene-pairs",
        "--gene-map",
        "map",
        "--out",
        "mapped",
    )
    assert read_table(Path("mapped.truth.tsv"))["ID1"].str.starts_with("Mine").all()
    assert "Mine" in Path("mapped.gmt").read_text()
    simulate("--bfile", EXAMPLE_DIRECTORY / "cohort", "--model", "gene-pairs", "--out", "runs")
    assert set(read_table(Path("runs.truth.tsv"))["ID1"]) <= set(Path("runs.genes").read_text().split())


@pytest.mark.parametrize("flags", [SMALL_SIZE_FLAGS, ["--bfile", "cohort"]])
def test_foreign_files_are_not_replaced(flags):
    for path in EXAMPLE_DIRECTORY.glob("cohort.*"):
        shutil.copy(path, ".")
    expected = read_files()
    assert "may be your own data" in simulate(*flags, "--out", "cohort", status=1)
    assert read_files() == expected


@pytest.mark.parametrize("has_digests", [True, False], ids=["current log", "log of 0.1.0"])
def test_only_simulated_content_is_replaced(has_digests):
    flags = [*SMALL_SIZE_FLAGS, "--generations", 0, "--out", "sim"]
    log_path = Path("sim.simulate.log")

    def simulate_earlier_run():
        simulate(*flags)
        if not has_digests:
            log_path.write_text(re.sub("SHA-256.*\n", "", log_path.read_text()))

    simulate_earlier_run()
    os.utime("sim.bed", (2**31, 2**31))
    simulate_earlier_run()
    Path("sim.bed").write_bytes(Path("sim.bed").read_bytes()[::-1])
    os.utime("sim.bed", (0, 0))
    expected = read_files()
    assert "sim.bed exists" in simulate(*flags, status=1)
    assert read_files() == expected


def test_trait_simulation_keeps_digests_of_other_files():
    simulate(*SMALL_SIZE_FLAGS, "--generations", 0, "--out", "sim")
    simulate("--bfile", "sim", "--out", "sim")
    simulate(*SMALL_SIZE_FLAGS, "--generations", 0, "--seed", 2, "--out", "sim")


def test_failure_keeps_earlier_output(monkeypatch):
    simulate(*SMALL_SIZE_FLAGS, "--generations", 0, "--out", "sim")
    expected = read_files()

    def raise_disk_full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("gxg_cli.io.simulation_writer.write_gmt", raise_disk_full)
    assert "No space left" in simulate(
        *SMALL_SIZE_FLAGS, "--generations", 0, "--seed", 2, "--out", "sim", status=1
    )
    assert read_files() == expected


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        ("--causal-maf 0.2 --causal-ld -0.1", 2, "between -0.04 and 0.16"),
        ("--h2 nan", 2, "not in the range"),
        ("--model noise --causal-ld 0.1", 2, "needs a planted SNP pair"),
        ("--model hidden-variant --generations 0", 2, "needs LD"),
        ("--case-fraction 0.2", 2, "needs --prevalence"),
        ("--prevalence 0.1 --case-fraction 0.0001 --snps 100", 2, "leaves no cases"),
        ("--prevalence 1e-9 --snps 100", 2, "less extreme prevalence"),
        ("--causal-maf 0.005 --generations 0", 2, "--maf-range"),
        ("--maf-range 0.4 0.1", 2, "lower frequency first"),
        ("--model gene-pairs --snps 4", 2, "needs 5 genes"),
        (f"--bfile {EXAMPLE_DIRECTORY / 'cohort'} --samples 100", 2, "--samples shapes simulated genotypes"),
        ("--snps 5000000 --memory 1000", 1, "MiB of memory"),
    ],
)
def test_invalid_options_raise_and_write_no_data(flags, status, message):
    assert message in simulate(*flags.split(), "--out", "sim", status=status)
    assert not read_files()


def test_script_reproduces_example_data():
    script = EXAMPLE_DIRECTORY.parent / "scripts" / "make_example_data.sh"
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    subprocess.run(["sh", script, "."], check=True, capture_output=True, env={**os.environ, "PATH": path})
    assert read_files() == read_files(EXAMPLE_DIRECTORY)
