"""The description of a run that its checkpoint, shard or prepared file stores."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

UNRECORDED = "unrecorded"
# A release may need these parameters to read an input as an earlier one did. The input digests cover them.
INPUT_CODING_OPTIONS = ("autosome_num", "case_value", "missing_value")


@dataclass(frozen=True)
class RunManifest:
    """What a run was asked to do. Mappings are keyed by parameter name.

    Attributes
    ----------
    analysis
        The stem of the main table.
    shard
        The number of this shard, from 1, and the shard count.
    options
        The parameters that change results. For one that names files: whether it was given.
    paths
        The files as given. Never compared, nor are `command`, `working_directory` and the two booleans.
    file_digests
        Of the lists and maps; None for a pipe.
    """

    release: str
    analysis: str
    command: str
    shard: list[int] | None
    options: dict[str, Any]
    working_directory: str
    paths: dict[str, Any]
    is_compressed: bool
    is_combined: bool
    file_digests: dict[str, str | None]
    statistics_revision: int

    def list_differences(self, other: RunManifest, only: Collection[str] | None = None) -> list[str]:
        """Describe each difference from `other`, in the options `only` or in all that changes results."""
        names = [name for name in find_unequal_keys(self.options, other.options) if not only or name in only]
        if self.statistics_revision != other.statistics_revision:
            names = [name for name in names if name not in INPUT_CODING_OPTIONS]
        differences = [
            f"`{name}` is {_format_option_value(self.options.get(name, UNRECORDED))}, not "
            f"{_format_option_value(other.options.get(name, UNRECORDED))}"
            for name in names
        ]
        if only:
            return differences
        if self.shard and other.shard and self.shard[1] != other.shard[1]:
            differences.append(f"`parallel` has {self.shard[1]} shards, not {other.shard[1]}")
        return differences + [
            f"the file of `{name}` differs"
            for name in find_unequal_keys(self.file_digests, other.file_digests)
            if name not in names
            and all(manifest.file_digests.get(name, UNRECORDED) is not None for manifest in (self, other))
        ]


def list_input_differences(digests: Mapping[str, str], other_digests: Mapping[str, str]) -> list[str]:
    """Describe each unequal digest, or only that of the samples, on which all the others depend."""
    names = find_unequal_keys(digests, other_digests)
    return [f"the {name} differ" for name in (["samples"] if "samples" in names else names)]


def find_unequal_keys(first: Mapping[str, Any], second: Mapping[str, Any]) -> list[str]:
    """Return the keys whose values differ, and those that only one mapping has."""
    return [
        key
        for key in {**first, **second}
        if key not in first or key not in second or first[key] != second[key]
    ]


def _format_option_value(value: Any) -> str:
    if value is True:
        return "given"
    if value is None or value is False or value == []:
        return "absent"
    return ",".join(map(str, value)) if isinstance(value, list) else str(value)
