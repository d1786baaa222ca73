"""Which files a run writes, for one trait or for several."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from gxg_cli.config.execution import ExecutionConfig
from gxg_cli.data.schemas.base import TableSchema
from gxg_cli.data.schemas.pairs import FINDING_SCHEMA, PAIR_SCHEMA
from gxg_cli.data.schemas.screen import SCREEN_SCHEMA
from gxg_cli.errors import ConfigurationError
from gxg_cli.pipeline.findings import format_findings
from gxg_cli.pipeline.outputs import RunOutputs, make_file_name_parts
from gxg_cli.pipeline.results import WrittenTable
from gxg_cli.pipeline.trait_outcome import OVERVIEW_KEYS, TraitOutcome
from gxg_cli.runtime.summary import RunSummary

MAX_LISTED_TRAIT_COUNT = 20


class OutputLayout:
    """Assigns the tables of a run to PREFIX.TRAIT.*, or to combined tables under PREFIX.

    Attributes
    ----------
    is_study
        Whether the run has outputs of its own, apart from those of its traits.
    is_combined
        Whether each table holds all traits, with a last column TRAIT. Tables in memory always do.
    has_findings
        Whether the run writes the table of findings.
    """

    def __init__(
        self, stem: str, table_stems: Sequence[str], trait_names: Sequence[str], execution: ExecutionConfig
    ) -> None:
        self._execution, self._working_directory = execution, Path.cwd()
        self._stem = f"{stem}.prepared" if execution.prepare else stem
        self._prefix = (
            f"{execution.prefix}.{execution.parallel[0]}" if execution.parallel else execution.prefix
        )
        self.is_study = len(trait_names) > 1 or execution.combine_traits
        self.is_combined = execution.combine_traits or (self.is_study and execution.out is None)
        self.has_findings = stem == PAIR_SCHEMA.stem and execution.writes_tables and not execution.stream
        if self.is_study and execution.stream and not self.is_combined:
            listed = ", ".join(trait_names[:MAX_LISTED_TRAIT_COUNT])
            listed += ", ..." if len(trait_names) > MAX_LISTED_TRAIT_COUNT else ""
            raise ConfigurationError(
                f"There are {len(trait_names):,} traits ({listed}), and standard output takes one table. "
                "Choose one with `pheno_name`, pass `out` for a result each, or pass `combine_traits`."
            )
        if execution.stream:
            table_stems = [stem]
        elif self.is_combined:  # A screen that only selects anchors would have a row for each SNP and trait.
            table_stems = [each for each in table_stems if each == stem or each != SCREEN_SCHEMA.stem]
        self._trait_stems, self._finding_stems = list(table_stems), [FINDING_SCHEMA.stem] * self.has_findings
        self._has_trait_files = self.is_study and not self.is_combined
        self._file_parts = dict(zip(trait_names, make_file_name_parts(trait_names), strict=True))
        self._trait_schemas: dict[str, TableSchema] = {}

    def get_file_part(self, trait_name: str) -> str:
        """Return TRAIT in the file names PREFIX.TRAIT.* of a trait."""
        return self._file_parts[trait_name]

    def create_run_outputs(self) -> RunOutputs:
        """Return the outputs under PREFIX: those of the only trait, or those that span all traits."""
        return RunOutputs(
            self._stem,
            self._prefix,
            self._execution.stream,
            self._execution.gz,
            accepted_stems=[*([] if self._has_trait_files else self._trait_stems), *self._finding_stems],
            log_suffix="study.log" if self._has_trait_files else "log",
        )

    def create_trait_outputs(self, trait_name: str) -> RunOutputs:
        """Return the outputs of one of several traits: in memory if they are to be combined."""
        prefix = f"{self._prefix}.{self.get_file_part(trait_name)}" if self._has_trait_files else None
        stems = [*self._trait_stems, *self._finding_stems]
        return RunOutputs(self._stem, prefix, is_compressed=self._execution.gz, accepted_stems=stems)

    def iter_paths(self) -> Iterator[Path]:
        """Yield every file that the run writes, starting with those under PREFIX."""
        run_outputs = self.create_run_outputs()
        yield from run_outputs.list_paths(run_outputs.accepted_stems or ())
        for name in self._file_parts if self._has_trait_files else ():
            yield from self.create_trait_outputs(name).list_paths(self._trait_stems)

    def locate_trait_tables(self, trait_names: Sequence[str], stem: str) -> dict[str, WrittenTable]:
        """Return the file of each trait for the table `stem`; none if traits have no such files."""
        if not self._has_trait_files or stem not in self._trait_schemas:
            return {}
        paths = (self.create_trait_outputs(name).get_table_path(stem) for name in trait_names)
        tables = (WrittenTable(self._trait_schemas[stem], self._working_directory / path) for path in paths)
        return dict(zip(trait_names, tables, strict=True))

    def create_outcome(self, outputs: RunOutputs, summary: RunSummary) -> TraitOutcome:
        """Return what the run needs from a trait that has written `outputs`."""
        written = outputs.written_tables.values()
        self._trait_schemas |= {table.schema.stem: table.schema for table in written}
        tables = [(table.schema, table.read_lines()) for table in written] if self.is_combined else []
        warnings = {warning.code: warning.message for warning in reversed(summary.warnings)}
        findings = () if outputs.findings is None else format_findings(outputs.findings)
        return TraitOutcome({key: summary.get(key) for key in OVERVIEW_KEYS}, warnings, tables, *findings)
