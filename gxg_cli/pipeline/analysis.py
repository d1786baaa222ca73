"""The steps that all analyses share: check the inputs and outputs, then analyze each trait in turn."""

import functools
import json
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext
from dataclasses import replace
from importlib.util import find_spec
from typing import TYPE_CHECKING, Protocol

from threadpoolctl import threadpool_limits

from gxg_cli.checkpoint.file import CheckpointFile
from gxg_cli.checkpoint.input_digests import InputHasher
from gxg_cli.checkpoint.manager import CheckpointManager, build_manifest, list_stored_paths
from gxg_cli.config.analysis import AnalysisConfig
from gxg_cli.config.execution import ExecutionConfig
from gxg_cli.errors import GxgError, ResourceLimitError
from gxg_cli.io.grm import find_grm_paths
from gxg_cli.io.write_guard import get_file_versions, guard_outputs, watch_inputs
from gxg_cli.pipeline.cohort import Cohort
from gxg_cli.pipeline.context import AnalysisContext, SharedState
from gxg_cli.pipeline.output_layout import OutputLayout
from gxg_cli.pipeline.outputs import RunOutputs, get_command_line
from gxg_cli.pipeline.results import AnalysisResult
from gxg_cli.pipeline.study import StudyCollector
from gxg_cli.pipeline.trait_outcome import TraitOutcome
from gxg_cli.runtime.digests import compute_digest
from gxg_cli.runtime.progress import track_progress
from gxg_cli.runtime.resources import MIB, Resources, detect_resources
from gxg_cli.runtime.summary import (
    collect_summary,
    include_summary,
    message_formatter,
    record_detail,
    record_info,
    record_values,
)
from gxg_cli.runtime.threads import provide_idle_threads

if TYPE_CHECKING:
    from gxg_cli.runtime.dask_executor import DaskCluster


class Analysis(Protocol):
    """An analysis of one trait at a time. `stem` is that of its main table, and names it in stored files."""

    stem: str

    @property
    def config(self) -> AnalysisConfig:
        """The parameters that change its results."""
        ...

    def list_table_stems(self, execution: ExecutionConfig) -> list[str]:
        """Return the stems of the tables that `analyze_trait` writes."""
        ...

    def analyze_trait(self, context: AnalysisContext) -> None:
        """Analyze `context.cohort`, write its tables to `context.outputs`, and record its summary.

        A `GxgError` of no subclass means that this trait cannot be analyzed, though others may.
        """
        ...


class _TraitFailure(Exception):
    """Carries an `error` that concerns only one trait."""

    def __init__(self, error: GxgError) -> None:
        self.error = error


def run_analysis(
    analysis: Analysis, cohort: Cohort, execution: ExecutionConfig, shards: Sequence[CheckpointFile] = ()
) -> AnalysisResult:
    """Analyze each trait of `cohort`. With `shards`, their stored blocks take the place of the main scan."""
    if not isinstance(cohort, Cohort):
        raise TypeError(f"cohort must come from load_cohort or Cohort.from_arrays, not be {type(cohort)}.")
    with ExitStack() as stack:
        run = _AnalysisRun(analysis, cohort, execution, shards, stack)
        return run.analyze_study() if run.layout.is_study else run.analyze_single_trait()


