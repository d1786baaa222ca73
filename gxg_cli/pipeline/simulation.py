"""The simulation pipeline: a complete dataset, or traits on the user's genotypes."""

import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from gxg_cli.config.cohort import CohortConfig
from gxg_cli.config.execution import ExecutionConfig
from gxg_cli.config.simulation import (
    DEFAULT_H2,
    GENE_MODELS,
    SimulationConfig,
)
from gxg_cli.data.cohort import VariantTable
from gxg_cli.errors import ResourceLimitError
from gxg_cli.io import simulation_writer
from gxg_cli.io.bed_codec import encode_bed_rows
from gxg_cli.io.gene_maps import read_gene_map
from gxg_cli.io.result_writer import write_table
from gxg_cli.io.write_guard import get_file_versions, guard_outputs, watch_inputs
from gxg_cli.loading.cohort_loader import CohortLoader, load_genotypes
from gxg_cli.loading.input_paths import find_fileset_files
from gxg_cli.pipeline.cohort import Cohort
from gxg_cli.pipeline.outputs import RunOutputs
from gxg_cli.pipeline.simulation_files import (
    check_simulation_outputs,
    is_own_log_or_data_file,
    write_files_atomically,
)
from gxg_cli.runtime.progress import track_progress
from gxg_cli.runtime.resources import MIB, Resources, detect_resources
from gxg_cli.runtime.summary import record_detail, record_info, record_warning
from gxg_cli.runtime.threads import map_on_threads
from gxg_cli.simulation.dataset import SimulatedDataset, simulate_dataset
from gxg_cli.simulation.genome import make_sequential_ids
from gxg_cli.simulation.pathways import draw_pathways
from gxg_cli.simulation.real_population import RealPopulation, make_synthetic_genes
from gxg_cli.simulation.traits import build_trait_model

BED_SUFFIXES, PGEN_SUFFIXES = ("bed", "bim", "fam"), ("pgen", "pvar", "psam")
TRAIT_SUFFIXES = ("pheno", "genes", "gmt", "truth.tsv")
BLOCK_BYTES = 1 << 23
MIN_BLOCK_VARIANT_COUNT = 64
MAX_CAUSAL_MISSING_RATE = 0.5
PGEN_BYTES_PER_DOSAGE = 2.4  # At most.
# Measured peaks of memory.
BASE_BYTES = 250 * MIB
BYTES_PER_VARIANT, BYTES_PER_VARIANT_WITH_LD, BYTES_PER_TRAIT_VALUE = 200, 1400, 24


@dataclass(frozen=True, kw_only=True)
class SimulatedCohort(Cohort):
    """A `Cohort` with known effects.

    Attributes
    ----------
    truth : polars.DataFrame
        The planted effects, as in PREFIX.truth.tsv.
    prefix : str
        The prefix of the files, such as the gene map PREFIX.genes and the pathways PREFIX.gmt.
    """

    truth: pl.DataFrame
    prefix: str
    temporary_directory: TemporaryDirectory[str] | None = field(repr=False)


@dataclass
class _LazyLoader:
    """A `TraitLoader` that reads its files on first use."""

    config: CohortConfig
    resources: Resources

    @cached_property
    def _loader(self) -> CohortLoader:
        return CohortLoader(self.config, self.resources)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)


def run_simulation(config: SimulationConfig, execution: ExecutionConfig) -> SimulatedCohort:
    """Write the simulated files, and return their cohort."""
    directory = None if execution.prefix else TemporaryDirectory(prefix="gxg-")
    prefix = f"{directory.name}/simulated" if directory else str(execution.prefix)
    resources, outputs = detect_resources(execution.threads, execution.memory), RunOutputs("simulate", prefix)
    suffixes = select_output_suffixes(config)
    output_paths = [*map(outputs.get_path, suffixes), *outputs.list_paths([])]
    filesets = CohortConfig(bfile=config.bfile, pfile=config.pfile)
    fileset_paths, genotype_paths = find_fileset_files(filesets)
    with (
        threadpool_limits(1),
        watch_inputs(get_file_versions(genotype_paths)),
        guard_outputs(output_paths, [*fileset_paths, *config.list_input_files()], is_own_log_or_data_file),
    ):
        with outputs.record_run() as summary:
            record_detail(f"Seed: {config.seed}", seed=config.seed)
            record_detail(f"Model: {config.model}", model=config.model)
            if config.h2 is not None and not DEFAULT_H2[config.model]:
                record_warning(
                    "h2_ignored", f"`h2` is ignored, since `model={config.model}` has no genetic effect."
                )
            check_simulation_outputs(prefix, suffixes)
            if config.has_fileset:
                truth = _simulate_traits(prefix, filesets, config, resources)
            else:
                truth = _simulate_genotypes_and_traits(prefix, config, resources)
        outputs.save_summary(summary)
    if not config.has_fileset:
        filesets = CohortConfig(pfile=(prefix,)) if "pgen" in suffixes else CohortConfig(bfile=(prefix,))
    cohort_config = replace(
        filesets,
        pheno=outputs.get_path("pheno"),
        exclude=(outputs.get_path("exclude"),) if "exclude" in suffixes else (),
    )
    return SimulatedCohort(
        _LazyLoader(cohort_config, resources),
        cohort_config,
        input_paths=[*fileset_paths, *output_paths],
        truth=truth,
        prefix=prefix,
        temporary_directory=directory,
    )


