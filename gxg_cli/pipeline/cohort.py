"""The public cohort: genotypes, covariates and any number of traits."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from numpy.typing import ArrayLike

from gxg_cli.config.cohort import CohortConfig
from gxg_cli.config.execution import ExecutionConfig
from gxg_cli.data.cohort import TraitCohort
from gxg_cli.errors import ConfigurationError
from gxg_cli.io.array_file import make_array_fileset
from gxg_cli.io.write_guard import FileVersions, get_file_versions, watch_inputs
from gxg_cli.loading.array_inputs import (
    ColumnsArgument,
    convert_columns,
    convert_genotypes,
    convert_samples,
    convert_variants,
)
from gxg_cli.loading.cohort_loader import CohortLoader, InputArrays, TraitGroups
from gxg_cli.loading.input_paths import find_fileset_files
from gxg_cli.loading.merged_fileset import MergedFileset
from gxg_cli.runtime.resources import Resources, detect_resources
from gxg_cli.runtime.summary import RunSummary, collect_summary

FILE_INPUT_PARAMETERS = {"bfile", "pfile", "vcf", "bgen", "sample", "pheno", "covar", "legacy_genotypes"}


class TraitLoader(Protocol):
    """Selects, for each trait, the samples and variants that pass the filters."""

    @property
    def trait_names(self) -> list[str]:
        """The names of the traits, in order."""
        ...

    def group_traits(self) -> TraitGroups:
        """Return the traits grouped by their samples, and the errors of those that cannot be analyzed."""
        ...

    def load_cohort(self, trait_name: str) -> TraitCohort:
        """Return the data of one trait."""
        ...


@dataclass(frozen=True)
class Cohort:
    """Genotypes, covariates and traits, from `gxg_cli.load_cohort` or `Cohort.from_arrays`.

    Genotypes stay in their files. The filters run when a trait is analyzed, since each trait has its own
    samples.

    Attributes
    ----------
    summary : RunSummary
        What loading counted and warned about. Each analysis includes it in its own summary.
    """

    loader: TraitLoader = field(repr=False)
    config: CohortConfig = field(default_factory=CohortConfig, repr=False)
    summary: RunSummary = field(default_factory=RunSummary, repr=False)
    input_paths: Sequence[Path] = field(default=(), repr=False)
    genotype_versions: FileVersions = field(default_factory=dict, repr=False)
    load_seconds: float = field(default=0.0, repr=False)

    @property
    def trait_names(self) -> list[str]:
        """The names of the traits, in order."""
        return self.loader.trait_names

    @classmethod
    def from_arrays(
        cls,
        genotypes: ArrayLike,
        traits: ColumnsArgument,
        covariates: ColumnsArgument | None = None,
        *,
        sample_ids: ArrayLike | None = None,
        sex: ArrayLike | None = None,
        variant_ids: ArrayLike | None = None,
        chromosomes: ArrayLike | None = None,
        positions: ArrayLike | None = None,
        alleles: ArrayLike | None = None,
        **options: Any,
    ) -> Cohort:
        """Create a cohort from copies of arrays, with the checks and filters that files get.

        Parameters
        ----------
        genotypes : array of shape (sample_count, variant_count)
            Allele counts or dosages from 0 to 2, with NaN or -9 where missing.
        traits : array of shape (sample_count,) or (sample_count, trait_count), mapping or data frame
            With NaN or None where missing. Unnamed traits are PHENO1, PHENO2 and so on.
        covariates : array, mapping or data frame, optional
            Likewise, without an intercept; unnamed ones are COVAR1 and so on. Text is categorical.
        sample_ids : array of shape (sample_count,), optional
            Distinct IIDs, to which `keep`, `remove` and `grm` refer. By default, sample0, sample1 and so on.
        sex : array of shape (sample_count,), optional
            1 or "M" for males, and 2 or "F" for females. It matters only for chromosome X.
        variant_ids : array of shape (variant_count,), optional
            By default, snp0, snp1 and so on.
        chromosomes, positions : arrays of shape (variant_count,), optional
            Chromosome names and base-pair positions. Without them, no pair is skipped for being close.
        alleles : array of shape (variant_count, 2), optional
            The allele that `genotypes` counts, and the other one. By default, A and B.
        **options
            Any parameter of `gxg_cli.load_cohort` but those that name genotype, trait or covariate files.

        Raises
        ------
        ConfigurationError
            If an argument has the wrong shape, or a value out of range.
        """
        start_time = time.monotonic()
        valid_names = CohortConfig.get_defaults().keys() - FILE_INPUT_PARAMETERS | {"threads", "memory"}
        if invalid_names := sorted(options.keys() - valid_names):
            raise ConfigurationError(f"Cohort.from_arrays has no parameter {', '.join(invalid_names)}.")
        config, execution = CohortConfig.from_arguments(options), ExecutionConfig.from_arguments(options)
        resources = detect_resources(execution.threads, execution.memory)
        values = convert_genotypes(genotypes)
        samples = convert_samples(sample_ids, sex, values.shape[1])
        variants = convert_variants(variant_ids, chromosomes, positions, alleles, len(values))
        iids = samples.table.iids
        trait_table = convert_columns(traits, "traits", "PHENO", iids)
        covariate_table = (
            None if covariates is None else convert_columns(covariates, "covariates", "COVAR", iids)
        )
        if not trait_table.columns:
            raise ConfigurationError("`traits` has no columns.")
        if covariate_table and not covariate_table.columns:
            covariate_table = None
        with collect_summary(silent=True) as summary:
            fileset = MergedFileset(config, resources, [make_array_fileset(values, variants, samples)])
            loader = CohortLoader(config, resources, InputArrays(fileset, trait_table, covariate_table))
        return Cohort(loader, config, summary, config.list_input_files(), {}, time.monotonic() - start_time)


def open_cohort(config: CohortConfig, resources: Resources) -> Cohort:
    """Read and match the input files of `config`, without a pass over the genotypes."""
    start_time = time.monotonic()
    fileset_paths, genotype_paths = find_fileset_files(config)
    genotype_versions = get_file_versions(genotype_paths)
    with watch_inputs(genotype_versions), collect_summary(silent=True) as summary:
        loader = CohortLoader(config, resources)
    input_paths = [*fileset_paths, *config.list_input_files()]
    return Cohort(loader, config, summary, input_paths, genotype_versions, time.monotonic() - start_time)
