"""Result tables read back, and lists resolved against a cohort."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gxg_cli.errors import GxgError
from gxg_cli.io.result_reader import read_results
from gxg_cli.io.result_writer import write_table
from gxg_cli.io.variant_lists import read_effect_alleles, read_pair_list, read_screen, read_variant_list
from gxg_cli.loading.variant_lookup import (
    orient_alleles,
    resolve_pair_list,
    resolve_screen_table,
    resolve_variant_list,
)
from gxg_cli.runtime.summary import collect_summary

TABLE = "#CHROM\tPOS\tID\tOBS_CT\tP\n1\t5\tNA\t40\t1e-400\nX\t6\t007\tNA\tNA\n2\t7\trs1\t41\t0.01\n"


def write_screen_table(input_files, cohort, rows=slice(None)):
    table = cohort.variants.labels.with_columns(NEG_LOG10_P=np.arange(len(cohort.variants), dtype=float))
    write_table(input_files.directory / "screen.tsv", table[rows])
    return input_files.directory / "screen.tsv"


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text,
        lambda text: text.replace("\t", " ").replace("\n", "\r\n"),
        lambda text: text.removeprefix("#"),
        lambda text: text.replace("#CHROM", '"#CHROM"').replace("rs1", ' "rs1" '),
        lambda text: "".join(text.partition("\n")[2:] + text.partition("\n")[:2]),
        lambda text: text.partition("\n")[0] + "\n" + text,
        lambda text: text.partition("\n")[2],
    ],
)
def test_read_results_accepts_shell_tool_output(input_files, change):
    table = read_results(
        input_files.write_file("t", change(TABLE)), ["P"], ["CHROM", "POS", "ID", "OBS_CT", "P"]
    )
    assert table.parse_columns().rows() == [
        ("1", 5, "NA", 40, 400.0),
        ("X", 6, "007", None, None),
        ("2", 7, "rs1", 41, 2.0),
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", "is empty"),
        (TABLE.partition("\n")[2], "no header"),
        (TABLE[:-9], "line 4: found 3 columns"),
        (TABLE.replace("0.01", "small"), "line 4: P is 'small'"),
        (TABLE.replace("0.01", "3"), "not a P value"),
        (TABLE.replace("\tP\n", "\tQ\n"), "lacks the column P"),
        (TABLE + "#TERM\tP\n", "line 5: a second header"),
    ],
)
def test_malformed_result_table_raises(input_files, text, expected):
    with pytest.raises(GxgError, match=expected):
        read_results(input_files.write_file("t", text), ["P"]).parse_columns()


@given(st.lists(st.floats(0, 5000), max_size=8), st.sampled_from(["t.tsv", "t.tsv.gz"]))
def test_p_values_round_trip(shared_input_files, neg_log10_p, name):
    path = shared_input_files.directory / name
    write_table(
        path,
        pl.DataFrame(
            {"ID": ["a"] * len(neg_log10_p), "P": np.array(neg_log10_p)}, {"ID": pl.String, "P": pl.Float64}
        ),
        ["P"],
    )
    assert np.allclose(read_results(path).parse_neg_log10("P"), neg_log10_p, rtol=0, atol=3e-6)


@pytest.mark.parametrize(
    "text", ["rs7\nrs2\nrs7", "rs2 rs7\r\n", 'SNP\n"rs2",\n\n"rs7",\n', "# best\nrs2\nrs7\n"]
)
def test_id_list_formats(input_files, text):
    cohort = input_files.load_cohort()
    with collect_summary() as summary:
        indices = resolve_variant_list(cohort, read_variant_list(input_files.write_file("list", text)))
    assert indices.tolist() == [2, 7]
    assert not summary.warnings


def test_id_list_reports_unmatched_entries(input_files):
    cohort = input_files.load_cohort(exclude=input_files.write_file("exclude", "rs0"))
    with collect_summary() as summary:
        indices = resolve_variant_list(
            cohort, read_variant_list(input_files.write_file("list", "rs0 rs3 x y"))
        )
    assert indices.tolist() == [2]
    assert "2 are not in the fileset and 1 fail the filters" in summary.warnings[0].message
    with pytest.raises(GxgError, match="none of its SNPs"):
        resolve_variant_list(cohort, read_variant_list(input_files.write_file("list", "rs0 x")))


@pytest.mark.parametrize("variant_ids", [None, ["."] * 12, ["duplicate", "other"] * 6])
def test_screen_table_matches_duplicate_and_missing_ids(input_files, variant_ids):
    input_files.write_fileset(variant_ids=variant_ids, pos=[100] * 2 + list(range(200, 210)))
    bim = (input_files.directory / "d.bim").read_text()
    input_files.write_file("d.bim", bim.replace("A\tG", "A\tT", 1))
    cohort = input_files.load_cohort()
    path = write_screen_table(input_files, cohort, [9, 1, 4])
    indices, neg_log10_p = resolve_screen_table(cohort, read_screen(path))
    assert indices.tolist() == neg_log10_p.tolist() == [1, 4, 9]
    assert resolve_variant_list(cohort, read_variant_list(path)).tolist() == [1, 4, 9]
    assert input_files.load_cohort(extract=path).variants.labels.equals(cohort.variants.labels[[1, 4, 9]])


def test_identical_variants_match_rows_in_order(input_files):
    input_files.write_fileset(variant_ids=["."] * 12, pos=[5, 5, *range(10, 20)])
    cohort = input_files.load_cohort()
    assert resolve_screen_table(cohort, read_screen(write_screen_table(input_files, cohort)))[
        1
    ].tolist() == list(range(12))
    indices, neg_log10_p = resolve_screen_table(
        cohort, read_screen(write_screen_table(input_files, cohort, [1]))
    )
    assert (indices.tolist(), neg_log10_p.tolist()) == ([0, 1], [1, 1])


@pytest.mark.parametrize("separator", [" ", "\t", ",", ", "])
def test_unmatched_pairs_get_error_codes(input_files, separator):
    input_files.write_fileset(
        variant_ids=["duplicate", "duplicate", *(f"rs{index}" for index in range(2, 12))]
    )
    cohort = input_files.load_cohort(exclude=input_files.write_file("exclude", "rs2"))
    text = "ID1 ID2\nrs3 rs4\nrs2 absent\nduplicate rs3\nrs3 rs4\n".replace(" ", separator)
    first, second = resolve_pair_list(cohort, read_pair_list(input_files.write_file("pairs", text)))
    assert (first.variant_indices.tolist(), second.variant_indices.tolist()) == (
        [2, -1, -1, 2],
        [3, -1, 2, 3],
    )
    assert first.error_codes.tolist() == ["", "FILTERED", "AMBIGUOUS", ""]
    assert second.error_codes.tolist() == ["", "ABSENT", "", ""]
    assert first.labels.row(0) == cohort.variants.labels.row(2)
    assert first.labels.row(1) == ("1", 300, "rs2", "A", "G", None)
    assert second.labels.row(1) == (None, None, "absent", None, None, None)


def test_pairs_table_provides_pairs_and_alleles(input_files):
    input_files.write_fileset(
        variant_ids=["duplicate", "duplicate", ".", *(f"rs{index}" for index in range(3, 12))]
    )
    cohort = input_files.load_cohort()
    path = input_files.write_file(
        "pairs.tsv",
        "#CHROM1 POS1 ID1 A1_1 A2_1 CHROM2 POS2 ID2 A1_2 A2_2 P\n"
        "chr1 200 duplicate G A 1 300 rs99 A G 1e-9\n"
        "1 77777 rs5 A G NA NA absent NA NA NA\n",
    )
    first, second = resolve_pair_list(cohort, read_pair_list(path))
    assert (first.variant_indices.tolist(), second.variant_indices.tolist()) == ([1, 5], [2, -1])
    a1 = cohort.variants.labels["A1"]
    expected = {1: a1[1] != "G", 2: a1[2] != "A", 5: a1[5] != "A"}
    assert orient_alleles(cohort, read_effect_alleles(path)).is_a2_counted.tolist() == [
        expected.get(i, False) for i in range(12)
    ]


def test_plink_epistasis_table_is_read_as_pair_list(input_files):
    path = input_files.write_file("plink.epi.qt", "CHR1  SNP1 CHR2  SNP2  P \n   1   rs4    1   rs9  1e-5 \n")
    first, second = resolve_pair_list(input_files.load_cohort(), read_pair_list(path))
    assert (first.variant_indices.tolist(), second.variant_indices.tolist()) == ([4], [9])


def test_effect_alleles(input_files):
    cohort = input_files.load_cohort()
    text = "ID ALLELE\n" + "".join(f"rs{index} g\n" for index in range(13))
    flipped = orient_alleles(
        cohort, read_effect_alleles(input_files.write_file("alleles", text))
    ).is_a2_counted
    assert flipped.tolist() == (cohort.variants.labels["A2"] == "G").to_list()
    assert 0 < flipped.sum() < 12
    for text, expected in [
        ("rs0 A\nrs1 T\n", "line 2: rs1 has the alleles . and . in the fileset, not T"),
        ("rs0 A\nrs0 G\n", "line 1: rs0 has the allele A here and G on line 2"),
        ("rs0 A\nrs1\n", "line 2: expected a SNP ID and an allele"),
    ]:
        with pytest.raises(GxgError, match=expected):
            orient_alleles(cohort, read_effect_alleles(input_files.write_file("alleles", text)))
