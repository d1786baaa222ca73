"""The outputs and the summary that span all traits of a run."""

import re
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from gxg_cli.data.schemas.base import TEXT
from gxg_cli.io.result_writer import TableWriter
from gxg_cli.pipeline.findings import FindingCollector
from gxg_cli.pipeline.outputs import RunOutputs
from gxg_cli.pipeline.trait_outcome import OVERVIEW_KEYS, TraitOutcome
from gxg_cli.runtime.summary import record_detail, record_info, record_values, record_warning

MAX_LISTED_TRAIT_COUNT = 10


class StudyCollector:
    """Collects the outcome of each trait. The combined tables are complete when `stack` closes."""

    def __init__(self, outputs: RunOutputs, has_findings: bool, stack: ExitStack) -> None:
        self.outputs, self._stack = outputs, stack
        self.skipped_traits: dict[str, str] = {}
        self.traits: dict[str, list[Any]] = {
            key: [] for key in ("name", "file_part", *OVERVIEW_KEYS, "warning_codes")
        }
        self._writers: dict[str, TableWriter] = {}
        self._warning_counts = Counter[str]()
        self._warning_examples: dict[str, str] = {}
        self._findings = None
        if has_findings:
            directory = Path(outputs.prefix).parent if outputs.prefix else None
            self._findings = FindingCollector(stack.enter_context(TemporaryFile(dir=directory)))  # noqa: SIM115

    def add_trait(self, name: str, file_part: str | None, outcome: TraitOutcome) -> None:
        """Append the trait's rows to the combined tables and to the findings."""
        values = outcome.overview | {
            "name": name,
            "file_part": file_part,
            "warning_codes": list(outcome.warnings),
        }
        for key, column in self.traits.items():
            column.append(values[key])
        self._warning_counts.update(outcome.warnings.keys())
        for code, message in outcome.warnings.items():
            self._warning_examples.setdefault(code, f"{name}: {message}")
        line_end = b"\t" + re.sub(r"[\t\r\n]", " ", name).encode(errors="backslashreplace") + b"\n"
        for schema, lines in outcome.tables:
            if schema.stem not in self._writers:
                table = self.outputs.open_table(schema.with_columns(TRAIT=TEXT))
                self._writers[schema.stem] = self._stack.enter_context(table)
            self._writers[schema.stem].write_lines(lines.replace(b"\n", line_end))
        if self._findings:
            self._findings.add_trait(outcome.finding_lines, outcome.finding_keys)

    def write_findings(self, alpha: float) -> int | None:
        """Write the findings, if the run has that table, and return the study-wide count of interactions."""
        return self._findings.write_table(self.outputs, alpha) if self._findings else None

    def record_summary(self, finding_count: int | None, alpha: float) -> None:
        """Record the closing summary of a run with several traits."""
        trait_count = len(self.traits["name"])
        if finding_count is not None:
            record_info(
                f"Study-wide findings: {finding_count:,} in {trait_count:,} traits "
                f"(P_ADJ_STUDY up to {alpha:g})",
                study_finding_count=finding_count,
            )
            record_info(
                f"Traits with a finding of their own: {sum(map(bool, self.traits['interaction_count'])):,}; "
                f"chance alone gives up to {alpha * trait_count:,.1f} on average"
            )
        counts = zip(self.traits["name"], self.traits["scale_dependent_count"], strict=True)
        if names := [name for name, count in counts if count]:
            listed = ", ".join(names[:MAX_LISTED_TRAIT_COUNT])
            record_info(
                f"Traits with a scale-dependent finding: {len(names):,} ({listed}); see P_RANK_NORMAL"
            )
        record_info(f"Traits analysed: {trait_count:,}", trait_count=trait_count)
        record_values(traits=self.traits, skipped_traits=self.skipped_traits)
        for code, count in self._warning_counts.items():
            record_warning(
                code, f"for {count:,} of {trait_count:,} traits, such as {self._warning_examples[code]}"
            )
        if self.skipped_traits:
            record_warning("traits_skipped", f"{len(self.skipped_traits):,} traits cannot be analysed.")
        for index, (name, cause) in enumerate(self.skipped_traits.items()):
            (record_info if index < MAX_LISTED_TRAIT_COUNT else record_detail)(
                f"Trait skipped: {name}: {cause}"
            )
