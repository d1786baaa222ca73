"""Expected failures. A message gives the cause and the fix, and names parameters in backticks."""

from os import PathLike


class GxgError(Exception):
    """The base class. The command line shows the message without a traceback, and exits with status 1."""


class ConfigurationError(GxgError, ValueError):
    """An argument is invalid, or contradicts another. The command line exits with status 2."""


class InputFileError(GxgError):
    """An input file is malformed or ambiguous."""


class ResourceLimitError(GxgError):
    """A job exceeds the available memory or disk space, or a documented size limit."""


class ExecutionError(GxgError):
    """A run cannot proceed, whatever the trait: an output, a stored file or a Dask cluster is at fault."""


def make_file_error(path: str | PathLike[str], problem: str, line: int | None = None) -> InputFileError:
    """Return the error for a `problem` in the file `path`, at the line number `line` if that is known."""
    location = f"{path}, line {line}" if line is not None else f"{path}"
    return InputFileError(f"{location}: {problem}")
