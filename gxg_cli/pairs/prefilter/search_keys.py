"""`PairSet.contains_pairs` in a form that kernels can evaluate."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gxg_cli.pairs.pair_set import PairSet


class SearchKeys(NamedTuple):
    """int64 arrays (variants,), or the elements of one variant."""

    ranks: Any
    positions: Any

    @classmethod
    def from_anchors(cls, pairs: PairSet, indices: NDArray[np.int64]) -> SearchKeys:
        """Return the keys of the anchors `indices`."""
        ranks = np.where(pairs.is_anchor_and_partner[indices], pairs.ranks[indices], -1)
        return cls(ranks, pairs.genome_positions[indices])

    @classmethod
    def from_partners(cls, pairs: PairSet, indices: NDArray[np.int64], multiple: int = 1) -> SearchKeys:
        """Return the keys of the partners `indices`, padded to a multiple with keys that match no anchor."""
        ranks = np.where(pairs.is_anchor_and_partner[indices], pairs.ranks[indices], len(pairs.ranks))
        padding = np.full(-len(indices) % multiple, -1)
        return cls(
            np.concatenate([ranks, padding]), np.concatenate([pairs.genome_positions[indices], padding])
        )


def is_pair_searched(anchor: SearchKeys, partner: SearchKeys, gap_bp: Any) -> Any:
    """Return whether the pair belongs to the pair set."""
    return (partner.ranks > anchor.ranks) & (abs(partner.positions - anchor.positions) >= gap_bp)
