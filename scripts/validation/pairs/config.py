"""The options of the pair checks."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class PairCheckConfig:
    data_directory: Path
    replicate_count: int
    permutation_count: int
    seed: int
    thread_count: int
