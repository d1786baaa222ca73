"""Loading of the input files into one cohort for each trait."""

import functools
import hashlib
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gxg_cli.config.cohort import CohortConfig
from gxg_cli.data.chromosomes import build_number_aliases, normalize_chromosome_name
from gxg_cli.data.cohort import GenotypeSource, TraitCohort, VariantTable
from gxg_cli.errors import ConfigurationError, GxgError
from gxg_cli.io.sample_matching import ABSENT_ROW, match_required_rows
from gxg_cli.io.sample_reader import read_sample_table
from gxg_cli.io.sample_table import SampleTable
from gxg_cli.loading.column_selection import select_covariates, select_traits
from gxg_cli.loading.columns import MatchedTable
from gxg_cli.loading.conditioning import load_condition_covariates
from gxg_cli.loading.covariates import (
    Covariate,
    CovariateMatrix,
    TooFewSamplesError,
    build_covariate_matrix,
    drop_separated_categories,
    parse_covariate,
)
from gxg_cli.loading.merged_fileset import MergedFileset
from gxg_cli.loading.sample_filters import filter_samples
from gxg_cli.loading.sex import infer_sex
from gxg_cli.loading.trait import Trait, parse_trait, transform_trait
from gxg_cli.loading.variant_filters import VariantFilter
from gxg_cli.runtime.resources import Resources
from gxg_cli.runtime.summary import RunSummary, collect_summary, include_summary, record_detail, record_info

SEX_LEVELS = ["unknown", "male", "female"]  # Indexed by the sex codes of a .fam.
MAX_CACHE_BYTES = 1 << 26  # For each cache of sample sets, which always holds at least one entry.
CACHED_BYTES_PER_VARIANT, CACHED_BYTES_PER_SAMPLE = 120, 100


class TraitGroups(NamedTuple):
    """The traits of a run, grouped so that loading them in this order filters the variants once per group.

    Attributes
    ----------
    groups : list of list of str
        Traits with equal samples, covariates and type, in order of first appearance.
    errors : dict
        The error of each trait that cannot be analyzed, by name. These traits are in no group.
    """

    groups: list[list[str]]
    errors: dict[str, GxgError]


@dataclass(frozen=True)
class InputArrays:
    """Inputs in memory, which take the place of the files in a `CohortConfig`."""

    fileset: MergedFileset
    traits: SampleTable
    covariates: SampleTable | None


class _TraitData(NamedTuple):
    sample_key: bytes  # The sample indices among the candidates, in a hashable form.
    excluded_covariate: str | None  # The covariate that is the trait's own column.
    values: NDArray[np.float64]
    is_binary: bool
    covariates: CovariateMatrix


class _SampleSetData(NamedTuple):
    sample_ids: list[tuple[str, str]]
    variants: VariantTable
    genotypes: GenotypeSource
    load_autosomal_genotypes: Callable[[], tuple[VariantTable, GenotypeSource]]
    excluded_variants: pl.DataFrame


