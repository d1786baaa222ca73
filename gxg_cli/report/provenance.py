"""The run that wrote a result table: its summary, and whether the table still has the recorded digest."""

import gzip
import hashlib
import json
import zlib
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import polars as pl

from gxg_cli.errors import make_file_error
from gxg_cli.io.run_log import convert_legacy_lines, read_legacy_log
from gxg_cli.runtime.summary import RunSummary


@dataclass(frozen=True)
class Run:
    """A run's summary and the file that holds it. Without `path`, the run is unknown and `summary` empty."""

    summary: RunSummary = field(default_factory=RunSummary)
    path: Path | None = field(default=None, compare=False)


@dataclass(frozen=True)
class TableFile:
    """A result table, with the digests of its bytes and of their decompressed form."""

    path: Path
    digests: frozenset[str] = frozenset()
    run: Run = field(default_factory=Run)

    def is_output_of(self, run: Run) -> bool:
        """Return True if `run` recorded this table's digest, under any file name."""
        return not self.digests.isdisjoint(run.summary.files.values())

    @property
    def is_modified(self) -> bool:
        """Whether the table differs from the one that `run` wrote. Release 0.1.0 recorded no digests."""
        return bool(self.run.summary.files) and not self.is_output_of(self.run)

    def may_belong_to(self, run: Run) -> bool:
        """Return False if the digests or this table's own summary show that another run wrote it."""
        return self.is_output_of(run) or not (self.run.path and run.path) or self.run == run

    def with_run(self, run: Run) -> TableFile:
        """Return this table attributed to `run`."""
        return replace(self, run=run)


type LoadedTable = tuple[TableFile, pl.DataFrame]


def find_table_path(prefix: str, stem: str) -> Path | None:
    """Return the newer of `prefix.stem.tsv` and `prefix.stem.tsv.gz`, or None if neither exists."""
    paths = [path for suffix in ("", ".gz") if (path := Path(f"{prefix}.{stem}.tsv{suffix}")).is_file()]
    return max(paths, key=lambda path: path.stat().st_mtime_ns, default=None)


def find_table_file(prefix: str, stem: str, log_stem: str | None = None) -> TableFile | None:
    """Return the table `stem` under `prefix` with its run, or None if there is no such table.

    The run is that of `prefix.stem.json` if the digest matches. Otherwise a log of release 0.1.0,
    `prefix.log_stem.log`, takes precedence: that release replaces tables and leaves the JSON file behind.
    """
    if not (path := find_table_path(prefix, stem)):
        return None
    table = TableFile(path, _compute_digests(path), read_run(Path(f"{prefix}.{stem}.json")))
    if table.is_output_of(table.run):
        return table
    legacy_run = read_legacy_run(Path(f"{prefix}.{log_stem or stem}.log"))
    return table.with_run(legacy_run) if legacy_run.path else table


def read_legacy_run(path: Path) -> Run:
    """Read the log at `path`; return an unknown run unless release 0.1.0 wrote it."""
    return Run(summary, path) if (summary := read_legacy_log(path)) else Run()


def read_run(path: Path) -> Run:
    """Read the JSON summary at `path`; return an unknown run if there is no such file."""
    if not path.is_file():
        return Run()
    try:
        summary = RunSummary.from_dict(json.loads(path.read_bytes()))
    except (ValueError, KeyError, TypeError) as error:
        raise make_file_error(path, "it is not a run summary of gxg. Restore or delete it.") from error
    if "background" not in summary.values:
        # A shard or checkpoint of release 0.1.0 stores the diagnostics of its model only as log lines.
        legacy = convert_legacy_lines(message.text for message in summary.messages)
        known_messages = {warning.message for warning in summary.warnings}
        summary.values = legacy.values | summary.values
        summary.warnings += [warning for warning in legacy.warnings if warning.message not in known_messages]
    return Run(summary, path)


def _compute_digests(path: Path) -> frozenset[str]:
    with path.open("rb") as file:
        digests = {hashlib.file_digest(file, "sha256").hexdigest()}
    if path.suffix == ".gz":
        # The table's reader reports a damaged file.
        with suppress(OSError, EOFError, zlib.error), gzip.open(path) as decompressed:
            digests.add(hashlib.file_digest(decompressed, "sha256").hexdigest())
    return frozenset(digests)
