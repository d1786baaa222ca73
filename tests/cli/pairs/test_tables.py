"""The statistics, tables, summary and errors of `gxg limepi pairs`."""

import gzip
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy import stats

from gxg_cli.data.in_memory import build_cohort_from_arrays
from tests.helpers import pair_reference as reference

EXAMPLE = Path(__file__).parents[3] / "example_data/cohort"
HEADER = (
    "#CHROM1 POS1 ID1 A1_1 A2_1 A1_FREQ1 CHROM2 POS2 ID2 A1_2 A2_2 A1_FREQ2 OBS_CT JOINT_CT R2 BETA_INT SE "
    "T_STAT DF P NEG_LOG10_P P_ADJ P_CHECKED CLUMP CALL ERRCODE"
)


@pytest.fixture(scope="module")
def example(run_limepi):
    return run_limepi("pairs", "--bfile", EXAMPLE, "--threads", 1)


def test_example_data_yields_only_planted_pair(example, read_table):
    table, truth = read_table(example.stdout), read_table(EXAMPLE.with_suffix(".truth.tsv"))
    assert example.stdout.split("\n", 1)[0].split("\t") == HEADER.split()
    assert table.select("ID1", "ID2", "CALL").row(0) == (truth["ID1"][0], truth["ID2"][0], "interaction")
    assert table.filter(CALL="interaction")["CLUMP"].unique().to_list() == [1]
    assert "Findings: 1 distinct interaction\n" in example.stderr


def test_output_is_invariant_to_threads_and_compression(run_limepi, example, tmp_path):
    result = run_limepi("pairs", "--bfile", EXAMPLE, "--threads", 2, "--gz", "--out", tmp_path / "two")
    assert result.stdout == ""
    tables = {path.name: gzip.decompress(path.read_bytes()).decode() for path in tmp_path.glob("*.gz")}
    assert set(tables) >= {"two.pairs.tsv.gz", "two.cells.tsv.gz", "two.screen.tsv.gz"}
    assert tables["two.pairs.tsv.gz"] == example.stdout
    assert tables["two.screen.tsv.gz"] == run_limepi("screen", "--bfile", EXAMPLE).stdout


