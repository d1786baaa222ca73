"""The largest inputs accepted. Each lies well above what studies bring."""

from pathlib import Path

from gxg_cli.errors import ResourceLimitError

MAX_SAMPLES = 5_000_000
MAX_VARIANTS = 100_000_000
MAX_TRAITS = 100_000
MAX_COVARIATE_COLUMNS = 1_000  # A categorical covariate counts once for each level but the first.


def check_limit(limit: int, count: int, item_label: str, path: str | Path, hint: str) -> None:
    """Raise `ResourceLimitError` if the `count` of items in the file `path` exceeds `limit`."""
    if count > limit:
        raise ResourceLimitError(f"{path}: it holds more {item_label} than the limit of {limit:,}. {hint}")
