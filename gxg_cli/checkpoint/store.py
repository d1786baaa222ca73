"""The stored values and block results of one trait."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

from gxg_cli.checkpoint import format_v1
from gxg_cli.checkpoint.file import CheckpointWriter, StoredTrait
from gxg_cli.checkpoint.format_v1 import RecordKey, RecordKind
from gxg_cli.checkpoint.records import Record, StoredRecord
from gxg_cli.runtime.summary import collect_summary, include_summary

type RecordEncoder = Callable[[], tuple[dict[str, Any], list[NDArray[Any]]]]


@dataclass
class TraitCheckpoint:
    """Reads what is stored for one trait, and stores what is newly computed.

    Attributes
    ----------
    writer
        Receives new records; None if the run stores nothing.
    previous_run
        The trait's records from an earlier attempt of this run.
    must_resume
        Whether incompatible records in `previous_run` are an error.
    shared_sources
        Records that all shards need, from the prepared file or from the first shard.
    shard
        The number of this shard, from 1, and the shard count.
    merged_shards
        In a merge, the trait's records from every shard.
    """

    trait_name: str
    writer: CheckpointWriter | None = None
    previous_run: StoredTrait | None = None
    must_resume: bool = False
    shared_sources: list[StoredTrait] = field(default_factory=list)
    shard: tuple[int, int] | None = None
    merged_shards: list[StoredTrait] = field(default_factory=list)

    def load_or_compute[Value](self, name: str, compute: Callable[[], Value]) -> Value:
        """Return the stored value `name`, or compute and store it. Its summary is recorded either way."""
        for source in filter(None, [self.previous_run, *self.shared_sources]):
            if name in source.values:
                return _load_value(source.values[name])
        return self._compute_and_store(name, compute)

    def load_or_store_for_merge[Value](self, name: str, compute: Callable[[], Value]) -> Value:
        """Return a value from an input that only the shards can read, such as a pipe."""
        if self.merged_shards:
            return _load_value(self.merged_shards[0].values[name])
        return self._compute_and_store(name, compute)

    def store_record(
        self, kind: RecordKind, name: str, is_shared: bool, encode: RecordEncoder, byte_count: int = 0
    ) -> None:
        """Queue a record that holds `byte_count` bytes of memory. `encode` runs only if it is saved."""

        def create_record() -> Record:
            metadata, arrays = encode()
            keys: dict[str, Any] = {
                RecordKey.KIND: kind,
                RecordKey.TRAIT: self.trait_name,
                RecordKey.NAME: name,
            }
            return Record({**keys, RecordKey.IS_COMMON: is_shared, **metadata}, arrays)

        if self.writer:
            self.writer.add_record(create_record, byte_count, is_result=True)

    def _compute_and_store[Value](self, name: str, compute: Callable[[], Value]) -> Value:
        with collect_summary() as summary:
            value = compute()
        include_summary(summary, silent=True)
        self.store_record(RecordKind.VALUE, name, True, lambda: format_v1.encode_value(value, summary))
        return value


def _load_value(stored: StoredRecord) -> Any:
    value, summary = format_v1.decode_value(stored.load_record())
    include_summary(summary)
    return value
