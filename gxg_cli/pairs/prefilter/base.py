"""The `PairPrefilter` protocol, and its trivial implementation."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from gxg_cli.pairs.exact_test import PairTest
from gxg_cli.pairs.pair_set import PairSet

MAX_BATCH_PAIR_COUNT = 1 << 18


class CandidateBatch(NamedTuple):
    """Pairs that need an exact test: pair i is (`anchor_indices[i]`, `partner_indices[i]`)."""

    anchor_indices: NDArray[np.int64]
    partner_indices: NDArray[np.int64]
    low_joint_count: int = 0  # Other pairs, rejected because they have too few joint carriers.

    @classmethod
    def concatenate_batches(cls, batches: list[CandidateBatch]) -> CandidateBatch:
        """Return one batch with the pairs and the counts of zero or more `batches`."""
        empty = np.empty(0, dtype=np.int64)
        anchors, partners, counts = zip(cls(empty, empty), *batches, strict=True)
        return cls(np.concatenate(anchors), np.concatenate(partners), sum(counts))


class PairPrefilter(Protocol):
    """Selects the pairs that need an exact test. Thread-safe, and constructed in the process that uses it."""

    def __init__(self, test: PairTest, pairs: PairSet) -> None: ...

    @staticmethod
    def supports_model(test: PairTest) -> bool:
        """Return whether the prefilter is valid for the model, threshold and genotypes of `test`."""
        ...

    @staticmethod
    def estimate_memory(sample_count: int, covariate_count: int, partner_count: int) -> int:
        """Return the peak bytes of one call of `find_candidates` with `partner_count` partners."""
        ...

    def find_candidates(
        self, anchor_indices: NDArray[np.int64], partner_indices: NDArray[np.int64]
    ) -> Iterator[CandidateBatch]:
        """Yield a superset of the pairs of these variants that reach `test.max_p`.

        Only pairs for which `pairs.contains_pairs` holds are yielded, each at most once. Each such pair with
        fewer than `test.min_joint_count` joint carriers is either yielded or counted in `low_joint_count`.
        """
        ...


class PassThroughPrefilter:
    """A `PairPrefilter` that rejects no pair."""

    def __init__(self, test: PairTest, pairs: PairSet) -> None:
        self._pairs = pairs

    @staticmethod
    def supports_model(test: PairTest) -> bool:
        """Return True."""
        return True

    @staticmethod
    def estimate_memory(sample_count: int, covariate_count: int, partner_count: int) -> int:
        """Return the bytes of one batch of indices and its temporary arrays."""
        return 64 * MAX_BATCH_PAIR_COUNT

    def find_candidates(
        self, anchor_indices: NDArray[np.int64], partner_indices: NDArray[np.int64]
    ) -> Iterator[CandidateBatch]:
        """Yield all pairs of the pair set."""
        step = max(1, MAX_BATCH_PAIR_COUNT // len(partner_indices))
        for start in range(0, len(anchor_indices), step):
            anchors = anchor_indices[start : start + step]
            columns, rows = np.nonzero(self._pairs.contains_pairs(anchors, partner_indices[:, None]))
            yield CandidateBatch(anchors[rows], partner_indices[columns])
