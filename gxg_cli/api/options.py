"""The keyword arguments that all analyses accept."""

from collections.abc import Mapping
from typing import Any, BinaryIO, TypedDict

from gxg_cli.config.analysis import AnalysisConfig
from gxg_cli.config.base import PathArgument
from gxg_cli.config.execution import ExecutionConfig
from gxg_cli.errors import ConfigurationError


class AnalysisOptions(TypedDict, total=False):
    """The keyword arguments that all analyses accept.

    Attributes
    ----------
    background : {"auto", "polygenic", "none"}, default "auto"
        The model of relatedness and ancestry. With "auto", it is fitted if the tests are inflated.
    grm : path, optional
        The prefix of a relationship matrix in GCTA's or PLINK's format.
    alpha : float, default 0.05
        The family-wise error rate of the calls.
    threads, memory : int, optional
        The thread count, and the memory limit in MiB. By default, what the process is granted.
    out : path or binary stream, optional
        A prefix, under which the tables, the summary, the log and a checkpoint are written; or a stream that
        receives the main table. By default, the tables stay in memory.
    gz : bool, default False
        Compress the tables.
    combine_traits : bool, default False
        Write all traits to one table with a last column TRAIT, and no files for single traits.
    resume : bool, default False
        Continue an interrupted run with the same `out`.
    parallel : (int, int), optional
        Run shard K of N, from 1. `gxg merge` joins the shards.
    prepare : bool, default False
        Save what all shards have in common, and stop.
    scheduler : str, optional
        The address or the scheduler file of a Dask cluster that runs the scan.
    """

    background: str
    grm: PathArgument | None
    alpha: float
    threads: int | None
    memory: int | None
    out: PathArgument | BinaryIO | None
    gz: bool
    combine_traits: bool
    resume: bool
    parallel: tuple[int, int] | None
    prepare: bool
    scheduler: str | None


def create_configs[ConfigType: AnalysisConfig](
    config_type: type[ConfigType], arguments: Mapping[str, Any]
) -> tuple[ConfigType, ExecutionConfig]:
    """Validate the `arguments` of an API function, whose item "options" holds its `AnalysisOptions`."""
    options = arguments["options"]
    if unknown_names := sorted(options.keys() - AnalysisOptions.__optional_keys__):
        raise ConfigurationError(f"Unknown keyword argument: {', '.join(unknown_names)}.")
    return config_type.from_arguments({**arguments, **options}), ExecutionConfig.from_arguments(options)