def test_closed_pipe_exits_without_error():
    flags = ["--bfile", EXAMPLE, "--top", "0", "--max-anchors", "3", "--max-p", "1"]
    command = [sys.executable, "-m", "gxg_cli", "limepi", "pairs", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline().startswith("#CHROM1")
        process.stdout.close()
        stderr = process.stderr.read()
    assert process.returncode == 0
    assert not any(word in stderr for word in ("Error", "Traceback", "pipe", "Rows written"))


def test_summary_has_pair_counts_and_threshold(run_pairs, read_table, tmp_path):
    run_pairs("--all", "--out", tmp_path / "run")
    values = json.loads((tmp_path / "run.pairs.json").read_text())["values"]
    assert (values["pair_count"], values["within_gap_pair_count"]) == (744, 36)
    assert values["pair_threshold"] == pytest.approx(0.05 / 744)
    assert values["row_count"] == len(read_table(tmp_path / "run.pairs.tsv"))
    assert (values["interaction_count"], values["best_pair_ids"]) == (1, ["rs3", "rs25"])
    expected = run_pairs("--all", "--max-p", 1).table["NEG_LOG10_P"].to_numpy()
    assert sorted(values["sampled_pair_neg_log10_p"]) == pytest.approx(sorted(expected), abs=1e-3)


@pytest.mark.parametrize("test", ["conditional", "genotypic", "plink"])
@pytest.mark.parametrize("is_binary", [False, True])
def test_printed_statistics_match_reference(run_pairs, fileset, input_files, test, is_binary):
    covariate = np.random.default_rng(2).normal(size=600).round(4)
    trait = (fileset.trait > 0.5).astype(int) if is_binary else fileset.trait
    table = input_files.write_table(
        ids=[(f"f{row // 2}", f"s{row}") for row in range(600)], Y=trait, AGE=covariate
    )
    result = run_pairs(
        "--all", "--test", test, "--pheno", table, "--pheno-name", "Y", "--covar", table, "--max-p", 0.01
    )
    row = result.table.filter(ID1="rs3", ID2="rs25").row(0, named=True)
    cohort = build_cohort_from_arrays(fileset.calls, trait, covariate[:, None], is_binary)
    effect, error, p = (reference.fit_logistic if is_binary else reference.fit_linear)(cohort, 3, 25, test)
    design, tested, *_ = reference.build_design(cohort, 3, 25, test)
    assert row["P"] == pytest.approx(p, rel=1e-4)
    assert (row["A1_1"], row["A1_2"], row["OBS_CT"]) == ("A", "G", len(design))
    assert row["DF"] == (tested if is_binary or test == "genotypic" else len(design) - design.shape[1])
    assert (row["BETA_INT"], row["SE"]) == (
        (None, None) if test == "genotypic" else pytest.approx((effect, error), rel=1e-4)
    )
    assert ("Scale: log odds" in result.stderr) == is_binary


def test_paper_test_uses_paper_screen_and_warns(run_pairs, run_limepi, fileset, tmp_path, read_table):
    result = run_pairs("--test", "paper", "--top", 2, "--out", tmp_path / "run")
    screen = run_limepi("screen", "--bfile", fileset.prefix, "--test", "paper")
    assert (tmp_path / "run.screen.tsv").read_text() == screen.stdout
    assert "not calibrated" in result.stderr
    row = read_table(tmp_path / "run.pairs.tsv").row(0, named=True)
    q, d = screen.table.filter(ID="rs3").select("A1_FREQ", "D_LATENT").row(0)
    x = np.arange(3)
    curve = x * (1 + d * (x - 2 * q) / (q * (1 - q)))
    effect, error, _ = reference.fit_linear(
        build_cohort_from_arrays(fileset.calls, fileset.trait), 3, 25, "paper", curve
    )
    assert (row["ID1"], row["ID2"], row["CALL"]) == ("rs3", "rs25", "interaction")
    assert (row["BETA_INT"], row["SE"]) == pytest.approx((effect, error), rel=1e-4)


@pytest.mark.parametrize("test", ["conditional", "genotypic"])
def test_a1_allele_flips_only_effects_and_labels(run_pairs, input_files, test):
    flags = ["--all", "--max-p", 1, "--test", test]
    baseline = run_pairs(*flags).table
    flipped = run_pairs(
        *flags, "--a1-allele", input_files.write_file("alleles", "rs3 A\nrs25 A\nrs7 g\n")
    ).table
    is_flipped = {end: pl.col(f"ID{end}").is_in(["rs25", "rs7"]) for end in "12"}
    expected = baseline.with_columns(
        pl.when(is_flipped[end]).then(new).otherwise(name).alias(name)
        for end in "12"
        for name, new in [
            (f"A1_{end}", f"A2_{end}"),
            (f"A2_{end}", f"A1_{end}"),
            (f"A1_FREQ{end}", 1 - pl.col(f"A1_FREQ{end}")),
        ]
    )
    if test == "conditional":
        expected = expected.with_columns(
            pl.col("BETA_INT", "T_STAT") * (1 - 2 * (is_flipped["1"] ^ is_flipped["2"]))
        )
    frequencies = ["A1_FREQ1", "A1_FREQ2"]
    assert flipped.drop(frequencies).equals(expected.drop(frequencies))
    np.testing.assert_allclose(flipped[frequencies], expected[frequencies], atol=2e-6)


@pytest.mark.parametrize("allele", ["G", "A"])
def test_cell_table_has_unadjusted_means(run_pairs, fileset, input_files, read_table, tmp_path, allele):
    run_pairs(
        "--all",
        "--max-p",
        0.1,
        "--a1-allele",
        input_files.write_file("alleles", f"rs25 {allele}\n"),
        "--out",
        tmp_path / "run",
    )
    cells = read_table(tmp_path / "run.cells.tsv")
    assert cells["CALL"].to_list() == ["interaction"] * 9 + ["suggestive"] * 81
    x, z = fileset.calls[3], fileset.calls[25] if allele == "A" else 2 - fileset.calls[25]
    for cell in cells[:9].iter_rows(named=True):
        values = fileset.trait[(x == cell["A1_CT1"]) & (z == cell["A1_CT2"])]
        assert (cell["ID1"], cell["ID2"], cell["A1_2"], cell["OBS_CT"]) == (
            "rs3",
            "rs25",
            allele,
            len(values),
        )
        assert (cell["MEAN"], cell["SE"]) == pytest.approx((values.mean(), stats.sem(values)), rel=1e-5)
    scores = stats.norm.ppf((stats.rankdata(fileset.trait) - 0.5) / 600)
    p = reference.fit_linear(build_cohort_from_arrays(fileset.calls, scores), 3, 25, "conditional")[2]
    assert np.log10(cells["P_RANK_NORMAL"][0]) == pytest.approx(np.log10(p), rel=0.01)


def test_gene_map_annotates_both_variants(run_pairs, input_files):
    genes = input_files.write_file("genes", "1 2390000 2395000 NEAR\n3 3500000 3700000 AROUND\n")
    result = run_pairs(
        "--pair-list",
        input_files.write_file("list", "rs3 rs25\nrs25 rs9\nrs3 nowhere\n"),
        "--gene-map",
        genes,
    )
    assert result.table.columns[-2:] == ["GENE1", "GENE2"]
    assert result.table["GENE1", "GENE2"].rows() == [("NEAR", "AROUND"), ("AROUND", None), ("NEAR", None)]


@pytest.mark.parametrize(
    ("flags", "status", "cause"),
    [
        ("--all --anchors LIST", 2, "--all and --anchors"),
        ("--screen LIST --pair-list LIST", 2, "--screen and --pair-list"),
        ("--all --top 3", 2, "--top has no meaning"),
        ("--all --partners LIST", 2, "--partners has no meaning"),
        ("--anchors LIST --anchor-p 0.1", 2, "--anchor-p has no meaning"),
        ("--pair-list LIST --max-p 0.1", 2, "--max-p has no meaning"),
        ("--test paper --a1-allele LIST", 2, "minor alleles"),
        ("--pair-list LIST --correction effective", 2, "--correction has no meaning"),
        ("--all --cis-window 10", 2, "--all and --cis-window"),
        ("--cis-window 10", 2, "BED layout"),
        ("--max-p 0", 2, "--max-p"),
        ("--max-p nan", 2, "--max-p"),
        ("--gap -1", 2, "--gap"),
        ("--test boost", 2, "--test"),
        ("--anchors nowhere", 2, "nowhere"),
        ("--anchors LIST", 1, "none of its SNPs"),
        ("--pair-list LIST", 1, "line 1"),
        ("--screen LIST", 1, "list.txt"),
        ("--a1-allele ALLELES", 1, "rs3 has the alleles A and G"),
    ],
)
def test_invalid_arguments_report_cause_and_write_no_table(run_pairs, input_files, flags, status, cause):
    files = {
        "LIST": input_files.write_file("list.txt", "nowhere\n"),
        "ALLELES": input_files.write_file("alleles", "rs3 T\n"),
    }
    result = run_pairs(
        *(files.get(word, word) for word in flags.split()),
        "--out",
        input_files.directory / "run",
        status=status,
    )
    assert cause in result.stderr
    assert not list(input_files.directory.glob("*run*.tsv*"))


def test_row_limit_raises_before_scan(run_limepi, input_files):
    prefix = input_files.write_fileset("wide", input_files.draw_calls(15_000, missing_rate=0))
    result = run_limepi("pairs", "--bfile", prefix, "--all", "--gap", 0, "--max-p", 1, status=1)
    assert "100,000,000 rows" in result.stderr and result.stdout == ""


def test_summary_reports_scale_dependence_and_heavy_tails(run_limepi, fileset, input_files):
    calls = fileset.calls[[3, 12]].clip(0)
    trait = np.exp(0.6 * calls.sum(axis=0) + 0.3 * np.random.default_rng(3).normal(size=600)).round(5)
    flags = ["pairs", "--bfile", input_files.write_fileset("d", calls, trait=trait, chrom=[1, 2]), "--all"]
    result = run_limepi(*flags)
    assert result.log_fields["Findings that depend on the trait's scale"].startswith("1 (rs0 x rs1)")
    assert "--test rank would have more power" in result.stderr
    assert "heavy-tailed" not in run_limepi(*flags, "--test", "rank").stderr


def test_rank_test_rejects_binary_trait(run_limepi, input_files):
    prefix = input_files.write_fileset(trait=1 + np.arange(41) % 2)
    assert (
        "needs a quantitative trait"
        in run_limepi("pairs", "--bfile", prefix, "--test", "rank", status=1).stderr
    )