class CohortLoader:
    """The inputs of a run, read once for all its traits. The constructor makes no pass over the genotypes.

    Candidate samples are those that pass `keep` and `remove`. Each trait analyzes the candidates that have
    its value and all covariates. Recently loaded sample sets are cached, so the cohorts of traits with the
    same samples share their `variants`, `genotypes`, `covariates` and `sample_ids` objects.
    Do not modify those. Instances are not thread-safe.
    """

    def __init__(self, config: CohortConfig, resources: Resources, arrays: InputArrays | None = None) -> None:
        self.config, self.resources = config, resources
        if not (config.covar or (arrays and arrays.covariates)) and (
            config.covar_name or config.covar_categorical
        ):
            raise ConfigurationError(
                "`covar_name` and `covar_categorical` select columns of `covar`. Pass it too."
            )
        self._fileset = arrays.fileset if arrays else MergedFileset(config, resources)
        self._sample_mask = filter_samples(self._fileset, config)
        self._candidate_indices = np.flatnonzero(self._sample_mask.is_kept)
        self._variant_filter = VariantFilter(self._fileset, config, resources.thread_count)
        self._mind_failures: NDArray[np.bool_] | None = None

        samples = self._fileset.samples
        trait_table = (
            arrays.traits if arrays else read_sample_table(config.pheno, samples) if config.pheno else samples
        )
        self._is_fileset_trait = trait_table is samples
        self._is_shared_table = bool(config.covar and config.covar.samefile(trait_table.path))
        self.trait_names = select_traits(trait_table, config, self._is_fileset_trait, self._is_shared_table)
        self._traits = self._match_table(trait_table, "Trait")
        self._check_case_values()
        covariate_table = read_sample_table(config.covar, samples, "COVAR") if config.covar else None
        self._covariates = self._load_covariates(arrays.covariates if arrays else covariate_table)
        self._incomplete_covariates = [each for each in self._covariates if np.isnan(each.values).any()]

        sample_count, variant_count = len(self._candidate_indices), len(self._variant_filter.variants)
        column_count = sum(len(covariate.levels or "1") for covariate in self._covariates)
        self._get_covariate_matrix = _cache_with_summary(
            self._build_covariates, 16 * sample_count * (column_count + 1)
        )
        self._get_sample_set = _cache_with_summary(
            self._load_sample_set,
            CACHED_BYTES_PER_VARIANT * variant_count + CACHED_BYTES_PER_SAMPLE * sample_count,
        )

    @property
    def paths(self) -> list[Path]:
        """The input files."""
        config = self.config
        lists = (*config.keep, *config.remove, *config.extract, *config.exclude, *config.condition_list)
        return [*self._fileset.paths, *filter(None, (config.pheno, config.covar)), *lists]

    @property
    def has_trait_intervals(self) -> bool:
        """Whether the cohorts have a `trait_interval`."""
        return self._traits.table.intervals is not None

    def group_traits(self) -> TraitGroups:
        """Check and group all traits, without recording anything. Only `mind` makes this read genotypes."""
        self._apply_mind()
        groups: dict[Hashable, list[str]] = {}
        errors = {}
        for name in self.trait_names:
            try:
                with collect_summary(silent=True):
                    trait = self._prepare_trait(name)
            except GxgError as error:
                errors[name] = type(error)(
                    *error.args
                )  # Without the traceback, which holds the trait's data.
            else:
                key = hashlib.sha256(trait.sample_key).digest(), trait.excluded_covariate, trait.is_binary
                groups.setdefault(key, []).append(name)
        return TraitGroups(list(groups.values()), errors)

    def load_cohort(self, trait_name: str) -> TraitCohort:
        """Return the cohort of one trait. A `GxgError` for this trait does not affect the others."""
        self._apply_mind()
        trait = self._prepare_trait(trait_name)
        return TraitCohort(
            trait_name=trait_name,
            trait=trait.values,
            is_binary=trait.is_binary,
            covariates=trait.covariates.values,
            covariate_names=trait.covariates.names,
            trait_interval=self.get_trait_interval(trait_name),
            condition_ids=self._condition_ids,
            **self._get_sample_set(trait.sample_key)._asdict(),
        )

    def get_trait_interval(self, trait_name: str) -> tuple[str, int, int] | None:
        """Return the chromosome, first and last base pair of a trait's gene, if `pheno` is a BED file."""
        table = self._traits.table
        if table.intervals is None:
            return None
        chromosome, start, end = table.intervals.row(table.columns[trait_name])
        chromosome = normalize_chromosome_name(chromosome)
        aliases = build_number_aliases(self._variant_filter.chromosomes.autosome_count)
        return aliases.get(chromosome, chromosome), start, end

    def _match_table(self, table: SampleTable, role: str) -> MatchedTable:
        samples = self._fileset.samples
        rows = (
            np.arange(len(table.iids)) if table.iids is samples.iids else match_required_rows(samples, table)
        )
        match_count = np.count_nonzero(rows != ABSENT_ROW)
        record_detail(
            f"{role} file: {table.path} ({len(table.iids):,} rows, of which {match_count:,} match a sample)"
        )
        return MatchedTable(table, rows[self._candidate_indices], self.config.missing_value)

    def _load_covariates(self, table: SampleTable | None) -> list[Covariate]:
        covariates = []
        if table is not None:
            trait_indices = {
                self._traits.table.columns[name] for name in self.trait_names if self._is_shared_table
            }
            selection = select_covariates(table, self.config, trait_indices)
            matched = self._match_table(table, "Covariate")
            covariates = [
                parse_covariate(matched.read_column(name), flag) for name, flag in selection.items()
            ]
        if self._variant_filter.includes_x:
            sex = infer_sex(self._fileset, self._variant_filter.chromosomes)[self._candidate_indices]
            hint = "It is added for chromosome X: exclude that with `chr`."
            covariates.append(
                Covariate("SEX", sex.astype(float), SEX_LEVELS, is_implicit=True, removal_hint=hint)
            )
        conditions = load_condition_covariates(self._variant_filter, self.config, self._candidate_indices)
        self._condition_ids = [covariate.name for covariate in conditions]
        return covariates + conditions

    def _apply_mind(self) -> None:
        """Make the genotype pass for `mind` if it is pending."""
        if self.config.mind is not None and self._mind_failures is None:
            self._mind_failures = self._variant_filter.find_mind_failures(
                self._candidate_indices, self.config.mind
            )

    def _parse_trait(self, name: str) -> Trait:
        column = self._traits.read_column(name)
        return parse_trait(column, self.config.trait, self._is_fileset_trait, self.config.case_value)

    def _check_case_values(self) -> None:
        """Raise an error if a `case_value` applies to no trait."""
        unused_values = set(self.config.case_value)
        for name in self.trait_names:
            if not unused_values:
                return
            try:
                with collect_summary(silent=True):
                    unused_values -= {self._parse_trait(name).case_value}
            except GxgError:
                if len(self.trait_names) == 1:
                    raise
        if unused_values:
            raise self._traits.table.make_error(
                f"no binary trait has the value of `case_value={min(unused_values)}`."
            )

    def _prepare_trait(self, name: str) -> _TraitData:
        trait = self._parse_trait(name)
        is_own_covariate = self._is_shared_table and any(each.name == name for each in self._covariates)
        excluded_covariate = name if is_own_covariate else None
        indices = self._select_complete_samples(trait, excluded_covariate)
        if np.ptp(trait.values[indices]) == 0:
            raise trait.column.make_error(
                f"is constant in the {len(indices):,} remaining samples. Check the filters and covariates."
            )
        if trait.is_binary:
            covariates = [each for each in self._covariates if each.name != excluded_covariate]
            indices = drop_separated_categories(covariates, trait.values, indices, name)
        values = transform_trait(trait, indices, self.config.transform)
        sample_key = indices.tobytes()
        try:
            matrix = self._get_covariate_matrix((sample_key, excluded_covariate))
        except TooFewSamplesError as error:
            raise GxgError(f"{name} {error}") from None
        matrix.check_trait(values, name)

        trait_type = "binary" if trait.is_binary else "quantitative"
        record_info(f"Trait: {name} ({trait_type})", trait_name=name, is_binary=trait.is_binary)
        record_info(
            f"Samples analysed: {len(values):,} of {len(self._fileset.sex):,}", sample_count=len(values)
        )
        if trait.is_binary:
            cases, controls = int(values.sum()), int((1 - values).sum())
            record_info(
                f"Cases and controls: {cases:,} and {controls:,}", case_count=cases, control_count=controls
            )
        return _TraitData(sample_key, excluded_covariate, values, trait.is_binary, matrix)

    def _select_complete_samples(self, trait: Trait, excluded_covariate: str | None) -> NDArray[np.intp]:
        """Return the indices of the candidates that pass `mind` and have the trait and all covariates."""
        exclusions = [] if self._mind_failures is None else [("by `mind`", self._mind_failures)]
        exclusions += [
            (f"for being absent from {self._traits.table.path}", self._traits.row_indices == ABSENT_ROW),
            ("for a missing trait", np.isnan(trait.values)),
        ]
        exclusions += [
            (f"for lacking the covariate {covariate.name}", np.isnan(covariate.values))
            for covariate in self._incomplete_covariates
            if covariate.name != excluded_covariate
        ]
        mask, is_kept = self._sample_mask.copy(), np.ones(len(trait.values), bool)
        for reason, is_excluded in exclusions:
            mask.exclude_items(reason, is_excluded[is_kept])
            is_kept &= ~is_excluded
        return np.flatnonzero(is_kept)

    def _build_covariates(self, key: tuple[bytes, str | None]) -> CovariateMatrix:
        sample_key, excluded_covariate = key
        covariates = [each for each in self._covariates if each.name != excluded_covariate]
        return build_covariate_matrix(covariates, np.frombuffer(sample_key, np.intp), self.resources)

    def _load_sample_set(self, sample_key: bytes) -> _SampleSetData:
        indices, variant_filter = (
            self._candidate_indices[np.frombuffer(sample_key, np.intp)],
            self._variant_filter,
        )
        variants, genotypes = variant_filter.apply_filters(indices)
        return _SampleSetData(
            self._fileset.get_sample_ids(indices),
            variants,
            genotypes,
            functools.cache(lambda: variant_filter.load_autosomal_genotypes(indices)),
            variant_filter.get_excluded_variants(genotypes),
        )


