"""The lists and trait flags of `gxg limepi pairs`, through the command line."""

import csv
import io

import numpy as np
import pytest

from tests.helpers.genotypes import draw_genotypes


@pytest.mark.parametrize(
    ("flag", "contents", "other_flags"),
    [
        ("--anchors", ["rs3\n", "rs7\n"], ["--max-p", 1]),
        ("--partners", ["rs25\n", "rs33\n"], ["--max-p", 1, "--top", 2]),
        ("--pair-list", ["rs3 rs25\n", "rs7 rs33\nrs7 absent\n"], []),
        ("--a1-allele", ["rs3 G\n", "rs25 A\n"], ["--all"]),
    ],
)
def test_repeated_list_equals_concatenated_list(run_pairs, input_files, flag, contents, other_flags):
    first, second = (
        input_files.write_file(f"list{index}", content) for index, content in enumerate(contents)
    )
    expected = run_pairs(flag, input_files.write_file("both", "".join(contents)), *other_flags).stdout
    assert run_pairs(flag, first, flag, second, *other_flags).stdout == expected
    assert run_pairs(flag, second, *other_flags).stdout != expected


@pytest.mark.parametrize("writer", ["spreadsheet", "semicolons", "r", "pandas"])
def test_pairs_table_saved_as_csv_is_read(run_pairs, input_files, writer):
    genes = input_files.write_file("genes", "1 1 9000000 A\n1 1 9000000 B\n")  # GENE1 is "A,B".
    table = input_files.write_file(
        "table.tsv", run_pairs("--all", "--max-p", 0.01, "--gene-map", genes).stdout
    )
    rows = [line.split("\t") for line in table.read_text().splitlines()]
    if writer == "semicolons":
        rows = [[cell.replace("0.", "0,") for cell in row] for row in rows]
    if writer == "r":
        rows[0][0] = "X.CHROM1"
    if writer in ("r", "pandas"):
        rows = [[str(index or ""), *row] for index, row in enumerate(rows)]
    if writer == "pandas":
        rows = [["" if cell == "NA" else cell for cell in row] for row in rows]
    text = io.StringIO()
    quoting = csv.QUOTE_ALL if writer == "r" else csv.QUOTE_MINIMAL
    csv.writer(text, delimiter=";" if writer == "semicolons" else ",", quoting=quoting).writerows(rows)
    saved = input_files.write_file("table.csv", text.getvalue())
    expected = run_pairs("--pair-list", table, "--a1-allele", table).stdout
    assert run_pairs("--pair-list", saved, "--a1-allele", saved).stdout == expected


@pytest.mark.parametrize(
    ("content", "flags", "expected"),
    [
        ("rs1 absent\nrs1 rs2\n", "--pair-list LIST", "1 ABSENT .*1 WITHIN_GAP"),
        ("rs3 rs25\nrs25 rs3\nrs3 rs3\n", "--pair-list LIST --min-joint 601", "SAME_SNP .*FEW_JOINT"),
        ("rs3\n", "--anchors LIST --partners LIST", "only one SNP"),
        ("", "--all --min-joint 601", "744 FEW_JOINT"),
    ],
)
def test_search_without_testable_pair_fails(run_pairs, input_files, content, flags, expected):
    path = input_files.write_file("list", content)
    arguments = [path if word == "LIST" else word for word in flags.split()]
    result = run_pairs(*arguments, "--out", input_files.directory / "run", status=1)
    assert all(part in result.stderr for part in ["No pair can be tested", *expected.split(".*")])
    assert not list(input_files.directory.glob("run*.tsv"))


@pytest.mark.parametrize(
    ("alleles", "listed_frequency", "expected"),
    [("AT", 0.31, "STRAND"), ("CG", 0.31, "STRAND"), ("AT", 0.45, "."), ("AT", 0.7, "."), ("AG", 0.31, ".")],
)
def test_palindromic_snp_with_opposite_frequency_gets_errcode(
    run_limepi, input_files, alleles, listed_frequency, expected
):
    rng = np.random.default_rng(1)
    calls = draw_genotypes(rng, 3, 400, frequency_range=(0.29, 0.31))
    trait = (calls[0] * calls[1] + rng.normal(size=400)).round(4)
    calls[0] = 2 - calls[0]  # The first allele has a frequency of 0.7.
    prefix = input_files.write_fileset("d", calls, trait=trait, chrom=[1, 2, 3])
    input_files.write_file(
        "d.bim", (input_files.directory / "d.bim").read_text().replace("A\tG", "\t".join(alleles), 1)
    )
    table = input_files.write_file(
        "table",
        f"#ID1 A1_1 A1_FREQ1 ID2 A1_2 A1_FREQ2\nrs0 {alleles[0]} {listed_frequency} rs1 A 0.3\n"
        "rs1 A 0.3 rs2 A 0.3\n",
    )
    flags = ["pairs", "--bfile", prefix, "--pair-list", table, "--a1-allele"]
    result, baseline = (
        run_limepi(*flags, table),
        run_limepi(*flags, input_files.write_file("baseline", f"rs0 {alleles[0]}\n")),
    )
    assert result.table["ERRCODE"].to_list() == [expected, "."]
    assert baseline.table["ERRCODE"].to_list() == [".", "."]
    assert result.first_row["BETA_INT"] == (baseline.first_row["BETA_INT"] if expected == "." else None)
    assert result.table["P", "CALL"].equals(baseline.table["P", "CALL"])


def test_only_explicit_transform_accepts_outlying_trait_value(run_limepi, input_files):
    flags = [
        "pairs",
        "--bfile",
        input_files.write_fileset(trait=[999, *input_files.trait[1:]]),
        "--all",
        "--gap",
        0,
    ]
    assert "is 999 in 1 sample (s0)" in run_limepi(*flags, status=1).stderr
    assert "Samples analysed: 41 of 41" in run_limepi(*flags, "--transform", "none").stderr


def test_case_value_is_repeated_for_several_traits(run_limepi, input_files):
    is_case = np.arange(41) % 3 == 0
    path = input_files.write_table(
        A=np.where(is_case, "AD", "CN"), B=np.where(is_case, "PD", "CN"), C=1 + is_case
    )
    flags = [
        "screen",
        "--bfile",
        input_files.write_fileset(),
        "--pheno",
        path,
        "--out",
        input_files.directory / "run",
    ]
    run_limepi(*flags, "--case-value", "AD", "--case-value", "PD")
    assert len({(input_files.directory / f"run.{name}.screen.tsv").read_text() for name in "ABC"}) == 1
