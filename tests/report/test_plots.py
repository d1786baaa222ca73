from decimal import Decimal
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from gxg_cli.report.cells import CellStatistics
from gxg_cli.report.genome import compute_genome_layout
from gxg_cli.report.notation import SUPERSCRIPTS, format_p_value, format_significant_digits
from gxg_cli.report.provenance import TableFile
from gxg_cli.report.results import ScreenResults
from gxg_cli.report.screen_plots import THINNING_GRID_SHAPE, plot_manhattan, plot_qq


def build_cell_statistics(samples):
    rows = [
        {
            "A1_CT1": index // 3,
            "A1_CT2": index % 3,
            "OBS_CT": len(values),
            "MEAN": float(f"{np.mean(values):.6g}") if len(values) else None,
            "SE": float(f"{stats.sem(values):.6g}") if len(values) > 1 else None,
        }
        for index, values in enumerate(samples)
    ]
    return CellStatistics.from_rows(pl.DataFrame(rows).reverse())


CELL_SAMPLE_COUNTS = (0, 1, 2, 3, 10, 50, 200, 1000, 100_000)


def test_quantitative_cell_intervals_match_t_intervals():
    samples = [np.random.default_rng(size).random(size) for size in CELL_SAMPLE_COUNTS]
    cells = build_cell_statistics(samples)
    assert not cells.is_binary
    assert np.isnan(cells.lower_bounds.ravel()[:2]).all()
    expected = [stats.ttest_1samp(values, 0).confidence_interval() for values in samples[2:]]
    assert np.allclose(
        np.column_stack([cells.lower_bounds.ravel(), cells.upper_bounds.ravel()])[2:], expected, atol=1e-5
    )


@pytest.mark.parametrize("risk", [0.01, 0.5, 0.99])
def test_binary_cell_intervals_match_wilson_intervals(risk):
    samples = [(np.random.default_rng(size).random(size) < risk).astype(int) for size in CELL_SAMPLE_COUNTS]
    cells = build_cell_statistics(samples)
    assert cells.is_binary
    expected = [
        stats.binomtest(sum(outcomes), len(outcomes)).proportion_ci(method="wilson")
        for outcomes in samples[1:]
    ]
    assert np.allclose(
        np.column_stack([cells.lower_bounds.ravel(), cells.upper_bounds.ravel()])[1:], expected, atol=1e-5
    )


def test_small_scale_trait_is_not_classified_as_binary():
    assert not build_cell_statistics(
        [1e-8 * np.random.default_rng(size).random(size) for size in CELL_SAMPLE_COUNTS]
    ).is_binary


@given(st.floats(0, 5000))
def test_format_p_value_keeps_two_digits_without_underflow(neg_log10_p):
    ascii_text = (
        format_p_value(neg_log10_p)
        .replace("\u00a0×\u00a010", "e")
        .translate({b: a for a, b in SUPERSCRIPTS.items()})
    )
    assert Decimal(ascii_text) == Decimal(f"{10 ** Decimal(-neg_log10_p):.1e}")


def test_formatted_numbers_match_expected_text():
    assert format_p_value(5.0001) == "1.0\u00a0×\u00a010⁻⁵"
    values = (-0.3, 99.4, 123.0, 12345.6, 2e-7, None)
    assert [format_significant_digits(value, 3) for value in values] == [
        "−0.300",
        "99.4",
        "123",
        "12,346",
        "2.00e−07",
        "–",
    ]


@given(
    st.lists(
        st.tuples(
            st.sampled_from(["0", "1", "2", "10", "X", "2L", "ctg7"]), st.integers(-9, 10**9) | st.none()
        ),
        min_size=1,
    ),
    st.booleans(),
)
def test_genome_layout_orders_variants_within_bands(variants, is_complete):
    table = pl.DataFrame(variants, {"CHROM": pl.String, "POS": pl.Int64}, orient="row").with_columns(
        ID=pl.lit(".")
    )
    layout = compute_genome_layout(table, is_complete)
    assert (np.diff(np.r_[0, np.column_stack([layout.starts, layout.ends]).ravel(), 1]) > 0).all()
    assert (
        (layout.starts[layout.band_indices] < layout.coordinates)
        & (layout.coordinates < layout.ends[layout.band_indices])
    ).all()
    expected = [name if name != "0" and (position or 0) > 0 else "unplaced" for name, position in variants]
    assert [layout.names[band] for band in layout.band_indices] == expected
    assert layout.names == [
        name for name in ("1", "2", "2L", "10", "X", "ctg7", "unplaced") if name in expected
    ]
    for name in set(expected) - {"unplaced"}:
        rows = np.flatnonzero(np.array(expected) == name)
        assert (stats.rankdata(layout.coordinates[rows]) == stats.rankdata(table["POS"][rows])).all()


def test_plot_thinning_preserves_top_variants():
    rng, variant_count = np.random.default_rng(0), 500_000
    neg_log10_p = -np.log10(rng.random(variant_count))
    variants = pl.DataFrame(
        {
            "CHROM": (np.arange(variant_count) // 25_000 + 1),
            "POS": np.arange(variant_count) + 1,
            "P": neg_log10_p,
        }
    )
    screen = ScreenResults(
        [TableFile(Path("screen.tsv"))],
        variants.with_columns(pl.col("CHROM").cast(pl.String), ID=pl.lit(".")),
    )
    points = plot_manhattan(screen, None).axes[0].lines[:2]
    heights = np.sort(np.concatenate([line.get_ydata() for line in points]))
    assert len(heights) < THINNING_GRID_SHAPE[0] * THINNING_GRID_SHAPE[1] / 3
    assert all(line.get_rasterized() for line in points)
    assert np.array_equal(heights[-30:], np.sort(neg_log10_p)[-30:])
    expected, observed = plot_qq(variants["P"], None).axes[0].lines[1].get_data()
    assert np.array_equal(observed[:20], np.sort(neg_log10_p)[:-21:-1])
    assert np.abs(observed - expected)[expected < 3].max() < 0.06
