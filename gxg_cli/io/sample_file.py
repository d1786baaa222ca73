"""The samples of a fileset: a .fam, a .psam, an Oxford .sample, or the IDs in a genotype file's header."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gxg_cli.io.sample_reader import read_sample_table
from gxg_cli.io.sample_table import SampleTable

UNKNOWN_SEX, MALE, FEMALE = 0, 1, 2
SEX_CODES = {"1": MALE, "m": MALE, "male": MALE, "2": FEMALE, "f": FEMALE, "female": FEMALE}
FAM_SEX_INDEX, FAM_TRAIT_INDEX = 4, 5


@dataclass(frozen=True)
class SampleFile:
    """A `table` whose columns are the file's traits, and the `sex` code of each sample."""

    table: SampleTable
    sex: NDArray[np.int8]


def read_sample_file(path: Path) -> SampleFile:
    """Read a .fam, a .psam or an Oxford .sample file."""
    table = read_sample_table(path)
    if table.has_header:
        sex_index = next((index for name, index in table.columns.items() if name.upper() == "SEX"), None)
        traits = {name: index for name, index in table.columns.items() if index != sex_index}
    else:
        column_count = len(table.columns) + 2
        if column_count <= FAM_SEX_INDEX:
            problem = "it has too few columns. A .fam has six: FID, IID, father, mother, sex and trait."
            raise table.make_error(problem, row=0)
        sex_index = FAM_SEX_INDEX
        traits = {
            f"PHENO{number}": index for number, index in enumerate(range(FAM_TRAIT_INDEX, column_count), 1)
        }
    sex = np.full(len(table.iids), UNKNOWN_SEX, np.int8)
    if sex_index is not None:
        sex = parse_sex_codes(table.store.read_column(sex_index))
    return SampleFile(dataclasses.replace(table, columns=traits), sex)


def parse_sex_codes(cells: pl.Series) -> NDArray[np.int8]:
    """Return `MALE`, `FEMALE` or `UNKNOWN_SEX` for each cell."""
    keys = cells.cast(pl.String).str.to_lowercase().str.strip_suffix(".0")
    return keys.replace_strict(SEX_CODES, default=UNKNOWN_SEX).to_numpy().astype(np.int8)


def build_sample_file(path: Path, iids: list[str]) -> SampleFile:
    """Return samples of unknown sex and without traits, for the IDs in the header of the file `path`."""
    return SampleFile(SampleTable(path, iids), np.full(len(iids), UNKNOWN_SEX, np.int8))
