"""A run's checkpoint, shard and prepared files: which to read, whether they match, and which to write."""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from gxg_cli import __version__
from gxg_cli.checkpoint.file import CheckpointFile, CheckpointWriter, StoredTrait
from gxg_cli.checkpoint.format_v1 import (
    BACKGROUND_VALUE_NAME,
    UNSTORED_OPTIONS,
    RecordKey,
    RecordKind,
    encode_manifest,
)
from gxg_cli.checkpoint.manifest import RunManifest, list_input_differences
from gxg_cli.checkpoint.records import Record
from gxg_cli.checkpoint.revisions import STATISTICS_REVISION, has_outdated_results
from gxg_cli.checkpoint.store import TraitCheckpoint
from gxg_cli.config.analysis import AnalysisConfig
from gxg_cli.config.base import to_tuple
from gxg_cli.config.cohort import CohortConfig
from gxg_cli.config.execution import ExecutionConfig
from gxg_cli.errors import ExecutionError, GxgError
from gxg_cli.runtime.digests import compute_file_digest
from gxg_cli.runtime.summary import record_detail, record_info, record_warning

type EncodedOutcome = tuple[dict[str, Any], list[NDArray[Any]]]
type DigestProvider = Callable[[], dict[str, str]]

PREPARED_OPTIONS = ("background",)  # The input digests cover the others that shape a prepared file.
TRAITS_DIFFER = "the traits differ"


def list_stored_paths(execution: ExecutionConfig, analysis: str) -> list[Path]:
    """Return the path of the run's checkpoint, if any, and then that of its shard or prepared file."""
    prefix = execution.prefix
    if prefix is None:
        return []
    if execution.prepare:
        return [Path(f"{prefix}.{analysis}.prepared{suffix}") for suffix in (".checkpoint", "")]
    if execution.parallel:
        stem = f"{prefix}.{execution.parallel[0]}.{analysis}"
        return [Path(f"{stem}.checkpoint"), Path(f"{stem}.shard")]
    return [Path(f"{prefix}.{analysis}.checkpoint")]


def build_manifest(
    analysis: str, command: str, cohort: CohortConfig, config: AnalysisConfig, execution: ExecutionConfig
) -> RunManifest:
    """Describe a run. Only the files of `config` are hashed; the input digests cover those of `cohort`."""
    options = cohort.to_dict() | config.to_dict()
    options = {name: value for name, value in options.items() if name not in UNSTORED_OPTIONS}
    path_names = [*cohort.list_path_fields(), *config.list_path_fields()]
    file_digests: dict[str, str | None] = {}
    for name in config.list_path_fields():
        paths = [path for path in to_tuple(getattr(config, name)) if isinstance(path, Path)]
        if paths:
            file_digests[name] = compute_file_digest(paths) if all(map(Path.is_file, paths)) else None
    return RunManifest(
        release=__version__,
        analysis=analysis,
        command=command,
        shard=list(execution.parallel) if execution.parallel else None,
        # An explicit transform of "none" changes no value.
        options=options
        | {name: bool(options[name]) for name in path_names}
        | {"transform": cohort.transform or "none"},
        working_directory=str(Path.cwd()),
        paths={name: options[name] for name in path_names if options[name]},
        is_compressed=execution.gz,
        is_combined=execution.combine_traits,
        file_digests=file_digests,
        statistics_revision=STATISTICS_REVISION,
    )


