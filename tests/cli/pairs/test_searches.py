"""The selection of pairs by `gxg limepi pairs`."""

import itertools

import numpy as np
import polars as pl
import pytest

from tests.helpers.genotypes import draw_genotypes

ALL_ROWS_FLAGS = ("--max-p", 1, "--gap", 0, "--min-joint", 0)
IDS = [f"rs{variant}" for variant in range(40)]


def list_anchor_pairs(anchors):
    """SNP 1 is the anchor, and the earlier of two."""
    return {
        (a, b) if a in anchors else (b, a) for a, b in itertools.combinations(IDS, 2) if {a, b} & set(anchors)
    }


@pytest.fixture(scope="module")
def screen(run_limepi, fileset):
    return run_limepi("screen", "--bfile", fileset.prefix)


@pytest.fixture(scope="module")
def all_pairs_result(run_pairs):
    return run_pairs("--all", *ALL_ROWS_FLAGS)


def test_all_pairs_are_unique_and_sorted_by_p(all_pairs_result):
    table = all_pairs_result.table
    assert sorted(all_pairs_result.id_pairs) == sorted(itertools.combinations(IDS, 2))
    assert all_pairs_result.id_pairs[0] == ("rs3", "rs25")
    assert table["P"].is_sorted()
    np.testing.assert_allclose(table["P_ADJ"], np.minimum(780 * table["P"], 1), rtol=2e-5)
    np.testing.assert_allclose(table["NEG_LOG10_P"], -np.log10(table["P"]), rtol=1e-5, atol=1e-5)
    assert (table["CALL"] == "suggestive").equals(table["P_ADJ"] > 0.05)


@pytest.mark.parametrize(
    ("flags", "count"),
    [
        (["--top", 0], 2),
        (["--top", 5], 5),
        (["--top", 1, "--anchor-p", 1e-300], 1),
        (["--anchor-p", 1, "--max-anchors", 7], 7),
        ([], 40),
    ],
)
def test_anchor_rule_selects_best_variants(run_pairs, screen, flags, count):
    result = run_pairs(*flags, *ALL_ROWS_FLAGS)
    assert sorted(result.id_pairs) == sorted(
        list_anchor_pairs(screen.table.sort("P")["ID"][:count].to_list())
    )
    assert (result.log_fields["Anchors"], result.log_fields["Pairs in the search"]) == (
        str(count),
        str(len(result.id_pairs)),
    )
    assert ("--max-anchors keeps" in result.stderr) == ("--max-anchors" in flags)


def test_screen_table_input_matches_two_stage_search(run_pairs, screen, input_files):
    flags = ["--top", 4, *ALL_ROWS_FLAGS]
    expected = run_pairs(*flags).stdout
    assert (
        run_pairs("--screen", input_files.write_file("screen.tsv", screen.stdout), *flags).stdout == expected
    )
    piped = run_pairs("--screen", "-", *flags, stdin=screen.stdout)
    assert piped.stdout == expected


def test_filtered_screen_table_limits_anchors(run_pairs, screen, input_files):
    header, *lines = screen.stdout.splitlines(keepends=True)
    result = run_pairs(
        "--screen", input_files.write_file("screen.tsv", header + lines[30] + lines[7]), *ALL_ROWS_FLAGS
    )
    assert sorted(result.id_pairs) == sorted(list_anchor_pairs(["rs7", "rs30"]))


def test_empty_anchor_set_gives_empty_table(run_pairs):
    result = run_pairs("--top", 0, "--anchor-p", 1e-300)
    assert (result.id_pairs, result.log_fields["Findings"]) == ([], "0 distinct interactions")


def test_anchor_and_partner_lists_define_pairs(run_pairs, all_pairs_result, input_files):
    anchors = input_files.write_file("anchors", "rs25\nrs8\nrs25\nrs_absent\n")
    result = run_pairs("--anchors", anchors, *ALL_ROWS_FLAGS)
    assert sorted(result.id_pairs) == sorted(list_anchor_pairs(["rs8", "rs25"]))
    assert "1 are not in the fileset" in result.stderr
    result = run_pairs(
        "--anchors", anchors, "--partners", input_files.write_file("partners", "rs3\nrs8\n"), *ALL_ROWS_FLAGS
    )
    assert sorted(result.id_pairs) == [("rs25", "rs3"), ("rs8", "rs25"), ("rs8", "rs3")]
    same = ["OBS_CT", "JOINT_CT", "BETA_INT", "SE", "P"]
    assert result.table[same].row(0) == pytest.approx(all_pairs_result.table[same].row(0), rel=1e-5)
    assert result.first_row["P_ADJ"] == pytest.approx(3 * result.first_row["P"], rel=1e-5)


