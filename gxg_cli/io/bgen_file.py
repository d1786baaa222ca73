"""BGEN files, which are read in place: each variant is a separately compressed block.

The `bgen` library lists the variants and decodes every kind of block, but holds the GIL. The common kind
(biallelic and diploid, with 8 or 16 bits per probability) is therefore decoded here, without the GIL.
"""

import os
import threading
from collections.abc import Iterator
from compression import zstd
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import batched, islice, repeat
from pathlib import Path
from typing import Any

import bgen
import numpy as np
import polars as pl
from numpy.typing import NDArray
from zlib_ng import zlib_ng

from gxg_cli.data.chromosomes import UNKNOWN_CHROMOSOME
from gxg_cli.data.cohort import MISSING
from gxg_cli.data.genotype_values import DOSAGE_UNIT
from gxg_cli.errors import GxgError, make_file_error
from gxg_cli.io.dosage_cache import DosageCache
from gxg_cli.io.genotype_file import ALT_ALLELE_INDEX, Fileset, GenotypeFile
from gxg_cli.io.genotype_probabilities import compute_expected_dosages
from gxg_cli.io.sample_file import SampleFile, build_sample_file, read_sample_file
from gxg_cli.io.variant_file import VARIANT_SCHEMA, check_variant_count, count_multiallelic_alleles
from gxg_cli.runtime.jit import compile_kernel
from gxg_cli.runtime.progress import track_progress
from gxg_cli.runtime.resources import Resources

TABLE_BATCH_SIZE = 10_000
FIXED_VARIANT_HEADER_BYTES = 12  # Layout 2: three string lengths, the position and the allele count.
VALUES_PER_BATCH = 1 << 18
MISSING_PLOIDY_BIT = 0x80
DECODING_ERRORS: tuple[Any, ...] = (
    ValueError,
    IndexError,
    RuntimeError,
    zlib_ng.error,
    zstd.ZstdError,
)

_library_lock = threading.Lock()


