"""`gxg limepi screen`, end to end."""

import gzip
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from gxg_cli import load_cohort, screen_variants
from tests.helpers.cli import invoke_cli

HEADER = (
    "#CHROM POS ID A1 A2 A1_FREQ OBS_CT BETA_LATENT D_LATENT STAT P NEG_LOG10_P "
    "BETA_MARGINAL SE_MARGINAL P_MARGINAL ERRCODE"
)


@pytest.fixture(scope="module")
def fileset(tmp_path_factory):
    """Enough variants for two blocks, with missing calls and a planted pair."""
    prefix = tmp_path_factory.mktemp("screen") / "cohort"
    size = ["--samples", 400, "--snps", 10_000, "--generations", 0, "--missing-rate", 0.02]
    invoke_cli("simulate", "--model", "product", "--h2", 0.6, *size, "--seed", 1, "--out", prefix)
    return prefix


@pytest.fixture(scope="module")
def screen_result(fileset):
    return invoke_cli("limepi", "screen", "--bfile", fileset, "--threads", 1)


def test_planted_variants_rank_first(screen_result, fileset, read_table):
    assert screen_result.stdout.split("\n", 1)[0].split("\t") == HEADER.split()
    table, truth = read_table(screen_result.stdout), read_table(fileset.with_suffix(".truth.tsv"))
    assert set(table.sort("P")["ID"][:2]) == {truth["ID1"][0], truth["ID2"][0]}
    np.testing.assert_allclose(-np.log10(table["P"]), table["NEG_LOG10_P"], rtol=1e-5, atol=1e-5)


def test_api_table_and_summary_match_cli_table(screen_result, fileset, read_table):
    result, table = screen_variants(load_cohort(bfile=fileset)), read_table(screen_result.stdout)
    assert result.table["P"].equals(table["P"])
    assert result.summary["tested_variant_count"] == len(table)
    assert result.summary["significant_variant_count"] == (table["P"] <= 0.05 / len(table)).sum()
    assert result.summary["screen_inflation"] == pytest.approx(1, abs=0.1)


def test_table_is_independent_of_threads_and_compression(fileset, screen_result, tmp_path):
    result = invoke_cli(
        "limepi", "screen", "--bfile", fileset, "--threads", 2, "--gz", "--out", tmp_path / "two"
    )
    assert result.stdout == ""
    assert gzip.decompress((tmp_path / "two.screen.tsv.gz").read_bytes()).decode() == screen_result.stdout


def test_closed_pipe_exits_without_error(fileset, screen_result):
    command = [sys.executable, "-m", "gxg_cli", "limepi", "screen", "--bfile", fileset, "--threads", "2"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        process.stdout.readline()
        process.stdout.close()
        stderr = process.stderr.read()
    assert process.returncode == 0
    assert screen_result.stderr.startswith(stderr)
    assert "SNPs tested" not in stderr


@pytest.mark.skipif(not shutil.which("plink1.9"), reason="needs PLINK 1.9")
def test_plink_clump_reads_table(fileset, screen_result, read_table, tmp_path):
    (tmp_path / "screen.tsv").write_text(screen_result.stdout)
    flags = ["--clump", "screen.tsv", "--clump-snp-field", "ID", "--allow-no-sex", "--memory", "500"]
    subprocess.run(["plink1.9", "--bfile", fileset, *flags], cwd=tmp_path, check=True, capture_output=True)
    best = (tmp_path / "plink.clumped").read_text().splitlines()[1].split()
    assert best[2] == read_table(screen_result.stdout).sort("P")["ID"][0]


@pytest.mark.skipif(not shutil.which("plink2"), reason="needs PLINK 2")
def test_marginal_effects_match_plink2(fileset, screen_result, read_table, tmp_path):
    flags = ["--glm", "allow-no-covars", "--threads", "1", "--memory", "700"]
    subprocess.run(["plink2", "--bfile", fileset, *flags], cwd=tmp_path, check=True, capture_output=True)
    expected = read_table(tmp_path / "plink2.PHENO1.glm.linear")
    joined = read_table(screen_result.stdout).join(expected, on=["ID", "A1"])
    assert len(joined) > 9_900
    np.testing.assert_allclose(joined["BETA_MARGINAL"], joined["BETA"], rtol=2e-5, atol=1e-9)
    np.testing.assert_allclose(joined["SE_MARGINAL"], joined["SE"], rtol=2e-5)


def test_second_run_loads_kernels_without_compiler(gxg):
    arguments = "limepi", "screen", "--bfile", Path(__file__).parents[2] / "example_data" / "cohort"
    first, second = invoke_cli(*arguments), gxg(*arguments, env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert second.stdout == first.stdout
    assert "numba.core.caching" in second.stderr and "numba.np.linalg" not in second.stderr


@pytest.fixture(scope="module")
def small_inputs(fileset):
    """The flags for 300 variants of `fileset`, and a covariate file with a binary column E."""
    sample_ids = [line.split()[:2] for line in fileset.with_suffix(".fam").read_text().splitlines()]
    rows = [f"{family} {sample} {index % 2}\n" for index, (family, sample) in enumerate(sample_ids)]
    fileset.with_suffix(".covar").write_text("FID IID E\n" + "".join(rows))
    variant_ids = [line.split()[1] for line in fileset.with_suffix(".bim").read_text().splitlines()]
    fileset.with_suffix(".snps").write_text("\n".join(variant_ids[:300]))
    return [
        "--bfile",
        fileset,
        "--extract",
        fileset.with_suffix(".snps"),
        "--covar",
        fileset.with_suffix(".covar"),
    ]


@pytest.mark.parametrize(
    "flags",
    [["--test", "variance"], ["--test", "interaction", "--interact", "E"]],
    ids=lambda flags: flags[1],
)
def test_merged_shards_match_single_run_and_feed_pairs(small_inputs, flags, read_table, tmp_path):
    command = ["limepi", "screen", *small_inputs, *flags, "--background", "polygenic"]
    expected = invoke_cli(*command).stdout
    for shard in (1, 2):
        invoke_cli(*command, "--parallel", shard, 2, "--out", tmp_path / "run")
    invoke_cli("merge", tmp_path / "run", "--out", tmp_path / "run")
    assert (tmp_path / "run.screen.tsv").read_text() == expected
    pair_flags = ["--screen", "-", "--top", 1, "--anchor-p", 1e-30, "--max-p", 1]
    pairs = read_table(invoke_cli("limepi", "pairs", *small_inputs, *pair_flags, stdin=expected).stdout)
    assert set(pairs["ID1"]) == {read_table(expected).sort("P", nulls_last=True)["ID"][0]}


@pytest.mark.skipif(not shutil.which("plink2"), reason="needs PLINK 2")
def test_interaction_effects_match_plink2(small_inputs, read_table, tmp_path):
    flags = ["--glm", "genotypic", "interaction", "--parameters", "1-4", "--threads", "1", "--memory", "700"]
    subprocess.run(["plink2", *small_inputs, *flags], cwd=tmp_path, check=True, capture_output=True)
    expected = read_table(tmp_path / "plink2.PHENO1.glm.linear").filter(TEST="ADDxE", ERRCODE=".")
    actual = invoke_cli("limepi", "screen", *small_inputs, "--test", "interaction", "--interact", "E").stdout
    joined = read_table(actual).filter(ERRCODE=".").join(expected, on=["ID", "A1"])
    assert len(joined) > 200
    np.testing.assert_allclose(joined["BETA_INT"], joined["BETA"], rtol=2e-5, atol=1e-9)