def _cache_with_summary[Key: Hashable, Value](
    compute: Callable[[Key], Value], entry_bytes: int
) -> Callable[[Key], Value]:
    """Return `compute` with an LRU cache. Each call records again what the computation recorded."""

    @functools.lru_cache(max(1, MAX_CACHE_BYTES // entry_bytes))
    def compute_silently(key: Key) -> tuple[Value, RunSummary]:
        with collect_summary(silent=True) as summary:
            return compute(key), summary

    def get_value(key: Key) -> Value:
        value, summary = compute_silently(key)
        include_summary(summary)
        return value

    return get_value


def load_genotypes(
    config: CohortConfig, resources: Resources
) -> tuple[list[tuple[str, str]], VariantTable, GenotypeSource]:
    """Return the sample IDs, variants and genotypes that pass the filters, for work without a trait."""
    fileset = MergedFileset(config, resources)
    mask = filter_samples(fileset, config)
    variant_filter = VariantFilter(fileset, config, resources.thread_count)
    if config.mind is not None:
        mask.exclude_items(
            "by `mind`", variant_filter.find_mind_failures(np.flatnonzero(mask.is_kept), config.mind)
        )
    sample_indices = np.flatnonzero(mask.is_kept)
    return fileset.get_sample_ids(sample_indices), *variant_filter.apply_filters(sample_indices)
