"""The entry point of the report: one page for one trait, or an overview and the pages that it links to."""

import re
from collections.abc import Iterator
from pathlib import Path

from gxg_cli.errors import GxgError
from gxg_cli.io.write_guard import guard_outputs
from gxg_cli.report.overview import OverviewSection, write_overview
from gxg_cli.report.page import write_page
from gxg_cli.report.result_loader import load_results
from gxg_cli.report.study import (
    ANALYSIS_STEMS,
    Study,
    find_parent_studies,
    list_tables,
    load_studies,
    load_trait_tables,
)

MAX_TRAIT_PAGE_COUNT = 20
OUTPUT_SUFFIX_PATTERN = (
    rf"\.(?:({'|'.join(ANALYSIS_STEMS)}|cells|tuning|findings)\.(?:tsv(?:\.gz)?|(?:study\.)?log|json)|html)?$"
)


def write_report(prefix_or_path: str, figure_format: str | None = None) -> Iterator[list[Path]]:
    """Write the report of an output prefix, or of the path of any output file.

    Yield the path of each page, followed by those of its plots if `figure_format` is set. The last page is
    the one to open.
    """
    suffix = re.search(OUTPUT_SUFFIX_PATTERN, prefix_or_path)
    candidates = [
        (prefix_or_path, None),
        *([(prefix_or_path[: suffix.start()], suffix[1])] if suffix else []),
    ]
    for prefix, requested_stem in candidates:
        stems_by_part, studies = list_tables(prefix), load_studies(prefix)
        own_stems = stems_by_part.pop("", set()).difference(*(study.combined_stems for study in studies))
        if own_stems and (not studies or requested_stem in own_stems):
            yield _write_trait_page(prefix, find_parent_studies(prefix), figure_format)
        elif studies or len(stems_by_part) > 1:
            yield from _write_study_pages(prefix, studies, stems_by_part, own_stems, figure_format)
        elif stems_by_part:
            yield _write_trait_page(f"{prefix}.{next(iter(stems_by_part))}", [], figure_format)
        elif any(study.combined_stems for study, _ in find_parent_studies(prefix)):
            yield _write_trait_page(prefix, find_parent_studies(prefix), figure_format)
        else:
            continue
        return
    raise GxgError(
        f"There is no {prefix_or_path}.pairs.tsv, .screen.tsv, .pathgxg.tsv or .gene_pairs.tsv. "
        "Give the prefix that you passed to `out`. Shards need gxg merge first."
    )


def _write_trait_page(prefix: str, parents: list[tuple[Study, str]], figure_format: str | None) -> list[Path]:
    with guard_outputs([Path(f"{prefix}.html")]):
        return write_page(prefix, load_results(prefix, parents), figure_format)


def _write_study_pages(
    prefix: str,
    studies: list[Study],
    stems_by_part: dict[str, set[str]],
    stale_stems: set[str],
    figure_format: str | None,
) -> Iterator[list[Path]]:
    sections = [OverviewSection(study.stem, study.traits, study) for study in studies]
    for stem, traits in load_trait_tables(prefix, stems_by_part, [study.stem for study in studies]).items():
        sections.append(OverviewSection(stem, traits))
    if not sections:
        raise GxgError(f"The traits under {prefix} have only cells tables. Give the prefix of one trait.")
    page_names: dict[str, str] = {}
    for section in sections:
        for part in section.traits_with_findings["file_part"].head(MAX_TRAIT_PAGE_COUNT):
            parents = [(study, part) for study in studies if study.has_trait(part)]
            has_tables = part in stems_by_part or any(study.combined_stems for study, _ in parents)
            if has_tables and part not in page_names:
                paths = _write_trait_page(f"{prefix}.{part}", parents, figure_format)
                page_names[part] = paths[0].name
                yield paths
    stale_names = [f"{Path(prefix).name}.{stem}.tsv" for stem in sorted(stale_stems)]
    with guard_outputs([Path(f"{prefix}.html")]):
        path = write_overview(prefix, sections, page_names, stale_names)
    yield [path]
