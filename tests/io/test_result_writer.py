"""Result tables, against Python's own formatting."""

import gzip
from decimal import Decimal

import numpy as np
import polars as pl
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from gxg_cli.data.schemas.base import TEXT, TableSchema
from gxg_cli.io.result_writer import format_rows, open_table_file, round_to_table_precision, write_table

NUMBERS = st.builds(
    lambda digits, power: digits * 10.0**power,
    st.floats(-10, 10, allow_subnormal=False).filter(lambda digits: not 0 < abs(digits) < 1e-3),
    st.one_of(st.integers(-8, 8), st.integers(-290, 290)),
)


def format_values(values, p_value=False):
    table = pl.DataFrame({"X": values}, schema={"X": pl.Float64})
    return format_rows(table, ["X"] if p_value else []).decode().splitlines()


def has_six_correct_digits(text, value):
    rounded = Decimal(text)
    half_unit = Decimal("0.5000001").scaleb(Decimal(value).adjusted() - 5)
    return len(rounded.normalize().as_tuple().digits) <= 6 and abs(rounded - Decimal(value)) <= half_unit


@given(st.lists(NUMBERS, min_size=1, max_size=30))
@example([3e-9, 0.99999996, 999999.7, 123456789.0, 9.9999996e-31, 1e30, 1.0000001e30, 1e-7, 1e16])
def test_numbers_have_six_digits_independent_of_other_rows(values):
    for value, text, rounded in zip(
        values, format_values(values), round_to_table_precision(np.array(values)), strict=True
    ):
        assert has_six_correct_digits(text, value)
        assert float(text) == pytest.approx(rounded, rel=1e-12, abs=0)
        assert format_values([value]) == [text]


def test_rounded_values_are_exactly_those_read_back():
    values = np.random.default_rng(1).lognormal(0, 3, 20_000)
    assert round_to_table_precision(values).tolist() == [float(text) for text in format_values(values)]


@given(st.lists(st.one_of(st.floats(0, 40), st.floats(0, 1e5)), min_size=1, max_size=30))
@example([0, 30, 30.00000001, 308, 324, 1000 - 1e-9])
def test_p_values_never_print_as_zero(neg_log10_p):
    for value, text in zip(neg_log10_p, format_values(neg_log10_p, p_value=True), strict=True):
        assert has_six_correct_digits(text, Decimal(10) ** -Decimal(value))


def test_missing_values_print_as_na():
    assert format_values([np.nan, None, -0.0, 1e-50]) == ["NA", "NA", "0.0", "1e-50"]
    assert format_values([np.nan, None, 400], p_value=True) == ["NA", "NA", "1e-400"]
    other = pl.DataFrame({"ID": ['a"b', None], "POS": [3_000_000_001, None]})
    assert format_rows(other) == b'a"b\t3000000001\nNA\tNA\n'


def test_compressed_table_is_reproducible(tmp_path):
    rows = pl.DataFrame({"ID": ["a", "b"], "P": [2.0, 1.0]})
    for name in ("plain.tsv", "one.tsv.gz", "two.tsv.gz"):
        write_table(tmp_path / name, rows, ["P"])
    assert (tmp_path / "plain.tsv").read_bytes() == b"#ID\tP\na\t0.01\nb\t0.1\n"
    assert gzip.decompress((tmp_path / "one.tsv.gz").read_bytes()) == (tmp_path / "plain.tsv").read_bytes()
    assert (tmp_path / "one.tsv.gz").read_bytes() == (tmp_path / "two.tsv.gz").read_bytes()


def test_interrupted_write_keeps_previous_table(tmp_path):
    path = tmp_path / "table.tsv"
    path.write_text("earlier")
    with pytest.raises(KeyboardInterrupt), open_table_file(path, TableSchema("table", {"ID": TEXT})):
        raise KeyboardInterrupt
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("table.tsv", "earlier")]
