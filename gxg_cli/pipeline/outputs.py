"""The destination of a run's tables, log and summary: files under a prefix, a stream, or memory."""

import itertools
import json
import re
import resource
import shlex
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

import polars as pl

from gxg_cli import __version__
from gxg_cli.data.schemas.base import TableSchema
from gxg_cli.io.atomic import write_atomically
from gxg_cli.io.result_writer import TableWriter, open_table_file
from gxg_cli.pipeline.results import AnalysisResult, WrittenTable
from gxg_cli.runtime.summary import RunSummary, collect_summary, record_detail

MAX_NAME_PART_BYTES = 100


def get_command_line() -> str:
    """Return the command that started this process."""
    return shlex.join([Path(sys.argv[0]).name, *sys.argv[1:]])


@dataclass
class RunOutputs:
    """The outputs of one trait, or of a command without traits.

    Attributes
    ----------
    stem
        That of the main table and of the log, as in PREFIX.`stem`.log.
    prefix
        If None, the main table goes to `stream`; if that is None too, all tables stay in memory.
    accepted_stems
        The tables that have a destination; by default, all.
    findings
        The trait's rows for the table of findings, which the run writes.
    """

    stem: str
    prefix: str | None = None
    stream: BinaryIO | None = None
    is_compressed: bool = False
    accepted_stems: Sequence[str] | None = None
    log_suffix: str = "log"
    findings: pl.DataFrame | None = None
    written_tables: dict[str, WrittenTable] = field(default_factory=dict)
    file_digests: dict[str, str] = field(default_factory=dict)

    def accepts_table(self, stem: str) -> bool:
        """Return False if the table has no destination, so that it need not be computed."""
        return self.accepted_stems is None or stem in self.accepted_stems

    def get_table_path(self, stem: str) -> Path:
        """Return PREFIX.`stem`.tsv, or its compressed form."""
        return self.get_path(f"{stem}.tsv.gz" if self.is_compressed else f"{stem}.tsv")

    def get_path(self, suffix: str) -> Path:
        """Return PREFIX.`suffix`."""
        assert self.prefix is not None
        return Path(f"{self.prefix}.{suffix}")

    def list_paths(self, table_stems: Sequence[str]) -> list[Path]:
        """Return the paths of these tables, of their summaries and of the log."""
        if self.prefix is None:
            return []
        summary_paths = [self.get_path(f"{stem}.json") for stem in table_stems]
        return [
            *map(self.get_table_path, table_stems),
            *summary_paths,
            self.get_path(f"{self.stem}.{self.log_suffix}"),
        ]

    @contextmanager
    def open_table(self, schema: TableSchema) -> Iterator[TableWriter]:
        """Yield a writer of the table. A file appears under its name only if the block succeeds."""
        if self.prefix is not None:
            path = self.get_table_path(schema.stem)
            with open_table_file(path, schema) as (writer, get_digest):
                yield writer
            self.file_digests[path.name] = get_digest()
            self.written_tables[schema.stem] = WrittenTable(schema, path.absolute())
        elif self.stream is not None:
            yield TableWriter(self.stream, schema)
            self.stream.flush()
        else:
            buffer = BytesIO()
            yield TableWriter(buffer, schema)
            self.written_tables[schema.stem] = WrittenTable(schema, buffer.getvalue())

    def write_table(self, schema: TableSchema, rows: pl.DataFrame) -> None:
        """Write a whole table, if `accepts_table`."""
        if self.accepts_table(schema.stem):
            with self.open_table(schema) as writer:
                writer.write_rows(rows)

    @contextmanager
    def record_run(self, get_seconds: Callable[[], float] | None = None) -> Iterator[RunSummary]:
        """Collect the summary of the block, with the version, the command, the time and the peak memory.

        `get_seconds` returns the time of the run; by default, that of the block.
        """
        start_time, command = time.monotonic(), get_command_line()
        with collect_summary() as summary:
            record_detail(f"Version: gxg {__version__}", version=__version__, analysis=self.stem)
            record_detail(f"Command: {command}", command=command)
            yield summary
            seconds = get_seconds() if get_seconds else time.monotonic() - start_time
            record_detail(f"Time: {seconds:.1f} s", seconds=round(seconds, 3))
            peak_mib = round(_get_peak_memory_mib())
            record_detail(f"Peak memory: {peak_mib:,} MiB", peak_memory_mib=peak_mib)
        summary.files |= self.file_digests

    def save_summary(self, summary: RunSummary) -> None:
        """Write `summary` as JSON beside each table, and render it into the log."""
        if self.prefix is None:
            return
        texts = {
            f"{stem}.json": json.dumps(summary.to_dict(), indent=1) + "\n" for stem in self.written_tables
        }
        for suffix, text in (texts | {f"{self.stem}.{self.log_suffix}": summary.render_log()}).items():
            with write_atomically(self.get_path(suffix)) as partial_path:
                partial_path.write_text(text, encoding="utf-8", errors="backslashreplace")

    def make_result(self, summary: RunSummary) -> AnalysisResult:
        """Return the result that gives access to the written tables."""
        return AnalysisResult(summary, self.stem, self.written_tables)


def make_file_name_parts(trait_names: Sequence[str]) -> list[str]:
    """Return a safe part of a file name for each trait, distinct even on a case-insensitive file system."""
    parts: list[str] = []
    used_parts: set[str] = set()
    for name in trait_names:
        sanitized = re.sub(r"[^\w.+-]", "_", name).encode()[:MAX_NAME_PART_BYTES].decode(errors="ignore")
        candidates = itertools.chain([sanitized], (f"{sanitized}_{number}" for number in itertools.count(2)))
        parts.append(next(part for part in candidates if part.casefold() not in used_parts))
        used_parts.add(parts[-1].casefold())
    return parts


def _get_peak_memory_mib() -> float:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (1 << 20 if sys.platform == "darwin" else 1 << 10)
