"""Simulated genes, and plain reference computations for the tests of gene pairs."""

import pickle
from dataclasses import dataclass

import numpy as np
import polars as pl

from gxg_cli.background.fit import fit_covariate_model
from gxg_cli.config.gene_pairs import GenePairConfig
from gxg_cli.data.in_memory import build_cohort_from_arrays
from gxg_cli.gene_pairs.fit import fit_gene_pair_model
from gxg_cli.gene_pairs.pair_set import plan_gene_pairs
from gxg_cli.gene_pairs.scan import build_combined_test
from gxg_cli.gene_pairs.trait_model import fit_trait_model
from gxg_cli.runtime.executor import ThreadExecutor


@dataclass
class DenseCovariance:
    inverse_root: np.ndarray

    def whiten_columns(self, columns):
        return self.inverse_root @ columns


class PicklingExecutor:
    def map_blocks(self, job, blocks, transform):
        return (transform(block, pickle.loads(pickle.dumps(job)).run_block(block)) for block in blocks)


def draw_gene(rng, variant_count, sample_count, ld=0.9, missing=0.0):
    """Return calls (variant_count, sample_count) whose latent haplotypes have the AR(1) correlation `ld`."""
    latent = rng.normal(size=(variant_count, 2, sample_count))
    for index in range(1, variant_count):
        latent[index] = ld * latent[index - 1] + np.sqrt(1 - ld**2) * latent[index]
    calls = (latent > rng.uniform(0.3, 1.2, (variant_count, 1, 1))).sum(axis=1).astype(np.int8)
    calls[rng.random(calls.shape) < missing] = -9
    return calls


def make_cohort(genes, trait, covariates=None, binary=False, chromosomes=None, starts=None):
    """Return a cohort and its genes G0, G1, ..., by default on separate chromosomes."""
    sizes = [len(calls) for calls in genes]
    chromosome = np.repeat(np.arange(len(genes)) if chromosomes is None else chromosomes, sizes)
    position = np.repeat(starts or [1] * len(genes), sizes) + np.concatenate(list(map(np.arange, sizes)))
    cohort = build_cohort_from_arrays(np.concatenate(genes), trait, covariates, binary, chromosome, position)
    variant_indices = np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1])
    return cohort, {f"G{index}": indices for index, indices in enumerate(variant_indices)}


def fit_genes(genes, trait, settings=None, pathways=(), **cohort_options):
    """Run a gene-pair fit on the calls of `genes`, without the mixed model."""
    cohort, variant_indices = make_cohort(genes, trait, **cohort_options)
    return fit_gene_pair_model(
        cohort, fit_covariate_model(cohort), variant_indices, pathways, settings or GenePairConfig()
    )


def build_test(cohort, genes, background=None):
    """Return all pairs of `genes`, and their combined test."""
    pair_set = plan_gene_pairs(cohort.variants, genes)
    model = fit_trait_model(cohort, background or fit_covariate_model(cohort))
    return pair_set, build_combined_test(cohort, model, pair_set, ThreadExecutor())


def compute_pair_tests(cohort, genes, background=None):
    pair_set, test = build_test(cohort, genes, background)
    return test.test_pairs(pair_set.list_pairs())


def get_term_row(fit, first, second=None):
    is_partner = pl.col("GENE2").is_null() if second is None else pl.col("GENE2") == second
    return fit.table.filter(is_partner, GENE1=first).row(0, named=True)


def compute_burden(calls):
    total = calls.sum(axis=0)
    return (total - total.mean()) / total.std()


def impute_calls(calls):
    values = np.where(calls < 0, np.nan, calls.astype(np.float64))
    return np.where(calls < 0, np.nanmean(values, axis=1, keepdims=True), values)


def compute_explicit_components(first, second=None):
    """Return the scores (component_count, sample_count) and explained fractions of a PCA by full SVD."""
    columns = impute_calls(first)
    if second is not None:
        columns = (columns[:, None] * impute_calls(second)).reshape(-1, columns.shape[1])
    columns = columns[columns.std(axis=1) > 1e-9]
    columns = (columns - columns.mean(axis=1, keepdims=True)) / columns.std(axis=1, keepdims=True)
    loadings, singular_values, scores = np.linalg.svd(columns, full_matrices=False)
    signs = np.where(loadings.sum(axis=0) < 0, -1, 1)[:, None]
    return signs * scores * np.sqrt(columns.shape[1]), singular_values**2 / np.sum(singular_values**2)
