"""The records of a checkpoint, a shard or a prepared file, indexed by trait; and the checkpoint's writer."""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from gxg_cli.checkpoint.format_v1 import RecordKey, RecordKind, decode_block, decode_manifest
from gxg_cli.checkpoint.records import (
    MAGIC_LINE,
    Record,
    StoredRecord,
    make_corrupt_file_error,
    read_records,
    write_record,
)
from gxg_cli.errors import ConfigurationError
from gxg_cli.io.atomic import attach_error_path, remove_partial_files, write_atomically
from gxg_cli.io.write_guard import check_inputs_unchanged
from gxg_cli.runtime.job import Block

SAVE_INTERVAL_SECONDS = 20.0
MAX_UNSAVED_BYTES = 64 << 20


@dataclass
class StoredJob:
    """The plan of a job, and the record of each completed block."""

    plan: StoredRecord
    block_records: dict[Block, StoredRecord] = field(default_factory=dict)


@dataclass
class StoredTrait:
    """The records of one trait. `values` and `jobs` are keyed by name."""

    inputs: StoredRecord
    values: dict[str, StoredRecord] = field(default_factory=dict)
    jobs: dict[str, StoredJob] = field(default_factory=dict)
    finish_record: StoredRecord | None = None

    @property
    def digests(self) -> dict[str, str]:
        """The digests of the trait's inputs."""
        return self.inputs.metadata[RecordKey.DIGESTS]

    def iter_records(self) -> Iterator[StoredRecord]:
        """Yield all records, in an order that `CheckpointFile` can read."""
        yield from (self.inputs, *self.values.values())
        for job in self.jobs.values():
            yield from (job.plan, *job.block_records.values())
        if self.finish_record:
            yield self.finish_record


class CheckpointFile:
    """The index of a stored file. Without `require_end_record`, it is read up to its last intact record."""

    def __init__(self, path: Path, require_end_record: bool = True) -> None:
        records = list(read_records(path, check_arrays=not require_end_record))
        if not records or (require_end_record and records[-1].metadata[RecordKey.KIND] != RecordKind.END):
            raise make_corrupt_file_error(path)
        self.path, self.byte_count = path, records[-1].stop
        self.manifest = decode_manifest(records[0].metadata)
        self.seconds: float = records[-1].metadata.get(RecordKey.SECONDS, 0.0)
        self.traits: dict[str, StoredTrait] = {}
        for record in records[1:]:
            self._index_record(record)

    def _index_record(self, record: StoredRecord) -> None:
        """Add `record`. New inputs replace the trait's earlier records, and a new plan those of its job."""
        metadata = record.metadata
        trait_name, name = metadata.get(RecordKey.TRAIT, ""), metadata.get(RecordKey.NAME, "")
        match metadata[RecordKey.KIND]:
            case RecordKind.INPUTS:
                self.traits[trait_name] = StoredTrait(record)
            case RecordKind.VALUE:
                self.traits[trait_name].values[name] = record
            case RecordKind.PLAN:
                self.traits[trait_name].jobs[name] = StoredJob(record)
            case RecordKind.PART:
                self.traits[trait_name].jobs[name].block_records[decode_block(metadata[RecordKey.BLOCK])] = (
                    record
                )
            case RecordKind.FINISHED:
                self.traits[trait_name].finish_record = record


class _UnsavedRecord(NamedTuple):
    create: Callable[[], Record]
    byte_count: int
    is_result: bool


