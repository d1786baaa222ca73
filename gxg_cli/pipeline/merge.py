"""The merge of a run's shards into the tables of a single run."""

import glob
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from gxg_cli.checkpoint.file import CheckpointFile
from gxg_cli.checkpoint.format_v1 import GENE_PAIR_ANALYSIS_NAME, PAIR_ANALYSIS_NAME, SCREEN_ANALYSIS_NAME
from gxg_cli.checkpoint.manifest import RunManifest
from gxg_cli.config.cohort import CohortConfig
from gxg_cli.config.execution import ExecutionConfig
from gxg_cli.config.gene_pairs import GenePairScanConfig
from gxg_cli.config.pairs import PairScanConfig
from gxg_cli.config.screen import ScreenConfig
from gxg_cli.errors import ConfigurationError, GxgError
from gxg_cli.io.text import STANDARD_INPUT
from gxg_cli.pipeline.analysis import Analysis, run_analysis
from gxg_cli.pipeline.cohort import open_cohort
from gxg_cli.pipeline.gene_pairs import GenePairScanAnalysis
from gxg_cli.pipeline.pairs import PairAnalysis
from gxg_cli.pipeline.results import AnalysisResult
from gxg_cli.pipeline.screen import ScreenAnalysis
from gxg_cli.runtime.resources import detect_resources

ANALYSIS_FACTORIES: dict[str, Callable[[Mapping[str, Any]], Analysis]] = {
    SCREEN_ANALYSIS_NAME: lambda options: ScreenAnalysis(ScreenConfig.from_arguments(options)),
    PAIR_ANALYSIS_NAME: lambda options: PairAnalysis(PairScanConfig.from_arguments(options), is_merge=True),
    GENE_PAIR_ANALYSIS_NAME: lambda options: GenePairScanAnalysis(GenePairScanConfig.from_arguments(options)),
}


def merge_shards(shards: Sequence[CheckpointFile], overrides: Mapping[str, Any]) -> AnalysisResult:
    """Write the tables of `shards`. `overrides` hold `out`, and replace options that the shards stored."""
    for name in filter(overrides.get, ("parallel", "prepare", "resume")):
        raise ConfigurationError(f"`{name}` is for the shards, not for their merge. Drop it.")
    manifest = shards[0].manifest
    options = _restore_options(manifest, overrides) | dict(overrides)
    execution = ExecutionConfig.from_arguments(options)
    analysis = ANALYSIS_FACTORIES[manifest.analysis](options)
    resources = detect_resources(execution.threads, execution.memory)
    cohort = open_cohort(
        CohortConfig.from_arguments({"temp_dir": execution.output_directory} | options), resources
    )
    return run_analysis(analysis, cohort, execution, shards)


def _restore_options(manifest: RunManifest, overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Return the shards' options by parameter name, with paths that are valid in this process."""
    options = {name: value for name, value in manifest.options.items() if value is not False}
    for name, paths in manifest.paths.items():
        if name == "screen":
            options[name] = STANDARD_INPUT  # Never read: the first shard holds the anchors that it gave.
        elif name in overrides:
            continue
        elif isinstance(paths, list):
            options[name] = [_locate_input(name, path, manifest.working_directory) for path in paths]
        else:
            options[name] = _locate_input(name, paths, manifest.working_directory)
    options["legacy_genotypes"] = manifest.statistics_revision == 1  # Release 0.1.0 read no dosages.
    return options | {"gz": manifest.is_compressed, "combine_traits": manifest.is_combined}


def _locate_input(name: str, path_text: str, shard_directory: str) -> str:
    """Resolve a file or prefix against the shards' working directory or, if that has moved, this one."""
    for path in (Path(shard_directory, path_text), Path(path_text)):
        if path.is_file() or any(path.parent.glob(f"{glob.escape(path.name)}.*")):
            return str(path)
    raise GxgError(
        f"The shards read `{name}` {Path(shard_directory, path_text)}, which is not there now. Add `{name}` "
        "with its present path to this command."
    )