@dataclass(frozen=True, eq=False, kw_only=True)
class BgenFile(GenotypeFile):
    """A BGEN file whose first allele is taken as REF.

    Attributes
    ----------
    block_ranges
        Shape (variant_count, 2): the start and end offsets of each genotype block. None for layout 1.
    compression
        "zlib", "zstd" or None.
    cache
        The second allele's dosages of variants that were read before.
    """

    mtime_ns: int
    block_ranges: NDArray[np.int64] | None
    compression: str | None
    cache: DosageCache

    def read_dosages(
        self, variant_indices: NDArray[np.integer], allele_index: int = ALT_ALLELE_INDEX
    ) -> NDArray[np.float32]:
        """Return the expected allele counts."""
        dosages = np.empty((len(variant_indices), self.sample_count), np.float32)
        batch_size, is_alt = (
            max(1, VALUES_PER_BATCH // self.file_sample_count),
            allele_index == ALT_ALLELE_INDEX,
        )
        for start in range(0, len(dosages), batch_size):
            batch = variant_indices[start : start + batch_size]
            if (rows := self.cache.read(batch) if is_alt else None) is None:
                rows = self._decode_variants(batch, allele_index)
                if is_alt:
                    self.cache.write(batch, rows)
            dosages[start : start + batch_size] = (
                rows if self.sample_indices is None else rows.take(self.sample_indices, axis=1)
            )
        return dosages

    def _decode_variants(
        self, variant_indices: NDArray[np.integer], allele_index: int
    ) -> NDArray[np.float32]:
        """Return the dosages of all samples in the file."""
        dosages = np.empty((len(variant_indices), self.file_sample_count), np.float32)
        is_decoded = np.zeros(len(dosages), bool)
        with _translate_errors(self.path):
            if self.block_ranges is not None and allele_index == ALT_ALLELE_INDEX:
                with self.path.open("rb", buffering=0) as file:
                    blocks = self._read_blocks(file.fileno(), self.block_ranges[variant_indices])
                data, offsets = np.frombuffer(b"".join(blocks), np.uint8), np.cumsum([0, *map(len, blocks)])
                _decode_common_blocks(data, offsets, dosages, is_decoded, *map(_build_dosage_table, (8, 16)))
            for row in np.flatnonzero(~is_decoded):
                dosages[row] = self._decode_any_block(int(variant_indices[row]), allele_index)
        return dosages

    def _read_blocks(self, descriptor: int, block_ranges: NDArray[np.int64]) -> list[bytes]:
        """Return decompressed genotype blocks. Each follows its size, or two sizes if it is compressed."""
        starts = block_ranges[:, 0] + (8 if self.compression else 4)
        blocks = map(os.pread, repeat(descriptor), (block_ranges[:, 1] - starts).tolist(), starts.tolist())
        if self.compression == "zlib":
            buffer_size = 5 * self.file_sample_count + 16
            return [zlib_ng.decompress(block, zlib_ng.MAX_WBITS, buffer_size) for block in blocks]
        return list(map(zstd.decompress, blocks) if self.compression else blocks)

    def _decode_any_block(self, variant_index: int, allele_index: int) -> NDArray[np.float64]:
        with _library_lock:
            variant = _get_cached_reader(self.path, self.mtime_ns, os.getpid())[variant_index]
            probabilities, ploidies, is_phased = variant.probabilities, variant.ploidy, variant.is_phased
        if ploidies.max() > 2:
            raise make_file_error(
                self.path,
                f"the variant at {variant.chrom}:{variant.pos} has a genotype of ploidy above 2, which is "
                "not supported. Remove such variants.",
            )
        allele_count, is_haploid = len(variant.alleles), ploidies == 1
        if is_phased:
            haplotypes = probabilities[:, allele_index::allele_count].astype(np.float64)
            dosages = haplotypes[:, 0] + np.where(is_haploid, haplotypes[:, 0], haplotypes[:, -1])
        else:
            dosages = compute_expected_dosages(probabilities, is_haploid, allele_count)[allele_index]
            if variant.layout == 1:  # Its probabilities need not sum to 1.
                dosages /= probabilities.sum(axis=1)
        return np.where(np.isnan(dosages) | (ploidies == 0), MISSING, _round_to_dosage_unit(dosages))


@cache
def _build_dosage_table(bit_count: int) -> NDArray[np.float32]:
    """Return the second allele's dosage for each value of the first's, in units of the stored precision."""
    max_value = 2**bit_count - 1
    return _round_to_dosage_unit(2 - np.arange(3 * max_value + 1) / max_value).astype(np.float32)


def _round_to_dosage_unit(dosages: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.floor(dosages.clip(0, 2) / DOSAGE_UNIT + 0.5) * DOSAGE_UNIT


@compile_kernel
def _decode_common_blocks(
    data: NDArray[np.uint8],
    offsets: NDArray[np.int64],
    dosages: NDArray[np.float32],
    is_decoded: NDArray[np.bool_],
    byte_table: NDArray[np.float32],
    word_table: NDArray[np.float32],
) -> None:
    """Write the `dosages` of the blocks in `data` that are of the common kind, and flag them `is_decoded`.

    A block has the sample count (4 bytes), the allele count (2), the minimum and maximum ploidy, each
    sample's ploidy, the phase flag and the bit count. Each sample then has P(00) and P(01), or each
    haplotype's P(0). The tables are those of `_build_dosage_table` for 8 and 16 bits.
    """
    sample_count = dosages.shape[1]
    for row in range(len(dosages)):
        block, output = data[offsets[row] : offsets[row + 1]], dosages[row]
        ploidies, flags, values = (
            block[8 : 8 + sample_count],
            block[8 + sample_count :],
            block[10 + sample_count :],
        )
        if len(values) == 0 or block[4] != 2 or block[5] != 0 or block[6] != 2 or block[7] != 2:
            continue
        weight = np.uint64(1 if flags[0] else 2)
        if flags[1] == 8 and len(values) == 2 * sample_count:
            for sample in range(sample_count):
                output[sample] = byte_table[weight * values[2 * sample] + values[2 * sample + 1]]
        elif flags[1] == 16 and len(values) == 4 * sample_count:
            for sample in range(sample_count):
                low = weight * values[4 * sample] + values[4 * sample + 2]
                high = weight * values[4 * sample + 1] + values[4 * sample + 3]
                output[sample] = word_table[low + np.uint64(256) * high]
        else:
            continue
        for sample in range(sample_count):
            output[sample] = np.float32(MISSING) if ploidies[sample] >= MISSING_PLOIDY_BIT else output[sample]
        is_decoded[row] = True


def open_bgen(
    path: Path,
    sample_path: Path | None,
    resources: Resources,
    cache_directory: Path | None = None,
    cache_bytes: int = 0,
) -> Fileset:
    """Open a BGEN file, with the samples of the Oxford file `sample_path`, or else its own sample IDs."""
    with _translate_errors(path), _open_reader(path) as reader:
        header = reader.header
        check_variant_count(header.nvariants, path, resources)
        if not header.nvariants:
            raise make_file_error(path, "it lists no SNPs.")
        samples = _read_samples(path, reader, sample_path)
        rows = map(_describe_variant, islice(reader, header.nvariants))
        schema = pl.Schema({**VARIANT_SCHEMA, "START": pl.Int64(), "STOP": pl.Int64()})
        batches = (
            pl.DataFrame(batch, schema, orient="row")
            for batch in batched(rows, TABLE_BATCH_SIZE, strict=False)
        )
        sizes = [
            min(TABLE_BATCH_SIZE, remaining) for remaining in range(header.nvariants, 0, -TABLE_BATCH_SIZE)
        ]
        table = pl.concat(list(track_progress(batches, sizes, f"Indexing {path.name}", "SNPs")))
    status = path.stat()
    if table["STOP"][-1] > status.st_size:
        raise make_file_error(path, "it is truncated in its last variant. Copy the file again.")
    genotypes = BgenFile(
        path=path.resolve(),
        file_sample_count=header.nsamples,
        variant_count=len(table),
        stores_dosages=True,
        allele_counts=count_multiallelic_alleles(table, path),
        mtime_ns=status.st_mtime_ns,
        block_ranges=table.select("START", "STOP").to_numpy(order="c") if header.layout == 2 else None,
        compression=header.compression,
        cache=DosageCache(len(table), header.nsamples, cache_directory, cache_bytes),
    )
    return Fileset(
        (path, sample_path) if sample_path else (path,), genotypes, table.drop("START", "STOP"), samples
    )


def _describe_variant(variant: bgen.reader.BgenVar) -> tuple[str, int, str, str, str, int, int]:
    """Return the columns of `VARIANT_SCHEMA`, and the range of the genotype block in layout 2."""
    chromosome, rsid, varid, alleles = variant.chrom, variant.rsid, variant.varid, variant.alleles
    text_bytes = len("".join([chromosome, rsid, varid, *alleles]).encode())
    return (
        UNKNOWN_CHROMOSOME if chromosome in ("", "NA") else chromosome,
        variant.pos,
        varid if rsid in ("", ".") and varid else rsid or ".",
        ",".join(alleles[1:]) or ".",
        alleles[0],
        variant.fileoffset + FIXED_VARIANT_HEADER_BYTES + 4 * len(alleles) + text_bytes,
        variant.next_variant_offset,
    )


def _read_samples(path: Path, reader: bgen.BgenReader, sample_path: Path | None) -> SampleFile:
    stored_ids = reader.samples if reader.header.has_sample_ids else None
    if sample_path is None:
        if stored_ids is None:
            raise make_file_error(path, "it stores no sample IDs. Give its .sample file with `sample`.")
        return build_sample_file(path, stored_ids)
    samples = read_sample_file(sample_path)
    iids = list(samples.table.iids)
    if len(iids) != reader.header.nsamples:
        raise make_file_error(
            sample_path,
            f"it lists {len(iids):,} samples, but {path} holds {reader.header.nsamples:,}. Use the .sample "
            "file that came with it, and drop samples with `remove`.",
        )
    joined_ids = [f"{fid}_{iid}" for fid, iid in zip(samples.table.fids or iids, iids, strict=True)]
    if stored_ids and any(
        ids != stored_ids and sorted(ids) == sorted(stored_ids) for ids in (iids, joined_ids)
    ):
        raise make_file_error(
            sample_path,
            f"it lists the samples in another order than {path}. Use the .sample file that came with it.",
        )
    return samples


def _open_reader(path: Path) -> bgen.BgenReader:
    """Open `path` by descriptor, so that the library ignores any .bgi index, which may be stale."""
    with path.open("rb") as file:
        return bgen.BgenReader(f"/dev/fd/{file.fileno()}")


@lru_cache(maxsize=64)
def _get_cached_reader(path: Path, mtime_ns: int, process_id: int) -> bgen.BgenReader:
    """Return an open reader. The other arguments invalidate it when the file changes, or after a fork."""
    return _open_reader(path)


@contextmanager
def _translate_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except GxgError:
        raise
    except DECODING_ERRORS as error:
        raise make_file_error(
            path, f"it is truncated, corrupt or not a BGEN file ({error}). Copy the file again."
        ) from error
