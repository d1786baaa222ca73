"""P values of a random sample of a search's pairs, for a QQ plot."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from gxg_cli.pairs.exact_test import PairTest
from gxg_cli.pairs.pair_set import PairSet
from gxg_cli.runtime.threads import map_on_threads
from gxg_cli.stats.fit_result import TESTED

MIN_PAIR_COUNT, MAX_PAIR_COUNT = 100, 1000
PAIR_SAMPLES_PER_TASK = 1 << 20
# Limits in design matrix elements: a fixed 0.3 s, plus about 1% of the scan's time.
BASE_WORK, WORK_PER_PAIR_SAMPLE = 1e8, 1e-5
LOGISTIC_WORK_FACTOR = 10


def compute_sampled_neg_log10_p(test: PairTest, pairs: PairSet, thread_count: int = 1) -> NDArray[np.float64]:
    """Return -log10 P of the testable pairs in a seeded uniform sample; none if it would take too long."""
    sample_count, covariate_count = test.background.null.basis.shape
    work_per_pair = sample_count * (covariate_count + len(test.model.columns))
    if test.background.null.binary and (covariate_count > 1 or test.uses_dosages):
        work_per_pair *= LOGISTIC_WORK_FACTOR
    max_work = BASE_WORK + WORK_PER_PAIR_SAMPLE * pairs.test_count * sample_count
    pair_count = min(MAX_PAIR_COUNT, int(max_work / work_per_pair))
    if pair_count < MIN_PAIR_COUNT or not pairs.test_count:
        return np.empty(0)
    grid_size = len(pairs.anchors) * len(pairs.partners)
    cells = np.random.default_rng(0).choice(grid_size, min(grid_size, 4 * pair_count), replace=False)
    anchors, partners = (
        pairs.anchors[cells // len(pairs.partners)],
        pairs.partners[cells % len(pairs.partners)],
    )
    sampled = np.column_stack([anchors, partners])[pairs.contains_pairs(anchors, partners)][:pair_count]
    full_test, batch_size = replace(test, max_p=1.0), max(1, PAIR_SAMPLES_PER_TASK // sample_count)

    def test_batch(start: int) -> NDArray[np.float64]:
        rows = full_test(*sampled[start : start + batch_size].T)
        return rows["NEG_LOG10_P"].to_numpy()[rows["outcome"].to_numpy() == TESTED]

    starts = range(0, len(sampled), batch_size)
    return np.concatenate([np.empty(0), *map_on_threads(test_batch, starts, thread_count)])
