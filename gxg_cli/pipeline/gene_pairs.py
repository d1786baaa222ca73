"""The analyses of gene pairs, from the gene map and the pathways to the tables."""

import re

import polars as pl

from gxg_cli.config.cohort import CohortConfig
from gxg_cli.config.execution import ExecutionConfig
from gxg_cli.config.gene_pairs import GenePairConfig, GenePairScanConfig, GeneSelectionConfig
from gxg_cli.data.cohort import TraitCohort
from gxg_cli.data.schemas.gene_pairs import GENE_PAIR_SCHEMA, TERM_SCHEMA, TUNING_SCHEMA
from gxg_cli.errors import ConfigurationError
from gxg_cli.gene_pairs.candidates import (
    build_pathway_table,
    find_candidates,
    resolve_listed_pairs,
    select_genotyped_genes,
    select_genotyped_pairs,
    select_pathways,
)
from gxg_cli.gene_pairs.fit import check_fit_size, fit_terms, plan_gene_pair_fit
from gxg_cli.gene_pairs.pair_set import GenePairSet, plan_gene_pairs
from gxg_cli.gene_pairs.scan import GenePairScan, build_combined_test, run_combined_test
from gxg_cli.gene_pairs.summary import record_calls, record_fit_summary
from gxg_cli.gene_pairs.trait_model import fit_trait_model
from gxg_cli.io.gene_maps import read_gene_map
from gxg_cli.io.gene_pair_lists import read_gene_pairs
from gxg_cli.io.gmt import read_gene_list, read_gmt
from gxg_cli.loading.cohort_loader import load_genotypes
from gxg_cli.pipeline.context import AnalysisContext
from gxg_cli.runtime.resources import Resources
from gxg_cli.runtime.summary import collect_summary, include_summary, record_detail


class GeneSelection:
    """The genes, pathways and listed pairs of a configuration, which are read once for all traits."""

    def __init__(self, config: GeneSelectionConfig) -> None:
        config.check_pathway_file()
        if config.gene_map is None:
            raise ConfigurationError("`gene_map` is required.")
        gene_sets = {}
        if config.gmt:
            pattern = (
                None if config.pathway_regex is None else re.compile(config.pathway_regex, re.IGNORECASE)
            )
            source = ", ".join(map(str, config.gmt))
            gene_sets = select_pathways(read_gmt(*config.gmt), config.pathway, pattern, source)
        gene_map = read_gene_map(config.gene_map, config.gene_map_format)
        gene_names = read_gene_list(gene_map, *config.genes) if config.genes else None
        self._config, self._listed_pairs = config, None
        with collect_summary(silent=True) as self._summary:
            record_detail(f"Gene map: {gene_map.source} ({gene_map.format}), window {config.window:g} kb")
            if config.gene_pairs:
                pair_names, self._listed_pairs = resolve_listed_pairs(
                    gene_map, read_gene_pairs(*config.gene_pairs)
                )
                gene_names = gene_names or pair_names
        self.candidates = find_candidates(gene_map, gene_sets, gene_names)

    def plan_pairs(self, cohort: TraitCohort) -> GenePairSet:
        """Return the pairs to test with the variants of `cohort`."""
        config, listed_pairs = self._config, None
        include_summary(self._summary)
        genes, pathways = select_genotyped_genes(self.candidates, cohort.variants, config.window)
        if self._listed_pairs is not None:
            genes, listed_pairs = select_genotyped_pairs(self.candidates.gene_map, self._listed_pairs, genes)
        return plan_gene_pairs(cohort.variants, genes, pathways, config.gap, config.min_support, listed_pairs)


class GenePairFitAnalysis:
    """The `Analysis` of `gxg_cli.fit_gene_pairs`."""

    stem = TERM_SCHEMA.stem

    def __init__(self, config: GenePairConfig) -> None:
        self.config, self.selection = config, GeneSelection(config)

    def list_table_stems(self, execution: ExecutionConfig) -> list[str]:
        """Return the stems of the tables that `analyze_trait` writes."""
        return [self.stem, TUNING_SCHEMA.stem]

    def analyze_trait(self, context: AnalysisContext) -> None:
        """Test, select and confirm the gene pairs of one trait."""
        cohort, config, resources = context.cohort, self.config, context.resources
        pair_set = self.selection.plan_pairs(cohort)
        check_fit_size(len(pair_set.genes), len(pair_set) if config.gene_pairs else None)
        terms = plan_gene_pair_fit(cohort, pair_set, config, resources)
        fit = fit_terms(
            cohort, context.background, pair_set, terms, config, resources, context.create_executor()
        )
        context.outputs.write_table(TUNING_SCHEMA, fit.tuning)
        context.outputs.write_table(TERM_SCHEMA, fit.table)
        record_fit_summary(fit, cohort.is_binary)


class GenePairScanAnalysis:
    """The `Analysis` of `gxg_cli.scan_gene_pairs`."""

    stem = GENE_PAIR_SCHEMA.stem

    def __init__(self, config: GenePairScanConfig) -> None:
        self.config, self.selection = config, GeneSelection(config)

    def list_table_stems(self, execution: ExecutionConfig) -> list[str]:
        """Return the stems of the tables that `analyze_trait` writes."""
        return [self.stem] if execution.writes_tables else []

    def analyze_trait(self, context: AnalysisContext) -> None:
        """Scan all gene pairs, or those of one shard, or only fit the models that the shards share."""
        cohort, config = context.cohort, self.config
        pair_set = self.selection.plan_pairs(cohort)
        scan = GenePairScan.from_pair_set(pair_set, config.alpha, config.max_p, context.resources)
        model = fit_trait_model(cohort, context.background)
        test = build_combined_test(cohort, model, pair_set, context.create_executor(is_shared=True))
        if context.execution.prepare:
            return
        rows = run_combined_test(pair_set, test, scan.max_p, context.create_executor())
        if context.execution.writes_tables:
            table = scan.compute_table(cohort, context.background, test, rows)
            context.outputs.write_table(GENE_PAIR_SCHEMA, table)
            record_calls(table, cohort.is_binary)


def tabulate_pathways(
    cohort_config: CohortConfig, config: GeneSelectionConfig, resources: Resources
) -> pl.DataFrame:
    """Return the selected pathways with their sizes in the filtered genotypes."""
    config.check_pathway_file(lists_pathways=True)
    candidates = GeneSelection(config).candidates
    _, variants, _ = load_genotypes(cohort_config, resources)
    return build_pathway_table(candidates, candidates.gene_map.assign_variants(variants, config.window))
