"""The cohort options, through the command line."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gxg_cli.pipeline.outputs import make_file_name_parts
from tests.helpers.cli import invoke_cli
from tests.helpers.input_files import InputFixture


@pytest.fixture
def input_files(tmp_path):
    return InputFixture(tmp_path)


def run_screen(input_files, *options, status=0):
    return invoke_cli(
        "limepi", "screen", "--bfile", "d", "--threads", 1, *options, cwd=input_files.directory, status=status
    )


def test_multi_trait_tables_equal_single_trait_tables(input_files):
    path = input_files.write_table(
        **{"BMI": input_files.trait, "../up/HDL": ["NA", *input_files.trait[:0:-1]]}
    )
    (input_files.directory / "out").mkdir()
    run_screen(input_files, "--pheno", path, "--out", "out/r")
    assert sorted(file.name for file in (input_files.directory / "out").iterdir()) == [
        *(f"r.{part}.screen.{suffix}" for part in (".._up_HDL", "BMI") for suffix in ("json", "log", "tsv")),
        "r.screen.study.log",
    ]
    alone = run_screen(input_files, "--pheno", path, "--pheno-name", "../up/HDL").stdout
    assert (input_files.directory / "out/r..._up_HDL.screen.tsv").read_text() == alone
    log = (input_files.directory / "out/r..._up_HDL.screen.log").read_text()
    assert log.count("Fileset: ") == log.count("Samples analysed: ") == log.count("analysed: 40 of 41") == 1
    assert "--out" in run_screen(input_files, "--pheno", path, status=2).stderr


def test_invalid_trait_is_skipped_unless_it_is_the_only_one(input_files):
    path = input_files.write_table(GOOD=input_files.trait, BAD=np.ones(41))
    arguments = "--pheno", path, "--out", "r"
    assert "BAD" in run_screen(input_files, *arguments, "--pheno-name", "BAD", status=1).stderr
    assert not list(input_files.directory.glob("r.*.tsv"))
    assert "Trait skipped: BAD" in run_screen(input_files, *arguments).stderr
    assert [file.name for file in input_files.directory.glob("r.*.tsv")] == ["r.GOOD.screen.tsv"]


@given(st.lists(st.text("aA_2/\\.é\0 *", min_size=1) | st.just("é" * 300), unique=True))
def test_file_name_parts_are_distinct_and_safe(names):
    parts = make_file_name_parts(names)
    assert len({part.casefold() for part in parts}) == len(names)
    assert all(set(part).isdisjoint("/\\\0 *") and len(part.encode()) < 120 for part in parts)


def test_inbred_and_monomorphic_variants_give_valid_p_values(input_files, read_table):
    calls = np.vstack([2 * input_files.rng.integers(0, 2, (60, 41)), [[0] * 41, [1] * 41, [-9] * 41]])
    input_files.write_fileset(calls=calls)
    table = read_table(run_screen(input_files, "--maf", 0).stdout)
    assert len(table) == 60
    assert (table["P"] > 1e-4).all() and not table["P"].has_nulls()


def test_piped_screen_matches_variants_without_ids(input_files):
    input_files.write_fileset(variant_ids=["."] * 12, chrom=list(range(1, 13)))
    options = ["--bfile", "d", "--threads", 1, "--top", 2, "--max-p", 1, "--min-joint", 0]
    direct = invoke_cli("limepi", "pairs", *options, cwd=input_files.directory).stdout
    table = run_screen(input_files).stdout
    assert (
        invoke_cli(
            "limepi", "pairs", *options, "--screen", "-", stdin=table, cwd=input_files.directory
        ).stdout
        == direct
    )
    assert direct.count("\n") == 1 + 11 + 10


def test_repeated_filter_lists_are_united(input_files, read_table):
    lists = {
        "--keep": ["\n".join(f"s{index}" for index in range(start, start + 20)) for start in (0, 15)],
        "--remove": ["s0", "s1"],
        "--extract": ["rs0 rs1 rs2", "rs2 rs3 rs4"],
        "--exclude": ["rs0", "rs4"],
    }
    options = []
    for flag, contents in lists.items():
        for index, content in enumerate(contents):
            options += [flag, input_files.write_file(f"{flag[2:]}{index}", content)]
    result = run_screen(input_files, *options)
    assert read_table(result.stdout)["ID"].to_list() == ["rs1", "rs2", "rs3"]
    assert "Samples analysed: 33 of 41" in result.stderr
