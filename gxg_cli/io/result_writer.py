"""Result tables: tab-separated, one header line that starts with '#', six significant digits.

A column of P values is carried as -log10 P, so that it cannot underflow, and is named in
`p_columns` to be printed as a P value.
"""

import gzip
import hashlib
import io
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gxg_cli.data.schemas.base import P_VALUE, TableSchema
from gxg_cli.io.atomic import write_atomically
from gxg_cli.io.write_guard import check_inputs_unchanged

SIGNIFICANT_DIGITS = 6
MAX_FLOAT32_EXPONENT = 30
ROW_BATCH_SIZE = 100_000
MAX_EXPONENT = 300
# By decimal exponent, from -MAX_EXPONENT: the factor that makes the last significant digit a unit.
ROUNDING_SCALES = 10.0 ** (SIGNIFICANT_DIGITS - 1 - np.arange(-MAX_EXPONENT, MAX_EXPONENT + 1))

type FloatArray = NDArray[np.float64]


def _split_mantissa_exponent(log10_magnitudes: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the rounded mantissa, in [1, 10), and the exponent of 10**log10_magnitudes."""
    exponents = np.floor(log10_magnitudes)
    mantissas = np.round(10 ** (log10_magnitudes - exponents), SIGNIFICANT_DIGITS - 1)
    has_carry = mantissas >= 10
    return np.where(has_carry, 1.0, mantissas), exponents + has_carry


def round_to_table_precision(values: FloatArray, log10_magnitudes: FloatArray | None = None) -> FloatArray:
    """Return `values` rounded to `SIGNIFICANT_DIGITS`. Their `log10_magnitudes` save time, if known."""
    with np.errstate(all="ignore"):
        exponents = np.floor(np.log10(np.abs(values)) if log10_magnitudes is None else log10_magnitudes)
        scales = ROUNDING_SCALES.take((exponents + MAX_EXPONENT).astype(np.intp), mode="clip")
        return np.rint(values * scales) / scales + 0.0  # Adding 0 removes the sign of -0.


def _format_float_columns(columns: list[pl.Series], p_columns: Collection[str]) -> Iterator[pl.Series]:
    """Yield float32, which prints six digits exactly and fast; or strings, for values beyond its range."""
    values = np.array([column.to_numpy() for column in columns], np.float64)
    is_p_value, log10_magnitudes = np.array([column.name in p_columns for column in columns]), -values
    with np.errstate(all="ignore"):
        log10_magnitudes[~is_p_value] = np.log10(np.abs(values[~is_p_value]))
        values[is_p_value] = np.exp(-np.log(10) * values[is_p_value])
        rounded = round_to_table_precision(values, log10_magnitudes).astype(np.float32)
    is_extreme = np.isfinite(log10_magnitudes) & (np.abs(log10_magnitudes) > MAX_FLOAT32_EXPONENT)
    for index, column in enumerate(columns):
        formatted = pl.Series(column.name, rounded[index], nan_to_null=True)
        if len(rows := np.flatnonzero(is_extreme[index])):
            mantissas, exponents = _split_mantissa_exponent(log10_magnitudes[index, rows])
            parts = zip(np.copysign(mantissas, values[index, rows]), exponents, strict=True)
            texts = [f"{mantissa:g}e{exponent:.0f}" for mantissa, exponent in parts]
            formatted = formatted.cast(pl.String).scatter(rows, texts)
        yield formatted


def format_rows(rows: pl.DataFrame, p_columns: Collection[str] = ()) -> bytes:
    """Return the lines of a table, without its header. NaN and null become NA. Thread-safe."""
    buffer = io.BytesIO()
    columns = {column.name: column for column in rows}
    if float_columns := [column for column in columns.values() if column.dtype.is_float()]:
        columns |= {column.name: column for column in _format_float_columns(float_columns, p_columns)}
    formatted = pl.DataFrame(list(columns.values()))
    formatted.write_csv(buffer, separator="\t", include_header=False, null_value="NA", quote_style="never")
    return buffer.getvalue()


class TableWriter:
    """Writes the header of `schema` to `stream`, and then rows."""

    def __init__(self, stream: io.Writer[bytes], schema: TableSchema) -> None:
        self._stream, self._schema = stream, schema
        check_inputs_unchanged()
        self.write_lines(("#" + "\t".join(schema.column_names) + "\n").encode())

    def write_lines(self, lines: bytes) -> None:
        """Write lines that `format_rows` returned."""
        self._stream.write(lines)

    def write_rows(self, rows: pl.DataFrame) -> None:
        """Write the schema's columns of `rows`."""
        for batch in rows[list(self._schema.column_names)].iter_slices(ROW_BATCH_SIZE):
            self.write_lines(format_rows(batch, self._schema.p_value_columns))


class _HashingFile:
    """Writes through to `file`, so that a full disk raises at once, and hashes the bytes."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self.hasher = file, hashlib.sha256()

    def write(self, data: bytes) -> int:
        self.hasher.update(data)
        byte_count = self._file.write(data)
        self.flush()
        return byte_count

    def flush(self) -> None:
        self._file.flush()


@contextmanager
def open_table_file(path: Path, schema: TableSchema) -> Iterator[tuple[TableWriter, Callable[[], str]]]:
    """Yield a writer of a file that appears only if the block succeeds, compressed if it ends in .gz.

    The function yielded with it returns the file's SHA-256 digest after the block.
    """
    with write_atomically(path) as partial_path, partial_path.open("wb") as file:
        stream = _HashingFile(file)
        if path.suffix == ".gz":
            with gzip.GzipFile("", "wb", compresslevel=1, fileobj=stream, mtime=0) as compressed:
                yield TableWriter(compressed, schema), stream.hasher.hexdigest
        else:
            yield TableWriter(stream, schema), stream.hasher.hexdigest


def write_table(path: Path, rows: pl.DataFrame, p_columns: Collection[str] = ()) -> None:
    """Write all columns of `rows` to a file."""
    schema = TableSchema.from_frame(path.stem, rows).with_columns(**dict.fromkeys(p_columns, P_VALUE))
    with open_table_file(path, schema) as (writer, _):
        writer.write_rows(rows)