def test_partner_list_limits_two_stage_search(run_pairs, input_files):
    result = run_pairs(
        "--top", 0, "--partners", input_files.write_file("partners", "rs11\n"), *ALL_ROWS_FLAGS
    )
    assert sorted(result.id_pairs) == [("rs25", "rs11"), ("rs3", "rs11")]


@pytest.mark.parametrize(("flags", "skipped"), [([], 36), (["--gap", 600], 0), (["--gap", 1800.001], 96)])
def test_gap_excludes_pairs_from_table_and_correction(run_pairs, fileset, flags, skipped):
    result = run_pairs("--all", "--max-p", 1, *flags)
    assert len(result.table) == 780 - skipped
    assert result.log_fields.get("Pairs skipped by --gap", "0") == str(skipped)
    assert result.first_row["P_ADJ"] == pytest.approx((780 - skipped) * result.first_row["P"], rel=1e-5)
    assert ("--gap skips most" in result.stderr) == (skipped > 90)


def test_gap_that_excludes_all_pairs_raises(run_pairs, input_files):
    region = ["--extract", input_files.write_file("region", "rs0\nrs1\nrs2\n"), "--gap", 2000]
    for search in ([], ["--all"]):
        result = run_pairs(*region, *search, status=1)
        assert "in all 3, the SNPs lie less than 2,000 kb apart. Pass --gap 0" in result.stderr
        assert result.stdout == ""


def test_min_joint_excludes_pairs_from_table_but_not_correction(run_pairs, all_pairs_result):
    result = run_pairs("--all", "--max-p", 1, "--gap", 0, "--min-joint", 130)
    expected = all_pairs_result.table.filter(pl.col("JOINT_CT") >= 130)
    assert 50 < len(expected) < 730
    assert result.table["ID1", "ID2", "P", "P_ADJ"].equals(expected["ID1", "ID2", "P", "P_ADJ"])
    assert result.log_fields["Pairs skipped by --min-joint"] == str(780 - len(expected))


@pytest.mark.parametrize(
    ("flags", "max_p"), [(["--max-p", 0.03], 0.03), ([], 0.05 / 780), (["--alpha", 1e-9], 1e-5)]
)
def test_max_p_limits_rows(run_pairs, all_pairs_result, flags, max_p):
    result = run_pairs("--all", "--gap", 0, *flags)
    assert result.id_pairs == all_pairs_result.table.filter(pl.col("P") <= max_p).select("ID1", "ID2").rows()


def test_default_max_p_includes_all_significant_pairs(run_pairs, all_pairs_result, input_files):
    weak = all_pairs_result.table.filter(pl.col("P").is_between(1e-3, 0.04)).row(0, named=True)
    lists = [
        "--anchors",
        input_files.write_file("a", weak["ID1"]),
        "--partners",
        input_files.write_file("b", weak["ID2"]),
    ]
    assert run_pairs(*lists, "--gap", 0).first_row["CLUMP"] == 1


def test_pairs_table_is_accepted_as_pair_list(run_pairs, all_pairs_result, input_files):
    table = input_files.write_file("earlier.tsv", all_pairs_result.stdout)
    assert run_pairs("--pair-list", table, "--gap", 0, "--min-joint", 0).stdout == all_pairs_result.stdout


