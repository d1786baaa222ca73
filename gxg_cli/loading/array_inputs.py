"""Validation of a cohort's arrays, and their conversion to the types that files are read into."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from gxg_cli.config import limits
from gxg_cli.data.chromosomes import UNKNOWN_CHROMOSOME
from gxg_cli.data.cohort import MISSING
from gxg_cli.data.genotype_values import GenotypeValues
from gxg_cli.errors import ConfigurationError
from gxg_cli.io.sample_file import SampleFile, build_sample_file, parse_sex_codes
from gxg_cli.io.sample_table import SampleTable

type ColumnsArgument = ArrayLike | Mapping[str, ArrayLike] | pl.DataFrame

VALUE_BATCH_SIZE = 1 << 21
NUMERIC_KINDS = "biuf"


def convert_genotypes(genotypes: ArrayLike) -> GenotypeValues:
    """Return a transposed copy with `MISSING` for NaN: float32 if a value is fractional, else int8."""
    array = _to_array(genotypes, "genotypes")
    if array.ndim != 2 or 0 in array.shape or array.dtype.kind not in NUMERIC_KINDS:
        raise ConfigurationError(
            "`genotypes` must be numbers of shape (sample_count, variant_count), not "
            f"{array.dtype} of shape {array.shape}."
        )
    limits.check_limit(limits.MAX_SAMPLES, array.shape[0], "samples", "`genotypes`", "Check its orientation.")
    limits.check_limit(limits.MAX_VARIANTS, array.shape[1], "SNPs", "`genotypes`", "Pass fewer.")
    values = np.empty(array.shape[::-1], np.float32 if array.dtype.kind == "f" else np.int8)
    batch_size, has_fractions = max(1, VALUE_BATCH_SIZE // len(array)), False
    for start in range(0, len(values), batch_size):
        batch = array[:, start : start + batch_size].T.astype(np.float64)
        is_missing = np.isnan(batch) | (batch == MISSING)
        for variant, sample in np.argwhere(~is_missing & ((batch < 0) | (batch > 2)))[:1]:
            raise ConfigurationError(
                f"`genotypes`[{sample}, {start + variant}] is {batch[variant, sample]:g}. Expected a value "
                "from 0 to 2, or NaN or -9 if it is missing."
            )
        batch[is_missing] = MISSING
        has_fractions = has_fractions or bool((batch != np.round(batch)).any())
        values[start : start + batch_size] = batch
    return values if has_fractions else values.astype(np.int8, copy=False)


def convert_samples(sample_ids: ArrayLike | None, sex: ArrayLike | None, sample_count: int) -> SampleFile:
    """Return the samples of the genotypes. Their default IDs are sample0, sample1 and so on."""
    iids = [f"sample{index}" for index in range(sample_count)]
    if sample_ids is not None:
        iids = _convert_labels(sample_ids, "sample_ids", sample_count, "row").to_list()
        _check_distinct(iids, "sample_ids")
    samples = build_sample_file(Path("`genotypes`"), iids)
    if sex is None:
        return samples
    return SampleFile(samples.table, parse_sex_codes(_convert_vector(sex, "sex", sample_count, "row")))


def convert_variants(
    variant_ids: ArrayLike | None,
    chromosomes: ArrayLike | None,
    positions: ArrayLike | None,
    alleles: ArrayLike | None,
    variant_count: int,
) -> pl.DataFrame:
    """Return the columns CHROM, POS, ID, ALT and REF. By default, variants are unplaced."""
    if (chromosomes is None) != (positions is None):
        raise ConfigurationError("Pass both `chromosomes` and `positions`, or neither.")
    variants = pl.select(ID="snp" + pl.int_range(variant_count).cast(pl.String)).select(
        CHROM=pl.lit(UNKNOWN_CHROMOSOME), POS=pl.lit(0, pl.Int64), ID="ID", ALT=pl.lit("A"), REF=pl.lit("B")
    )
    columns = {}
    if variant_ids is not None:
        columns["ID"] = _convert_labels(variant_ids, "variant_ids", variant_count, "column")
    if chromosomes is not None and positions is not None:
        columns["CHROM"] = _convert_labels(chromosomes, "chromosomes", variant_count, "column")
        numbers = _convert_vector(positions, "positions", variant_count, "column").cast(
            pl.Float64, strict=False
        )
        columns["POS"] = numbers.cast(pl.Int64, strict=False)
        for index in (columns["POS"] != numbers).fill_null(True).arg_true().head(1):
            raise ConfigurationError(f"`positions`[{index}] is not an integer. Pass 0 if it is unknown.")
    if alleles is not None:
        pairs = _to_array(alleles, "alleles")
        if pairs.shape != (variant_count, 2):
            raise ConfigurationError(f"`alleles` has shape {pairs.shape}, expected {(variant_count, 2)}.")
        for name, labels in zip(("ALT", "REF"), pairs.T, strict=True):
            columns[name] = _convert_labels(labels, "alleles", variant_count, "column")
    return variants.with_columns(**columns)


def convert_columns(
    values: ColumnsArgument, parameter: str, default_prefix: str, iids: list[str]
) -> SampleTable:
    """Return a vector, matrix, mapping or data frame as a table. Unnamed columns get `default_prefix`."""
    source: Any = values
    if isinstance(values, Mapping) or hasattr(values, "columns"):
        keys = list(values if isinstance(values, Mapping) else source.columns)
        names, vectors = list(map(str, keys)), (source[key] for key in keys)
    else:
        matrix = _to_array(source, parameter)
        if matrix.ndim not in (1, 2):
            raise ConfigurationError(
                f"`{parameter}` has shape {matrix.shape}, expected one or two dimensions."
            )
        matrix = matrix[:, None] if matrix.ndim == 1 else matrix
        names, vectors = (
            [f"{default_prefix}{index + 1}" for index in range(matrix.shape[1])],
            (x for x in matrix.T),
        )
    _check_distinct(names, parameter)
    columns = (
        _convert_vector(vector, parameter, len(iids), "row").alias(name)
        for name, vector in zip(names, vectors, strict=True)
    )
    return SampleTable.from_columns(Path(f"`{parameter}`"), iids, columns)


def _to_array(values: ArrayLike, parameter: str) -> NDArray[Any]:
    """Return `values` as an array, with NaN or None in place of masked entries."""
    if isinstance(values, np.ma.MaskedArray):
        fill_value: Any = np.nan if values.dtype.kind in NUMERIC_KINDS else None
        return np.where(np.ma.getmaskarray(values), fill_value, values.data)
    try:
        return np.asarray(values)
    except ValueError as error:
        raise ConfigurationError(f"`{parameter}` is not a rectangular array.") from error


def _convert_vector(values: ArrayLike, parameter: str, length: int, axis_name: str) -> pl.Series:
    """Return `values` as text, in which floats keep their full precision and missing values are null."""
    vector = _to_array(values, parameter)
    if vector.shape != (length,):
        raise ConfigurationError(
            f"`{parameter}` has shape {vector.shape}, expected {length:,} values: one for each "
            f"{axis_name} of `genotypes`, whose shape is (sample_count, variant_count)."
        )
    if vector.dtype.kind in NUMERIC_KINDS:
        numbers = vector.astype(np.float64 if vector.dtype.kind == "f" else np.int64)
        return pl.Series(numbers, nan_to_null=True).cast(pl.String).str.strip_suffix(".0")
    items = vector.astype(str) if vector.dtype.kind == "S" else vector
    return pl.Series(
        [None if item is None else str(item).strip() for item in items.tolist()], dtype=pl.String
    )


def _convert_labels(values: ArrayLike, parameter: str, length: int, axis_name: str) -> pl.Series:
    labels = _convert_vector(values, parameter, length, axis_name)
    for index in labels.str.contains(r"^$|[\t\r\n]").fill_null(True).arg_true().head(1):
        raise ConfigurationError(f"`{parameter}`[{index}] is missing, or contains a tab or a line break.")
    return labels


def _check_distinct(names: list[str], parameter: str) -> None:
    if duplicates := [name for name, count in Counter(names).items() if count > 1]:
        raise ConfigurationError(f"`{parameter}` has the name '{duplicates[0]}' more than once.")