class CheckpointWriter:
    """Queues functions that create records, and periodically appends those records to `path`.

    A run that ends before the first save has created no record, no digest and no file.
    """

    def __init__(self, path: Path, header: Record, previous_run: CheckpointFile | None) -> None:
        self.path, self._header = path, header
        self._saved_byte_count = previous_run.byte_count if previous_run else 0
        self._created: list[Record] = []  # Also unsaved, and earlier than those below.
        self._unsaved: list[_UnsavedRecord] = []
        self._unsaved_byte_count = 0
        self._save_interval, self._last_save_time = _get_save_interval(), time.monotonic()

    @property
    def exists(self) -> bool:
        """Whether the file holds any record of this run."""
        return self._saved_byte_count > 0

    def add_record(
        self, create_record: Callable[[], Record], byte_count: int = 0, is_result: bool = False
    ) -> None:
        """Queue a record that holds `byte_count` bytes of memory, and save the queue if that is due."""
        self._unsaved.append(_UnsavedRecord(create_record, byte_count, is_result))
        self._unsaved_byte_count += byte_count
        self._save_after_interval()

    def create_unsaved_records(self) -> None:
        """Call the functions queued since the last call, so that only their records stay in memory."""
        for unsaved in self._unsaved:
            record = unsaved.create()
            self._created.append(record)
            self._unsaved_byte_count += sum(array.nbytes for array in record.arrays) - unsaved.byte_count
        self._unsaved = []
        self._save_after_interval()

    def _save_after_interval(self) -> None:
        is_overdue = time.monotonic() - self._last_save_time >= self._save_interval
        if is_overdue or self._unsaved_byte_count > MAX_UNSAVED_BYTES:
            self.save_records()

    def save_records(self) -> None:
        """Append the queued records. If interrupted, it can be called again."""
        if not (self._created or self._unsaved):
            return
        check_inputs_unchanged()
        if not self.exists:
            self._saved_byte_count = _write_records_atomically(self.path, [self._header])
        with attach_error_path(self.path), self.path.open("r+b") as file:
            file.truncate(self._saved_byte_count)
            file.seek(self._saved_byte_count)
            for record in self._iter_unsaved_records():
                write_record(file, record)
            file.flush()
            os.fsync(file.fileno())
            self._saved_byte_count, self._created, self._unsaved = file.tell(), [], []
        self._unsaved_byte_count, self._last_save_time = 0, time.monotonic()

    def discard_unsaved_results(self) -> None:
        """Drop the queued results, once the tables hold them."""
        self._unsaved_byte_count -= sum(unsaved.byte_count for unsaved in self._unsaved if unsaved.is_result)
        self._unsaved = [unsaved for unsaved in self._unsaved if not unsaved.is_result]

    def write_final_file(self, path: Path, include_shared: bool, seconds: float) -> None:
        """Write a complete shard or prepared file, with or without the records that all shards share."""

        def is_included(record: Record | StoredRecord) -> bool:
            return include_shared or not record.metadata.get(RecordKey.IS_COMMON)

        def iter_records() -> Iterator[Record]:
            yield self._header
            traits = CheckpointFile(self.path, require_end_record=False).traits if self.exists else {}
            for trait in traits.values():
                yield from (stored.load_record() for stored in trait.iter_records() if is_included(stored))
            yield from filter(is_included, self._iter_unsaved_records())
            yield Record({RecordKey.KIND: RecordKind.END, RecordKey.SECONDS: round(seconds, 1)})

        _write_records_atomically(path, iter_records())

    def _iter_unsaved_records(self) -> Iterator[Record]:
        yield from self._created
        yield from (unsaved.create() for unsaved in self._unsaved)

    def delete_file(self) -> None:
        """Delete the checkpoint, and what killed runs left of it."""
        remove_partial_files(self.path)
        self.path.unlink(missing_ok=True)


def _write_records_atomically(path: Path, records: Iterable[Record]) -> int:
    """Write a new file, and return its size in bytes."""
    with write_atomically(path) as partial_path, partial_path.open("wb") as file:
        file.write(MAGIC_LINE)
        for record in records:
            write_record(file, record)
        return file.tell()


def _get_save_interval() -> float:
    text = os.environ.get("GXG_CHECKPOINT_SECONDS")
    try:
        return float(text) if text else SAVE_INTERVAL_SECONDS
    except ValueError as error:
        raise ConfigurationError(
            f"GXG_CHECKPOINT_SECONDS is '{text}'. Set it to a number, or unset it."
        ) from error