def select_output_suffixes(config: SimulationConfig) -> list[str]:
    """Return the suffixes of the data files that the simulation writes."""
    if not config.has_fileset:
        return [*(BED_SUFFIXES if config.imputation_r2 is None else PGEN_SUFFIXES), *TRAIT_SUFFIXES]
    has_genes = config.model in GENE_MODELS
    optional_suffixes = {
        "genes": has_genes and not config.gene_map,
        "gmt": has_genes,
        "exclude": config.model == "hidden-variant",
    }
    return ["pheno", "truth.tsv", *(suffix for suffix, is_written in optional_suffixes.items() if is_written)]


def _simulate_genotypes_and_traits(
    prefix: str, config: SimulationConfig, resources: Resources
) -> pl.DataFrame:
    """Write a complete dataset, and return its truth table."""
    _check_memory_and_disk(prefix, config, resources)
    dataset = simulate_dataset(config, config, config.seed)
    _record_dataset(config.samples, config.snps, config, dataset.truth)
    write_dataset(prefix, dataset, resources.thread_count)
    return dataset.truth


def write_dataset(prefix: str, dataset: SimulatedDataset, thread_count: int) -> None:
    """Write `dataset` as a PLINK fileset with its traits, genes, pathways and truth table."""
    genome, sample_count = dataset.genome, len(dataset.traits)
    ids, chromosome = make_sequential_ids("sample", sample_count), genome.chromosome + 1
    samples = pl.DataFrame({"FID": ids, "IID": ids})
    traits = simulation_writer.build_trait_columns(dataset.traits, dataset.binary)
    has_dosages = dataset.genotypes.imputation_r2 is not None
    suffixes = (*(PGEN_SUFFIXES if has_dosages else BED_SUFFIXES), *TRAIT_SUFFIXES)
    with write_files_atomically(prefix, suffixes) as paths:
        if has_dosages:
            dosages = _iter_blocks(
                dataset, thread_count, lambda values: values.astype(np.float32, copy=False)
            )
            simulation_writer.write_pgen(paths["pgen"], dosages, len(genome), sample_count)
            simulation_writer.write_pvar(paths["pvar"], chromosome, genome.ids, genome.position)
            simulation_writer.write_psam(paths["psam"], samples, traits.to_series(0))
        else:
            simulation_writer.write_bed(paths["bed"], _iter_blocks(dataset, thread_count, encode_bed_rows))
            simulation_writer.write_bim(paths["bim"], chromosome, genome.ids, genome.position)
            simulation_writer.write_fam(paths["fam"], samples, traits.to_series(0))
        simulation_writer.write_pheno(paths["pheno"], samples, traits)
        simulation_writer.write_gene_list(paths["genes"], genome.genes, chromosome, genome.position)
        simulation_writer.write_gmt(paths["gmt"], dataset.pathways)
        write_table(paths["truth.tsv"], dataset.truth)


