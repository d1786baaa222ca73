"""The heterogeneous-stock mice, read independently of gxg's loader."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl
from pgenlib import PgenReader

from scripts.gxg_adapter import Calls


@dataclass(frozen=True)
class MouseData:
    data_directory: Path

    @property
    def prefix(self) -> Path:
        return self.data_directory / "mouse/clean"

    @property
    def trait_path(self) -> Path:
        return self.data_directory / "mouse/pheno.tsv"

    @cached_property
    def sample_ids(self) -> pl.DataFrame:
        return pl.DataFrame(
            np.loadtxt(f"{self.prefix}.fam", str, usecols=(0, 1)), ["FID", "IID"], orient="row"
        )

    @cached_property
    def variants(self) -> pl.DataFrame:
        columns = np.loadtxt(f"{self.prefix}.bim", str, usecols=(0, 1, 3))
        return pl.DataFrame(columns, ["CHROM", "ID", "POS"], orient="row").cast({"POS": pl.Int64})

    @cached_property
    def calls(self) -> Calls:
        """Shape (variant_count, sample_count)."""
        calls = np.empty((len(self.variants), len(self.sample_ids)), np.int8)
        with PgenReader(f"{self.prefix}.bed".encode(), len(self.sample_ids)) as reader:
            reader.read_range(0, len(calls), calls)
        return calls