class _AnalysisRun:
    """One run. Its locks, checkpoint and Dask connection last until `stack` closes."""

    def __init__(
        self,
        analysis: Analysis,
        cohort: Cohort,
        execution: ExecutionConfig,
        shards: Sequence[CheckpointFile],
        stack: ExitStack,
    ) -> None:
        self.analysis, self.cohort, self.execution = analysis, cohort, execution
        self.start_time = time.monotonic() - cohort.load_seconds
        config, trait_names = analysis.config, cohort.trait_names
        self.layout = OutputLayout(
            analysis.stem, analysis.list_table_stems(execution), trait_names, execution
        )
        self.options = cohort.config.to_dict() | config.to_dict() | execution.to_dict()
        resources = detect_resources(execution.threads, execution.memory)
        grm_paths = () if config.grm is None else find_grm_paths(config.grm)
        self.hasher = InputHasher(grm_paths)

        stack.enter_context(threadpool_limits(1))  # BLAS results change with its thread count.
        stack.enter_context(provide_idle_threads(resources.thread_count))
        stack.enter_context(watch_inputs({**cohort.genotype_versions, **get_file_versions(grm_paths)}))
        with collect_summary(silent=True) as self.shared_summary:
            _record_execution(execution, resources, shards)
            include_summary(cohort.summary)
            output_paths = [
                *([] if shards else list_stored_paths(execution, analysis.stem)),
                *self.layout.iter_paths(),
            ]
            input_paths = [*cohort.input_paths, *grm_paths, *config.list_input_files()]
            stack.enter_context(guard_outputs(output_paths, input_paths))
            manifest = build_manifest(analysis.stem, get_command_line(), cohort.config, config, execution)
            record_values(run_id=compute_digest(json.dumps([manifest.options, manifest.paths, trait_names])))
            self.checkpoints = CheckpointManager(manifest, execution, shards)
            self.checkpoints.check_traits(trait_names)
        dask_cluster = stack.enter_context(_connect_to_dask(execution))
        self.shared_state = SharedState(config, execution, resources, dask_cluster)
        stack.enter_context(self.checkpoints.manage_checkpoint(self.get_seconds))

    def get_seconds(self) -> float:
        return time.monotonic() - self.start_time

    def analyze_single_trait(self) -> AnalysisResult:
        (name,), outputs = self.cohort.trait_names, self.layout.create_run_outputs()
        with outputs.record_run(self.get_seconds) as summary, ExitStack() as stack:
            summary.options = self.options
            include_summary(self.shared_summary)
            try:
                is_new = self._analyze_trait(name, outputs)
            except _TraitFailure as failure:
                raise failure.error from failure.error.__cause__
            if self.layout.has_findings:
                study = StudyCollector(outputs, True, stack)
                study.add_trait(name, None, self.layout.create_outcome(outputs, summary))
                study.write_findings(self.analysis.config.alpha)
            self._record_output_path()
        if is_new:
            outputs.save_summary(summary)
        self.checkpoints.finish_trait(name, list(summary.files))
        return outputs.make_result(summary)

    def analyze_study(self) -> AnalysisResult:
        outputs, alpha = self.layout.create_run_outputs(), self.analysis.config.alpha
        with outputs.record_run(self.get_seconds) as summary, ExitStack() as stack:
            summary.options = self.options
            include_summary(
                self.shared_summary, silent=not self.layout.is_combined
            )  # Else each trait shows it.
            study = StudyCollector(outputs, self.layout.has_findings, stack)
            groups, errors = self.cohort.loader.group_traits()
            names = [name for group in groups for name in group]
            outcomes = self._iter_outcomes(groups)
            if self.layout.is_combined:
                outcomes = track_progress(outcomes, [1] * len(names), "Traits", "traits")
            for name, outcome in zip(names, outcomes, strict=True):
                if isinstance(outcome, GxgError):
                    errors[name] = outcome
                else:
                    study.add_trait(name, self.layout.get_file_part(name), outcome)
            if len(errors) == len(self.cohort.trait_names):
                raise next(iter(errors.values()))
            study.skipped_traits = {
                name: message_formatter.get()(str(error)) for name, error in errors.items()
            }
            study.record_summary(study.write_findings(alpha), alpha)
            self._record_output_path()
        outputs.save_summary(summary)
        locate_tables = functools.partial(self.layout.locate_trait_tables, study.traits["name"])
        return replace(outputs.make_result(summary), locate_trait_tables=locate_tables)

    def _iter_outcomes(self, groups: list[list[str]]) -> Iterator[TraitOutcome | GxgError]:
        for group in groups:
            for name in group:
                try:
                    yield self._process_study_trait(name, shares_genotypes=len(group) > 1)
                except _TraitFailure as failure:
                    self.checkpoints.release_trait()
                    yield GxgError(str(failure.error))  # Without the traceback, which holds the trait's data.

    def _process_study_trait(self, name: str, shares_genotypes: bool) -> TraitOutcome:
        outputs = self.layout.create_trait_outputs(name)
        with collect_summary(silent=self.layout.is_combined), outputs.record_run(self.get_seconds) as summary:
            summary.options = self.options
            include_summary(self.shared_summary)
            is_new = self._analyze_trait(name, outputs, shares_genotypes)
        if not is_new:
            record = self.checkpoints.load_outcome(name)
            return (
                TraitOutcome.from_record(*record) if record else self.layout.create_outcome(outputs, summary)
            )
        outputs.save_summary(summary)
        outcome = self.layout.create_outcome(outputs, summary)
        self.checkpoints.finish_trait(name, list(summary.files), outcome.encode_record())
        return outcome

    def _analyze_trait(self, name: str, outputs: RunOutputs, shares_genotypes: bool = False) -> bool:
        """Analyze one trait, and return True; or return False if an earlier attempt has finished it."""
        try:
            cohort = self.cohort.loader.load_cohort(name)
        except ResourceLimitError:
            raise
        except GxgError as error:
            raise _TraitFailure(error) from error
        checkpoint = self.checkpoints.open_trait_checkpoint(
            name, functools.partial(self.hasher.hash_inputs, cohort)
        )
        if self.checkpoints.has_finished(checkpoint):
            record_info("Nothing to do: this trait was finished earlier.")
            return False
        try:
            self.analysis.analyze_trait(
                self.shared_state.create_context(cohort, outputs, checkpoint, shares_genotypes)
            )
        except GxgError as error:
            if type(error) is GxgError:
                raise _TraitFailure(error) from error
            raise
        return True

    def _record_output_path(self) -> None:
        if path := self.checkpoints.output_path:
            record_info(f"Output: {path}")


def _record_execution(
    execution: ExecutionConfig, resources: Resources, shards: Sequence[CheckpointFile]
) -> None:
    memory_mib = resources.memory_bytes // MIB
    record_detail(f"Threads: {resources.thread_count}", thread_count=resources.thread_count)
    record_detail(f"Memory allowed: {memory_mib:,} MiB", allowed_memory_mib=memory_mib)
    if execution.parallel:
        record_info(f"Shard: {execution.parallel[0]} of {execution.parallel[1]}")
    if execution.scheduler:
        record_detail(f"Dask scheduler: {execution.scheduler}")
    if shards:
        seconds = sum(shard.seconds for shard in shards)
        record_info(f"Shards merged: {len(shards):,}", shard_count=len(shards))
        record_detail(f"Time of the shards: {seconds:.1f} s in all", shard_seconds=seconds)
        record_detail(f"Command of shard 1: {shards[0].manifest.command}")


def _connect_to_dask(execution: ExecutionConfig) -> AbstractContextManager[DaskCluster | None]:
    if execution.scheduler is None or execution.prepare:
        return nullcontext()
    if find_spec("distributed") is None:
        raise GxgError('`scheduler` needs the dask extra. In a clone of gxg, run: pip install ".[dask]"')
    from gxg_cli.runtime.dask_executor import DaskCluster

    return closing(DaskCluster(execution.scheduler))
