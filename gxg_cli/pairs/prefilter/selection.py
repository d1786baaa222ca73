"""The choice of a prefilter for a pair scan."""

from gxg_cli.pairs.exact_test import PairTest
from gxg_cli.pairs.pair_set import PairSet
from gxg_cli.pairs.prefilter.base import PairPrefilter, PassThroughPrefilter
from gxg_cli.pairs.prefilter.bit_plane.prefilter import BitPlanePrefilter
from gxg_cli.pairs.prefilter.lookup.prefilter import LookupPrefilter
from gxg_cli.pairs.prefilter.matrix.prefilter import MatrixPrefilter

# A search below both limits is tested exactly in less time than a prefilter takes to load.
MIN_PREFILTER_PAIR_COUNT = 5000
MIN_PREFILTER_PAIR_SAMPLE_COUNT = 10_000_000

# In order of preference.
PREFILTER_TYPES: tuple[type[PairPrefilter], ...] = (LookupPrefilter, BitPlanePrefilter, MatrixPrefilter)


def select_prefilter_type(test: PairTest, pairs: PairSet) -> type[PairPrefilter]:
    """Return the first of `PREFILTER_TYPES` that supports `test`, or else `PassThroughPrefilter`."""
    pair_sample_count = pairs.test_count * test.genotypes.sample_count
    if pairs.test_count < MIN_PREFILTER_PAIR_COUNT and pair_sample_count < MIN_PREFILTER_PAIR_SAMPLE_COUNT:
        return PassThroughPrefilter
    supported = (prefilter for prefilter in PREFILTER_TYPES if prefilter.supports_model(test))
    return next(supported, PassThroughPrefilter)
