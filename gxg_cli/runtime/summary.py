"""The structured summary of a run, and the functions that add to it.

Code at any layer calls `record_info`, `record_detail` or `record_warning`. Each call goes to the standard
`gxg` logger and to the summary that `collect_summary` made current. The log file and the report are rendered
from that summary.

Messages name parameters in backticks, as in "Pass `gap=0`". The command line rewrites them as flags.
"""

import logging
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple, Self

logger = logging.getLogger("gxg")

message_formatter: ContextVar[Callable[[str], str]] = ContextVar("message_formatter", default=str)


class LogMessage(NamedTuple):
    """One line of the log, with its `logging` level."""

    level: int
    text: str


@dataclass(frozen=True)
class RunWarning:
    """A warning, with a `code` that stays the same when its `message` is reworded."""

    code: str
    message: str


@dataclass
class RunSummary:
    """What a run counted, estimated and warned about. `summary[key]` is `summary.values[key]`.

    Attributes
    ----------
    values : dict
        Counts, thresholds and inflation factors, by the keys that docs/reference.md lists.
    warnings : list of RunWarning
    options : dict
        The value of each parameter.
    files : dict
        The SHA-256 digest of each table that the run wrote, by file name.
    messages : list of LogMessage
        The lines of the log.
    """

    values: dict[str, Any] = field(default_factory=dict)
    warnings: list[RunWarning] = field(default_factory=list)
    options: dict[str, Any] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)
    messages: list[LogMessage] = field(default_factory=list)

    def __getitem__(self, key: str) -> Any:
        return self.values[key]

    def get(self, key: str, default: Any = None) -> Any:
        """Return the value of `key`, or `default` if the run did not record it."""
        return self.values.get(key, default)

    def has_warning(self, code: str) -> bool:
        """Return True if the run gave a warning with this `code`."""
        return any(warning.code == code for warning in self.warnings)

    def render_log(self) -> str:
        """Return the text of the log file."""
        return "".join(f"{message.text}\n" for message in self.messages)

    def to_dict(self) -> dict[str, Any]:
        """Return the summary as built-in types that JSON can represent."""
        return asdict(self)

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        """Return the summary that `to_dict` converted."""
        return cls(
            values=data["values"],
            warnings=[RunWarning(**warning) for warning in data["warnings"]],
            options=data["options"],
            files=data["files"],
            messages=[LogMessage(*message) for message in data["messages"]],
        )


class _Collector(NamedTuple):
    summary: RunSummary
    is_silent: bool


_collector: ContextVar[_Collector | None] = ContextVar("collector", default=None)


@contextmanager
def collect_summary(silent: bool = False) -> Iterator[RunSummary]:
    """Yield a new summary that receives everything recorded in the block, in place of the current one.

    With `silent`, messages reach the logger only when the summary is passed to `include_summary`.
    """
    outer, summary = _collector.get(), RunSummary()
    with _collector.set(_Collector(summary, silent or bool(outer and outer.is_silent))):
        yield summary


def include_summary(summary: RunSummary, silent: bool = False) -> None:
    """Add the values, warnings and messages of `summary` to the current one, and log unless `silent`."""
    collector = _collector.get()
    if collector:
        collector.summary.values |= summary.values
        collector.summary.warnings += summary.warnings
        collector.summary.messages += summary.messages
    if not silent and not (collector and collector.is_silent):
        for level, text in summary.messages:
            logger.log(level, "%s", text)


def record_values(**values: Any) -> None:
    """Add `values` to the summary without a line in the log."""
    include_summary(RunSummary(_to_builtin(values)))


def record_detail(message: str, /, **values: Any) -> None:
    """Add `values` to the summary, and `message` to the log file."""
    include_summary(RunSummary(_to_builtin(values), messages=[_make_message(logging.DEBUG, message)]))


def record_info(message: str, /, **values: Any) -> None:
    """Add `values` to the summary, and `message` to the log file and to standard error."""
    include_summary(RunSummary(_to_builtin(values), messages=[_make_message(logging.INFO, message)]))


def record_warning(code: str, message: str) -> None:
    """Add a warning to the summary, to the log file and to standard error. `code` is in snake case."""
    warning = RunWarning(code, message_formatter.get()(message))
    line = LogMessage(logging.WARNING, f"Warning: {warning.message}")
    include_summary(RunSummary(warnings=[warning], messages=[line]))


def _make_message(level: int, text: str) -> LogMessage:
    return LogMessage(level, message_formatter.get()(text))


def _to_builtin(value: Any) -> Any:
    """Convert NumPy values to built-in types, and NaN and infinities to None."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, dict):
        return {key: _to_builtin(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_to_builtin(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
