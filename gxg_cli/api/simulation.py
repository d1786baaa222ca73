"""Simulated cohorts."""

from gxg_cli.config.base import PathArgument, PathsArgument
from gxg_cli.config.execution import ExecutionConfig
from gxg_cli.config.simulation import GenotypeSimulationConfig, SimulationConfig, TraitSimulationConfig
from gxg_cli.pipeline.simulation import SimulatedCohort, run_simulation


def simulate_cohort(
    *,
    out: PathArgument | None = None,
    seed: int = SimulationConfig.seed,
    samples: int = GenotypeSimulationConfig.samples,
    snps: int = GenotypeSimulationConfig.snps,
    generations: int = GenotypeSimulationConfig.generations,
    founders: int = GenotypeSimulationConfig.founders,
    maf_range: tuple[float, float] = GenotypeSimulationConfig.maf_range,
    missing_rate: float = GenotypeSimulationConfig.missing_rate,
    imputation_r2: float | None = None,
    model: str = TraitSimulationConfig.model,
    h2: float | None = None,
    causal_maf: float = TraitSimulationConfig.causal_maf,
    causal_ld: float = TraitSimulationConfig.causal_ld,
    prevalence: float | None = None,
    case_fraction: float = TraitSimulationConfig.case_fraction,
    replicates: int = TraitSimulationConfig.replicates,
    bfile: PathsArgument = (),
    pfile: PathsArgument = (),
    gene_map: PathArgument | None = None,
    gene_map_format: str = SimulationConfig.gene_map_format,
    window: float = SimulationConfig.window,
    threads: int | None = None,
    memory: int | None = None,
) -> SimulatedCohort:
    """Simulate genotypes and traits with known effects, as `gxg simulate` does.

    Parameters
    ----------
    out : path, optional
        The prefix of the files. By default they are temporary, and last as long as the returned cohort.
    seed : int
        The same seed and arguments give the same data.
    samples, snps : int
        The size of the cohort.
    generations, founders : int
        The generations of drift and recombination, and the initial population size. More generations
        shorten LD; 0 gives independent SNPs.
    maf_range : (float, float)
        The bounds of the minor allele frequencies.
    missing_rate : float
        The fraction of calls that are missing.
    imputation_r2 : float, optional
        Write a .pgen of imputed dosages, whose squared correlation with the true genotypes is this.
    model : str
        The trait model; docs/simulate.md lists them.
    h2 : float, optional
        The fraction of the variance that the planted effects explain. By default, the model sets it.
    causal_maf, causal_ld : float
        The frequency of the causal SNPs, and the linkage disequilibrium D within a causal pair.
    prevalence, case_fraction : float
        For a binary trait: the fraction of cases in the population, and in the sample.
    replicates : int
        The number of traits, which have the same effects and independent noise.
    bfile, pfile : path or list of paths, optional
        Simulate only the traits, on these filesets.
    gene_map, gene_map_format, window
        For a gene model on a fileset: its gene map, the map's format, and the kilobases around each gene.
    threads, memory : int, optional
        The thread count, and the memory limit in MiB.

    Returns
    -------
    SimulatedCohort
        A `Cohort`, whose `truth` lists the planted effects.
    """
    arguments = locals()
    return run_simulation(
        SimulationConfig.from_arguments(arguments), ExecutionConfig.from_arguments(arguments)
    )
