"""The reader of relationship matrices in the formats of GCTA and PLINK."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from gxg_cli.errors import ResourceLimitError, make_file_error
from gxg_cli.io.sample_matching import ABSENT_ROW, check_unique_samples, match_required_rows
from gxg_cli.io.sample_reader import read_sample_table
from gxg_cli.io.sample_table import SampleTable
from gxg_cli.io.text import iter_numbered_lines
from gxg_cli.runtime.resources import Resources
from gxg_cli.runtime.summary import record_detail

MAX_GRM_SAMPLES = 30_000
MATRIX_SUFFIXES = (
    ".grm.bin",
    ".grm.gz",
    ".grm.zst",
    ".grm",
    ".grm.sp",
    ".grm.sp.gz",
    ".grm.sp.zst",
    ".rel.bin",
    ".rel",
    ".rel.gz",
    ".rel.zst",
)
COMPANION_SUFFIXES = (".grm.id", ".grm.N.bin", ".rel.id")
LINE_BATCH_SIZE = 100_000
MISMATCH_HINT = "Use the complete files of one run."
ANALYZED_SAMPLES_LABEL = Path("the list of analyzed samples")  # Replaces a file name in messages.

# Row indices and column indices, in the file's sample order, and the values.
type EntryBatch = tuple[NDArray[np.integer], NDArray[np.integer], NDArray[np.floating]]


def read_grm(
    prefix: str | Path, sample_ids: list[tuple[str, str]], resources: Resources
) -> NDArray[np.float32]:
    """Return the symmetric relationship matrix of `sample_ids` (FID, IID), in their order."""
    path, id_path = find_grm_paths(prefix)
    sample_indices = _map_sample_indices(id_path, sample_ids)
    sample_count = len(sample_ids)
    if sample_count > MAX_GRM_SAMPLES:
        raise ResourceLimitError(
            f"`grm` takes up to {MAX_GRM_SAMPLES:,} samples, not {sample_count:,}. "
            "Leave it out, and relationships are estimated from the fileset."
        )
    resources.check_memory(4 * sample_count**2, "The relationship matrix")

    if path.suffix == ".bin":
        entries = _read_binary_rows(path, len(sample_indices))
    elif id_path.name.endswith(".rel.id"):
        entries = _read_text_rows(path, len(sample_indices))
    else:
        entries = _read_coordinate_entries(path, len(sample_indices), is_sparse=".sp" in path.suffixes[-2:])
    matrix = np.zeros((sample_count, sample_count), dtype=np.float32)
    for file_rows, file_columns, file_values in entries:
        is_analyzed = (sample_indices[file_rows] >= 0) & (sample_indices[file_columns] >= 0)
        rows, columns, values = (
            sample_indices[file_rows[is_analyzed]],
            sample_indices[file_columns[is_analyzed]],
            file_values[is_analyzed],
        )
        for index in np.flatnonzero(~np.isfinite(values))[:1]:
            pair = " and ".join(" ".join(sample_ids[side[index]]) for side in (rows, columns))
            raise make_file_error(
                path, f"the relationship of {pair} is {values[index]}. Leave one out with `remove`."
            )
        matrix[rows, columns] = matrix[columns, rows] = values
    for index in np.flatnonzero(matrix.diagonal() <= 0)[:1]:
        raise make_file_error(
            path,
            f"sample {' '.join(sample_ids[index])} has no positive entry on the diagonal. "
            "The file is truncated, or contains distances.",
        )
    if matrix.diagonal().mean(dtype=np.float64) <= matrix.mean(dtype=np.float64):
        raise make_file_error(
            path, "the mean of the diagonal does not exceed the overall mean. Pass a relationship matrix."
        )
    record_detail(f"Relationship matrix: {path}", grm_path=str(path))
    return matrix


def find_grm_paths(prefix: str | Path) -> tuple[Path, Path]:
    """Return the matrix file and its ID file, given their prefix or the name of any file of the set."""
    prefix_text = str(prefix)
    matching_suffixes = [
        suffix for suffix in MATRIX_SUFFIXES + COMPANION_SUFFIXES if prefix_text.endswith(suffix)
    ]
    candidates = [(prefix_text, suffix) for suffix in MATRIX_SUFFIXES]
    for given_suffix in matching_suffixes:
        related_suffixes = [
            suffix for suffix in (given_suffix, *MATRIX_SUFFIXES) if suffix[:4] == given_suffix[:4]
        ]
        candidates += [(prefix_text.removesuffix(given_suffix), suffix) for suffix in related_suffixes]
    for stem, suffix in candidates:
        if suffix in MATRIX_SUFFIXES and Path(stem + suffix).is_file():
            id_path = Path(f"{stem}{suffix[:4]}.id")
            if not id_path.is_file():
                raise make_file_error(
                    id_path, f"not found. It names the samples of {stem}{suffix}; keep the two together."
                )
            return Path(stem + suffix), id_path
    raise make_file_error(
        prefix_text,
        f"no relationship matrix with this prefix (looked for {', '.join(MATRIX_SUFFIXES)}). "
        "Make one with plink2 --make-grm-bin.",
    )


def _map_sample_indices(path: Path, sample_ids: list[tuple[str, str]]) -> NDArray[np.int64]:
    """Return the index in `sample_ids` of each sample in the ID file, or -1."""
    table = read_sample_table(path)
    check_unique_samples(table)
    fids, iids = map(list, zip(*sample_ids, strict=True))
    has_fids = set(fids) != {"0"}
    rows = match_required_rows(SampleTable(ANALYZED_SAMPLES_LABEL, iids, fids if has_fids else None), table)
    if len(absent := np.flatnonzero(rows == ABSENT_ROW)):
        raise make_file_error(
            path,
            f"{len(absent):,} of the {len(rows):,} analyzed samples are not listed, first "
            f"{' '.join(sample_ids[absent[0]])}. Use the fileset's IDs, or leave those samples out with "
            f"`keep` {path}.",
        )
    sample_indices = np.full(len(table.iids), -1)
    sample_indices[rows] = np.arange(len(rows))
    return sample_indices


def _get_lower_triangle_row(row: int, values: NDArray[np.floating]) -> EntryBatch:
    return np.full(row + 1, row), np.arange(row + 1), values[: row + 1]


def _read_binary_rows(path: Path, sample_count: int) -> Iterator[EntryBatch]:
    """Yield the rows of a triangular or square matrix; the file size determines shape and precision."""
    layouts = {
        (sample_count**2 if square else sample_count * (sample_count + 1) // 2) * width: (square, width)
        for square in ((False, True) if path.name.endswith(".rel.bin") else (False,))
        for width in (4, 8)
    }
    size = path.stat().st_size
    if size not in layouts:
        raise make_file_error(
            path, f"{size:,} bytes do not fit the {sample_count:,} samples of the ID file. {MISMATCH_HINT}"
        )
    square, width = layouts[size]
    with path.open("rb") as file:
        for row in range(sample_count):
            yield _get_lower_triangle_row(
                row, np.frombuffer(file.read(width * (sample_count if square else row + 1)), f"<f{width}")
            )


def _read_text_rows(path: Path, sample_count: int) -> Iterator[EntryBatch]:
    """Yield the rows of a lower triangular or square matrix with one row on each line."""
    row = 0
    for line_number, line in iter_numbered_lines(path):
        values = _parse_numbers(path, line_number, line)
        if row >= sample_count or len(values) not in (row + 1, sample_count):
            problem = f"{len(values):,} values in row {row + 1:,} do not fit {sample_count:,} samples."
            raise make_file_error(path, f"{problem} {MISMATCH_HINT}", line_number)
        yield _get_lower_triangle_row(row, values)
        row += 1
    if row < sample_count:
        raise make_file_error(
            path, f"{row:,} rows for the {sample_count:,} samples of the ID file. {MISMATCH_HINT}"
        )


def _read_coordinate_entries(path: Path, sample_count: int, is_sparse: bool) -> Iterator[EntryBatch]:
    """Yield lines of row, column, SNP count and value: 1-based, or 0-based without the count if sparse."""
    width, origin = (3, 0) if is_sparse else (4, 1)
    lines, entry_count = iter_numbered_lines(path), 0
    while batch := list(islice(lines, LINE_BATCH_SIZE)):
        try:
            table = np.loadtxt([line for _, line in batch], comments=None, ndmin=2).reshape(len(batch), width)
        except ValueError:
            table = np.array([_parse_numbers(path, *line, width) for line in batch])
        indices = table[:, :2] - origin
        is_valid = (indices >= 0) & (indices < sample_count) & (indices == np.floor(indices))
        for index in np.flatnonzero(~is_valid.all(axis=1))[:1]:
            problem = (
                f"sample numbers must run from {origin} to {sample_count - 1 + origin}, as in the ID file."
            )
            raise make_file_error(path, f"{problem} {MISMATCH_HINT}", batch[index][0])
        yield indices[:, 0].astype(int), indices[:, 1].astype(int), table[:, -1]
        entry_count += len(batch)
    if not is_sparse and entry_count != sample_count * (sample_count + 1) // 2:
        raise make_file_error(
            path,
            f"{entry_count:,} entries do not fit the {sample_count:,} listed samples. {MISMATCH_HINT}",
        )


def _parse_numbers(path: Path, line_number: int, line: str, width: int | None = None) -> NDArray[np.float64]:
    try:
        values = np.array(line.split(), dtype=np.float64)
    except ValueError as error:
        raise make_file_error(
            path, f"{error}. Give the matrix as GCTA or PLINK wrote it.", line_number
        ) from error
    if width is not None and len(values) != width:
        raise make_file_error(path, f"expected {width} numbers, found {len(values)}.", line_number)
    return values