def _simulate_traits(
    prefix: str, filesets: CohortConfig, config: SimulationConfig, resources: Resources
) -> pl.DataFrame:
    """Write traits for the user's `filesets`, and return their truth table."""
    sample_ids, variants, genotypes = load_genotypes(
        replace(filesets, maf=0, geno=MAX_CAUSAL_MISSING_RATE), resources
    )
    resources.check_memory(
        BASE_BYTES + BYTES_PER_TRAIT_VALUE * len(sample_ids) * config.replicates, "The simulation"
    )
    genes = _load_genes(variants, config) if config.model in GENE_MODELS else {}
    model = build_trait_model(RealPopulation(variants, genotypes, genes), config, config.seed)
    traits = simulation_writer.build_trait_columns(
        model.draw_traits(np.arange(len(sample_ids)), config.seed), config.prevalence is not None
    )
    truth = model.build_truth_table()
    _record_dataset(len(sample_ids), len(variants), config, truth)
    with write_files_atomically(prefix, select_output_suffixes(config)) as paths:
        simulation_writer.write_pheno(
            paths["pheno"], pl.DataFrame(sample_ids, ["FID", "IID"], orient="row"), traits
        )
        write_table(paths["truth.tsv"], truth)
        if "genes" in paths:
            simulation_writer.write_gene_list(
                paths["genes"], genes, variants.labels["CHROM"].to_numpy(), variants.positions
            )
        if "gmt" in paths:
            simulation_writer.write_gmt(paths["gmt"], draw_pathways(list(genes), model.effects, config.seed))
        if "exclude" in paths:
            paths["exclude"].write_text(f"{truth['ID1'][0]}\n", encoding="utf-8")
            record_info(f"To hide the variant, analyse with `exclude` {prefix}.exclude")
    return truth


def _load_genes(variants: VariantTable, config: SimulationConfig) -> dict[str, NDArray[np.intp]]:
    """Return the variant indices of each gene that has any: from `gene_map`, or else synthetic."""
    if config.gene_map is None:
        return make_synthetic_genes(variants)
    gene_map = read_gene_map(config.gene_map, config.gene_map_format)
    members = gene_map.assign_variants(variants, config.window)
    return {name: indices for name, indices in zip(gene_map.names, members, strict=True) if len(indices)}


def _check_memory_and_disk(prefix: str, config: SimulationConfig, resources: Resources) -> None:
    has_dosages = config.imputation_r2 is not None
    variant_bytes = (BYTES_PER_VARIANT_WITH_LD if config.generations else BYTES_PER_VARIANT) * config.snps
    block_bytes = max(BLOCK_BYTES, MIN_BLOCK_VARIANT_COUNT * config.samples * (4 if has_dosages else 1))
    trait_bytes = BYTES_PER_TRAIT_VALUE * config.samples * config.replicates
    resources.check_memory(
        BASE_BYTES + variant_bytes + 3 * resources.thread_count * block_bytes + trait_bytes, "The simulation"
    )
    file_bytes = config.samples * config.snps * (PGEN_BYTES_PER_DOSAGE if has_dosages else 0.25)
    if file_bytes > (free_bytes := shutil.disk_usage(Path(prefix).parent).free):
        raise ResourceLimitError(
            f"{prefix}.{'pgen' if has_dosages else 'bed'} needs {file_bytes / MIB:,.0f} MiB, and its disk "
            f"has {free_bytes / MIB:,.0f} MiB free. Choose another `out`, or fewer samples or SNPs."
        )


def _record_dataset(
    sample_count: int, variant_count: int, config: SimulationConfig, truth: pl.DataFrame
) -> None:
    cases = f" ({config.compute_case_count(sample_count):,} cases)" if config.prevalence else ""
    record_info(f"Samples: {sample_count:,}{cases}", sample_count=sample_count)
    record_info(f"SNPs: {variant_count:,}", variant_count=variant_count)
    terms = [" x ".join(filter(None, names)) for names in truth.select("ID1", "ID2").rows()]
    record_info(f"Planted: {', '.join(terms) or 'no SNP or gene'}", planted_terms=terms)


def _iter_blocks[Block](
    dataset: SimulatedDataset, thread_count: int, encode: Callable[[Any], Block]
) -> Iterator[Block]:
    """Yield the encoded values of consecutive variants, showing progress."""
    variant_count, value_bytes = len(dataset.genome), 1 if dataset.genotypes.imputation_r2 is None else 4
    step = max(BLOCK_BYTES // (value_bytes * len(dataset.traits)), MIN_BLOCK_VARIANT_COUNT)
    batches = np.split(np.arange(variant_count), range(step, variant_count, step))
    blocks = map_on_threads(
        lambda indices: encode(dataset.genotypes.read_values(indices)), batches, thread_count
    )
    return track_progress(blocks, [len(batch) for batch in batches], "Simulating", "SNPs")
