"""`PairSet` and `select_anchors`, against explicit enumeration."""

import itertools
from collections import Counter

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from gxg_cli.config.pairs import PairScanConfig
from gxg_cli.data.cohort import UNPLACED, VariantTable
from gxg_cli.pairs.pair_set import PairSet, select_anchors


def build_variants(loci):
    chromosomes, positions = np.array(loci, dtype=np.int64).T
    return VariantTable(None, chromosomes.astype(np.int32), positions, None)


@st.composite
def draw_search(draw):
    """Draw unsorted loci with shared positions and unplaced variants, a gap, and overlapping lists."""
    locus = st.tuples(st.sampled_from([UNPLACED, 0, 1]), st.sampled_from([1, 1000, 1001, 2001, 10**9, 2**31]))
    loci = draw(st.lists(locus, min_size=1, max_size=14))
    indices = st.none() | st.lists(st.integers(0, len(loci) - 1), min_size=1).map(np.array)
    return loci, draw(st.sampled_from([0, 0.001, 1, 1.001, 1000, 1e8])), draw(indices), draw(indices)


def iter_tile_pairs(pairs, tiles):
    for tile in tiles:
        anchors, partners = pairs.anchors[tile.anchors], pairs.partners[tile.partners]
        rows, columns = np.nonzero(pairs.contains_pairs(anchors[:, None], partners))
        yield np.column_stack([anchors[rows], partners[columns]])


@settings(max_examples=200)
@given(draw_search(), st.sampled_from([1, 600, np.inf]))
def test_tiles_and_counts_match_enumeration(search, max_pair_count):
    loci, gap_kb, anchors, partners = search
    index_lists = [range(len(loci)) if indices is None else indices for indices in (anchors, partners)]
    all_pairs = {frozenset(pair) for pair in itertools.product(*index_lists) if pair[0] != pair[1]}
    within_gap = {
        frozenset((first, second))
        for first, second in all_pairs
        if loci[first][0] == loci[second][0] != UNPLACED
        and abs(loci[first][1] - loci[second][1]) < round(1000 * gap_kb)
    }
    pairs = PairSet.from_variants(build_variants(loci), gap_kb, anchors, partners)
    tiles = pairs.build_tiles(100, max_pair_count)
    actual = Counter(frozenset(pair) for tile_pairs in iter_tile_pairs(pairs, tiles) for pair in tile_pairs)
    assert actual == Counter(all_pairs - within_gap)
    assert (pairs.test_count, pairs.within_gap_count) == (len(all_pairs - within_gap), len(within_gap))
    assert sum(tile.pair_count for tile in tiles) == len(all_pairs)


@settings(max_examples=4)
@given(st.integers(0, 1000), st.integers(1100, 1700), st.floats(0.02, 1), st.sampled_from([50, 10**6]))
def test_tile_grid_contains_each_pair_once(seed, variant_count, anchor_fraction, sample_count):
    rng = np.random.default_rng(seed)
    loci = np.column_stack([rng.integers(-1, 3, variant_count), rng.integers(1, 10**8, variant_count)])
    anchors = np.flatnonzero(rng.random(variant_count) < anchor_fraction)
    pairs = PairSet.from_variants(build_variants(loci), 1000, anchors)
    tiles = pairs.build_tiles(sample_count, max_pair_count=len(anchors) * 512 / 3)
    assert len({tile.anchors for tile in tiles}) > 1 and len({tile.partners for tile in tiles}) > 1
    tested = np.concatenate(list(iter_tile_pairs(pairs, tiles)))
    occurrences = np.bincount(tested.min(axis=1) * variant_count + tested.max(axis=1))
    assert (occurrences.max(), occurrences.sum()) == (1, pairs.test_count)


def test_counts_do_not_overflow_with_millions_of_variants():
    variant_count = 3_000_000
    loci = np.column_stack([np.zeros(variant_count), 1000 * np.arange(1, variant_count + 1)])
    pairs = PairSet.from_variants(build_variants(loci), 2.5)
    assert pairs.within_gap_count == (variant_count - 1) + (variant_count - 2)
    assert pairs.test_count == variant_count * (variant_count - 1) // 2 - pairs.within_gap_count


@given(st.lists(st.sampled_from([np.nan, 0.0, 1.0, 4.0, 5.0, 400.0])), st.integers(0, 6), st.integers(1, 6))
def test_select_anchors_breaks_ties_in_file_order(neg_log10_p, top, max_anchors):
    valid_indices = (index for index, value in enumerate(neg_log10_p) if value >= 0)
    ranked = sorted(valid_indices, key=lambda index: -neg_log10_p[index])
    expected_count = sum(value >= 4 for value in neg_log10_p)
    config = PairScanConfig(top=top, max_anchors=max_anchors)
    anchors, passing_count = select_anchors(np.array(neg_log10_p), config)
    assert anchors.tolist() == sorted(ranked[: max(top, expected_count)][:max_anchors])
    assert passing_count == expected_count
