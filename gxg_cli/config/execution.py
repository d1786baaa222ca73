"""Where a run executes and where it writes. These parameters change no row of a result."""

import io
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from gxg_cli.config.base import (
    Config,
    declare_boolean,
    declare_integer,
    declare_option,
    declare_text,
    make_integer_converter,
)
from gxg_cli.errors import ConfigurationError, GxgError

MAX_SHARD_COUNT = 100_000


def _convert_output(value: Any) -> str | BinaryIO:
    if isinstance(value, io.TextIOBase):
        raise TypeError("a stream must be binary")
    return value if hasattr(value, "write") else os.fspath(value)


def _convert_shard(value: Any) -> tuple[int, int]:
    shard_number, shard_count = map(make_integer_converter(1, MAX_SHARD_COUNT), value)
    if shard_number > shard_count:
        raise ValueError("it runs shard K of N, so K cannot be above N")
    return shard_number, shard_count


@dataclass(frozen=True, kw_only=True)
class ExecutionConfig(Config):
    """Resources, outputs and distribution. `gxg_cli.AnalysisOptions` documents the fields."""

    threads: int | None = declare_integer(None, 1)
    memory: int | None = declare_integer(None, 1)
    out: str | BinaryIO | None = declare_option(None, _convert_output)
    gz: bool = declare_boolean()
    combine_traits: bool = declare_boolean()
    parallel: tuple[int, int] | None = declare_option(None, _convert_shard)
    prepare: bool = declare_boolean()
    resume: bool = declare_boolean()
    scheduler: str | None = declare_text()

    @property
    def prefix(self) -> str | None:
        """The prefix of the output files, or None if the run writes no files."""
        return self.out if isinstance(self.out, str) else None

    @property
    def output_directory(self) -> Path | None:
        """The directory of the output files, if there are any."""
        return None if self.prefix is None else Path(self.prefix).parent

    @property
    def stream(self) -> BinaryIO | None:
        """The stream that receives the main table, if any."""
        return None if isinstance(self.out, str) else self.out

    @property
    def writes_tables(self) -> bool:
        """False for a shard and for the preparation of shards."""
        return not (self.parallel or self.prepare)

    def validate_fields(self) -> None:
        """Reject contradictory parameters, and a prefix under which no file can be written."""
        if self.parallel and self.prepare:
            raise ConfigurationError(
                "`prepare` runs once, before all the shards. Drop `parallel` from that run."
            )
        if self.prefix is not None:
            _check_prefix(self.prefix)
            return
        if self.gz:
            raise ConfigurationError("`gz` needs `out`. To compress standard output, pipe it into gzip.")
        for name in filter(self.is_set, ("parallel", "prepare", "resume")):
            raise ConfigurationError(f"`{name}` needs `out`, the prefix of its files.")

    def to_dict(self) -> dict[str, Any]:
        """Return the fields as built-in types, with None for a stream."""
        return super().to_dict() | {"out": self.prefix}


def _check_prefix(prefix: str) -> None:
    if not prefix or prefix.endswith("/"):
        raise ConfigurationError(f"`out` takes the start of a file name, such as {prefix}results.")
    directory = Path(prefix).parent
    if not directory.is_dir():
        raise GxgError(f"`out` {prefix}: the directory {directory} does not exist. Create it first.")
    if not os.access(directory, os.W_OK):
        raise GxgError(f"`out` {prefix}: the directory {directory} is not writable. Choose another.")
