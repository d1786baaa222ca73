"""The record of which samples or variants the filters exclude, and why."""

import copy
from typing import Self

import numpy as np
from numpy.typing import NDArray

from gxg_cli.errors import GxgError
from gxg_cli.runtime.summary import record_detail

SUMMARY_KEYS = {"Samples": "excluded_sample_counts", "SNPs": "excluded_variant_counts"}


class FilterMask:
    """The items that pass the filters so far. `item_label` is "Samples" or "SNPs"."""

    def __init__(self, item_label: str, item_count: int) -> None:
        self.item_label = item_label
        self.is_kept = np.ones(item_count, bool)
        self.removed_counts: dict[str, int] = {}

    def exclude_items(self, reason: str, is_excluded: NDArray[np.bool_]) -> None:
        """Exclude items for a `reason`. `is_excluded` has one entry for each item that is still kept.

        Raises
        ------
        GxgError
            If no item remains.
        """
        if not (count := int(np.count_nonzero(is_excluded))):
            return
        self.is_kept[np.flatnonzero(self.is_kept)[is_excluded]] = False
        self.removed_counts[reason] = count
        values = {SUMMARY_KEYS[self.item_label]: self.removed_counts}
        record_detail(f"{self.item_label} left out {reason}: {count:,}", **values)
        if not self.is_kept.any():
            counts = "; ".join(f"{count:,} {reason}" for reason, count in self.removed_counts.items())
            label = self.item_label.replace("Samples", "samples")
            raise GxgError(
                f"No {label} remain after filtering. All {len(self.is_kept):,} are left out: {counts}."
            )

    def copy(self) -> Self:
        """Return an independent copy."""
        return copy.deepcopy(self)