class CheckpointManager:
    """Compares the stored files with `manifest` at once, and with each trait's inputs once they are loaded.

    Attributes
    ----------
    output_path
        The shard or prepared file that the run ends in, if any.
    previous_run
        The checkpoint, or the file at `output_path`, of an earlier attempt.
    shards
        In a merge, all shards in order.
    """

    def __init__(
        self, manifest: RunManifest, execution: ExecutionConfig, shards: Sequence[CheckpointFile] = ()
    ) -> None:
        self.manifest, self.execution, self.shards = manifest, execution, shards
        self.writer: CheckpointWriter | None = None
        self.output_path: Path | None = None
        self.previous_run: CheckpointFile | None = None
        self.prepared: CheckpointFile | None = None
        if execution.prefix is None:
            return
        prepared_path = Path(f"{execution.prefix}.{manifest.analysis}.prepared")
        if (execution.parallel or shards) and prepared_path.exists():
            self.prepared = CheckpointFile(prepared_path)
            self._check_prepared(manifest.list_differences(self.prepared.manifest, PREPARED_OPTIONS))
            self._discard_outdated_prepared_file()
        if shards:
            self._check_shards(manifest.list_differences(shards[0].manifest))
            self._check_shard_revisions()
        else:
            self._open_checkpoint(*list_stored_paths(execution, manifest.analysis))
        files = filter(None, [self.previous_run, self.prepared, *shards])
        if releases := {file.manifest.release for file in files} - {__version__}:
            record_warning(
                "other_release", f"part of this run's work was done by gxg {', '.join(sorted(releases))}."
            )

    def has_finished(self, checkpoint: TraitCheckpoint) -> bool:
        """Return True if the attempt that this run resumes completed the trait, with the same outputs."""
        record = checkpoint.previous_run and checkpoint.previous_run.finish_record
        if not (record and self.execution.resume):
            return False
        if self.output_path:
            return True
        metadata, directory = record.metadata, record.path.parent
        return (
            RecordKey.OUTCOME in metadata
            and metadata[RecordKey.IS_COMPRESSED] == self.execution.gz
            and metadata[RecordKey.IS_COMBINED] == self.execution.combine_traits
            and all((directory / name).exists() for name in metadata[RecordKey.TABLES])
        )

    def load_outcome(self, trait_name: str) -> EncodedOutcome | None:
        """Return what `finish_trait` stored for a trait that `has_finished`."""
        stored = self.previous_run and self.previous_run.traits[trait_name].finish_record
        assert stored
        record = stored.load_record()
        return (
            (record.metadata[RecordKey.OUTCOME], record.arrays)
            if RecordKey.OUTCOME in record.metadata
            else None
        )

    def check_traits(self, trait_names: Sequence[str]) -> None:
        """Raise `ExecutionError` if complete stored files hold a trait that is not among `trait_names`."""
        if self.shards and self.shards[0].traits.keys() - trait_names:
            self._check_shards([TRAITS_DIFFER])
        if self.previous_run and self._is_complete and self.previous_run.traits.keys() - trait_names:
            self._check_compatibility(self.previous_run.path, [TRAITS_DIFFER])

    def open_trait_checkpoint(self, trait_name: str, get_digests: DigestProvider) -> TraitCheckpoint:
        """Return the trait's stored records. `get_digests` runs only if its result is compared or saved."""
        get_digests = functools.cache(get_digests)
        if self.shards and trait_name not in self.shards[0].traits:
            self._check_shards([TRAITS_DIFFER])
        if self.previous_run and self._is_complete and trait_name not in self.previous_run.traits:
            self._check_compatibility(self.previous_run.path, [TRAITS_DIFFER])
        merged_shards = [shard.traits[trait_name] for shard in self.shards]
        if merged_shards:
            self._check_shards(list_input_differences(get_digests(), merged_shards[0].digests))
        shared_sources = [*merged_shards[:1], *self._get_prepared_traits(trait_name, get_digests)]
        previous = self._get_previous_trait(trait_name, get_digests)
        must_resume = self.execution.resume
        if previous and self.previous_run:
            record_info(f"Resumed from: {previous.inputs.path}")
            if self.previous_run.manifest.statistics_revision != STATISTICS_REVISION:
                # This release may choose the mixed model, which invalidates the stored blocks.
                previous.values.pop(BACKGROUND_VALUE_NAME, None)
                must_resume = False
        elif self.writer:
            keys: dict[str, str] = {RecordKey.KIND: RecordKind.INPUTS, RecordKey.TRAIT: trait_name}
            self.writer.add_record(lambda: Record({**keys, RecordKey.DIGESTS: get_digests()}))
            # So that a merge can tell an unfinished shard from a missing one.
            if self.execution.parallel and not self.writer.exists:
                self.writer.save_records()
        return TraitCheckpoint(
            trait_name,
            self.writer,
            previous,
            must_resume,
            shared_sources,
            self.execution.parallel,
            merged_shards,
        )

    def finish_trait(
        self, trait_name: str, table_names: list[str], outcome: EncodedOutcome | None = None
    ) -> None:
        """Record that the trait is complete, with its tables' file names and, in a study, its `outcome`."""
        if self.writer is None or (outcome is None and not self.output_path):
            return
        if not self.output_path:
            self.writer.discard_unsaved_results()
        metadata: dict[str, Any] = {
            RecordKey.KIND: RecordKind.FINISHED,
            RecordKey.TRAIT: trait_name,
            RecordKey.TABLES: table_names,
            RecordKey.IS_COMPRESSED: self.execution.gz,
            RecordKey.IS_COMBINED: self.execution.combine_traits,
        }
        record = (
            Record({**metadata, RecordKey.OUTCOME: outcome[0]}, outcome[1]) if outcome else Record(metadata)
        )
        self.writer.add_record(lambda: record)
        self.release_trait()

    def release_trait(self) -> None:
        """Create the trait's unsaved records, whose functions would keep its cohort in memory."""
        if self.writer:
            self.writer.create_unsaved_records()

    @contextmanager
    def manage_checkpoint(self, get_seconds: Callable[[], float]) -> Iterator[None]:
        """Save the checkpoint if the block is interrupted. Otherwise write `output_path`, and delete it."""
        writer, shard = self.writer, self.execution.parallel
        try:
            yield
            if writer and self.output_path:
                writer.write_final_file(self.output_path, not shard or shard[0] == 1, get_seconds())
        except BaseException as error:
            if writer and (writer.exists or not isinstance(error, Exception)):
                with suppress(OSError, GxgError):  # The first failure is the one to report.
                    writer.save_records()
            raise
        if writer:
            writer.delete_file()

    @property
    def _is_complete(self) -> bool:
        return self.previous_run is not None and self.previous_run.path == self.output_path

    def _open_checkpoint(self, checkpoint_path: Path, output_path: Path | None = None) -> None:
        self.output_path, previous = output_path, None
        try:
            if checkpoint_path.exists():
                previous = CheckpointFile(checkpoint_path, require_end_record=False)
            elif self.execution.resume and output_path and output_path.exists():
                previous = CheckpointFile(output_path)
        except GxgError:
            if self.execution.resume:
                raise
        if previous and self._check_compatibility(
            previous.path, self.manifest.list_differences(previous.manifest)
        ):
            if has_outdated_results(previous):
                record_warning(
                    "checkpoint_recomputed",
                    f"{_describe_outdated_file(previous)}. Its blocks are recomputed.",
                )
            else:
                self.previous_run = previous
        if not self._is_complete:
            self.writer = CheckpointWriter(checkpoint_path, encode_manifest(self.manifest), self.previous_run)

    def _get_previous_trait(self, trait_name: str, get_digests: DigestProvider) -> StoredTrait | None:
        stored = self.previous_run.traits.get(trait_name) if self.previous_run else None
        if stored and self._check_compatibility(
            stored.inputs.path, list_input_differences(get_digests(), stored.digests)
        ):
            return stored
        return None

    def _discard_outdated_prepared_file(self) -> None:
        """Keep an outdated prepared file only for the merge of shards of its own revision."""
        if self.prepared is None or not has_outdated_results(self.prepared):
            return
        if not self.shards:
            record_warning(
                "prepared_file_outdated",
                f"{_describe_outdated_file(self.prepared)}. Each shard recomputes its content until "
                "`prepare` is run again.",
            )
        elif self.shards[0].manifest.statistics_revision == self.prepared.manifest.statistics_revision:
            return
        self.prepared = None

    def _check_shard_revisions(self) -> None:
        """Raise if only some shards hold outdated results, and warn if all are of one earlier revision."""
        outdated_shards = [shard for shard in self.shards if has_outdated_results(shard)]
        if not outdated_shards:
            return
        if len({shard.manifest.statistics_revision for shard in self.shards}) > 1:
            paths = ", ".join(str(shard.path) for shard in outdated_shards)
            raise ExecutionError(
                f"These shards are from gxg {outdated_shards[0].manifest.release}, whose statistics may "
                f"differ from those of the other shards: {paths}. Run them again."
            )
        record_warning(
            "shards_outdated",
            f"{_describe_outdated_file(outdated_shards[0])}. All rows of the shards are merged; "
            "run the shards again for current results.",
        )

    def _check_compatibility(self, path: Path, differences: list[str]) -> bool:
        """Return True if `differences` is empty. Otherwise raise if resuming, or warn and return False."""
        if differences:
            problem = f"{path} is from another run: here, {'; '.join(differences)}."
            if self.execution.resume:
                raise ExecutionError(
                    f"{problem} Restore the inputs and options, or drop `resume` to start again."
                )
            record_warning("checkpoint_replaced", f"{problem} This run starts again, and replaces it.")
        return not differences

    def _get_prepared_traits(self, trait_name: str, get_digests: DigestProvider) -> list[StoredTrait]:
        if self.prepared:
            stored = self.prepared.traits.get(trait_name)
            self._check_prepared(
                list_input_differences(get_digests(), stored.digests) if stored else [TRAITS_DIFFER]
            )
        if self.prepared is None:
            return []
        record_detail(f"Prepared: {self.prepared.path}")
        return [self.prepared.traits[trait_name]]

    def _check_prepared(self, differences: list[str]) -> None:
        """Raise if there are `differences`. A merge only discards the prepared file, and recomputes it."""
        assert self.prepared
        if differences and not self.shards:
            raise ExecutionError(
                f"{self.prepared.path} is from another run: here, {'; '.join(differences)}. Run `prepare` "
                "again, or delete it."
            )
        self.prepared = None if differences else self.prepared

    def _check_shards(self, differences: list[str]) -> None:
        if differences:
            raise ExecutionError(
                f"This merge does not match {self.shards[0].path} and the other shards: here, "
                f"{'; '.join(differences)}. Give it the inputs and options that they had."
            )


def _describe_outdated_file(file: CheckpointFile) -> str:
    return (
        f"{file.path} was computed by gxg {file.manifest.release}, whose statistics for this analysis may "
        f"differ from those of gxg {__version__}"
    )