def test_pair_list_reports_row_and_errcode_per_line(run_limepi, input_files):
    rng = np.random.default_rng(2)
    calls = draw_genotypes(rng, 12, 500, frequency_range=(0.3, 0.4))
    calls[2], calls[3] = calls[0], 0  # A copy, and a SNP with one genotype.
    calls[6:9] = 0
    calls[6, :60] = calls[7, 58:118] = calls[8, 200:260] = 1  # Two joint carriers, and none.
    ids = [*IDS[:4], "twin", "twin", *IDS[6:12]]
    trait = rng.normal(size=500) + calls[0] * calls[1]
    prefix = input_files.write_fileset("d", calls, trait=trait, chrom=[*range(1, 12), 11], variant_ids=ids)
    expected = {
        ("rs0", "rs9"): ".",
        ("rs1", "rs0"): ".",
        ("rs0", "rs1"): ".",
        ("rs0", "nowhere"): "ABSENT",
        ("rs3", "rs0"): "FILTERED",
        ("rs0", "twin"): "AMBIGUOUS",
        ("rs1", "rs1"): "SAME_SNP",
        ("rs10", "rs11"): "WITHIN_GAP",
        ("rs0", "rs2"): "COLLINEAR",
        ("rs6", "rs7"): "FEW_EFFECTIVE",
        ("rs6", "rs8"): "FEW_JOINT",
    }
    listed = input_files.write_file("list", "".join(f"{a} {b}\n" for a, b in expected))
    result = run_limepi("pairs", "--bfile", prefix, "--pair-list", listed, "--min-joint", 1)
    assert len(result.table) == len(expected)
    assert dict(zip(result.id_pairs, result.table["ERRCODE"], strict=True)) == expected
    assert result.id_pairs[:3] == [("rs1", "rs0"), ("rs0", "rs1"), ("rs0", "rs9")]
    assert result.table["CALL"].to_list() == ["interaction", "interaction", "suggestive", *[None] * 8]
    assert result.table[3:].select("BETA_INT", "SE", "T_STAT", "DF", "P", "P_ADJ").count().row(0) == (0,) * 6
    assert result.first_row["P_ADJ"] == pytest.approx(5 * result.first_row["P"], rel=1e-5)


@pytest.mark.parametrize(
    ("is_binary", "test", "code"),
    [(False, "conditional", "NO_RESIDUAL"), (True, "conditional", "."), (True, "plink", "NO_CONVERGENCE")],
)
def test_perfect_fit_reports_errcode(run_limepi, input_files, is_binary, test, code):
    calls = draw_genotypes(np.random.default_rng(3), 3, 300, frequency_range=(0.3, 0.4))
    trait = 1 + (calls[0] * calls[1] > 0) if is_binary else 0.5 + calls[0] * calls[1]
    prefix = input_files.write_fileset("d", calls, trait=trait, chrom=[1, 2, 3])
    flags = "--pair-list", input_files.write_file("list", "rs0 rs1\n"), "--test", test
    result = run_limepi("pairs", "--bfile", prefix, *flags, status=int(code != "."))
    assert result.first_row["ERRCODE"] == "." if code == "." else code in result.stderr


def test_effective_correction_rescales_only_p_adj(run_limepi, fileset, input_files):
    calls, chrom = np.repeat(fileset.calls, 2, axis=0), np.repeat(fileset.chrom, 2).tolist()
    flags = [
        "pairs",
        "--bfile",
        input_files.write_fileset("twice", calls, trait=fileset.trait, chrom=chrom),
        "--all",
    ]
    bonferroni, effective = (
        run_limepi(*flags, "--max-p", 1e-3, "--correction", name).table
        for name in ("bonferroni", "effective")
    )
    assert effective["ID1", "ID2", "P"].equals(bonferroni["ID1", "ID2", "P"])
    assert bonferroni["P_ADJ"][0] / effective["P_ADJ"][0] == pytest.approx(4, rel=0.01)


@pytest.mark.parametrize(("window_kb", "expected"), [(0, []), (1, ["rs3"]), (598, ["rs3", "rs4"])])
def test_cis_window_selects_anchors_around_gene(run_pairs, fileset, input_files, window_kb, expected):
    header = ["#chr", "start", "end", "gene_id", *(f"s{index}" for index in range(600))]
    row = ["chr1", "2400999", "2402000", "GENE", *map(str, fileset.trait)]  # From 1 kb after rs3.
    path = input_files.write_file("genes.bed", "\t".join(header) + "\n" + "\t".join(row) + "\n")
    result = run_pairs("--pheno", path, "--cis-window", window_kb, *ALL_ROWS_FLAGS)
    assert sorted(result.id_pairs) == sorted(list_anchor_pairs(expected))
    assert ("no SNP lies within" in result.stderr) == (not expected)


def test_conditioned_variants_are_anchors_of_two_stage_search(run_pairs):
    result = run_pairs("--condition", "rs3,rs25", "--top", 1)
    assert (result.id_pairs[0], result.first_row["CALL"]) == (("rs3", "rs25"), "interaction")
