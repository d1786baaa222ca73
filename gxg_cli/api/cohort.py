"""Loading a cohort from files."""

from gxg_cli.config.base import NamesArgument, PathArgument, PathsArgument
from gxg_cli.config.cohort import CohortConfig
from gxg_cli.config.execution import ExecutionConfig
from gxg_cli.pipeline.cohort import Cohort, open_cohort
from gxg_cli.runtime.resources import detect_resources


def load_cohort(
    *,
    bfile: PathsArgument = (),
    pfile: PathsArgument = (),
    vcf: PathsArgument = (),
    bgen: PathsArgument = (),
    sample: PathsArgument = (),
    hard_calls: bool = False,
    temp_dir: PathArgument | None = None,
    pheno: PathArgument | None = None,
    pheno_name: NamesArgument = (),
    trait: str = CohortConfig.trait,
    case_value: NamesArgument = (),
    transform: str | None = None,
    covar: PathArgument | None = None,
    covar_name: NamesArgument = (),
    covar_categorical: NamesArgument = (),
    condition: NamesArgument = (),
    condition_list: PathsArgument = (),
    missing_value: str | None = None,
    keep: PathsArgument = (),
    remove: PathsArgument = (),
    extract: PathsArgument = (),
    exclude: PathsArgument = (),
    chr: NamesArgument = (),
    autosome_num: int | None = None,
    maf: float = CohortConfig.maf,
    geno: float | None = None,
    hwe: float | None = None,
    mind: float | None = None,
    min_info: float | None = None,
    threads: int | None = None,
    memory: int | None = None,
) -> Cohort:
    """Open genotypes, traits and covariates, and match their samples.

    The parameters have the names and defaults of the command line's flags; docs/inputs.md describes the
    files. The filters that depend on genotypes run later, on the samples of each trait.

    Parameters
    ----------
    bfile, pfile : path or list of paths
        Prefixes of PLINK 1 or PLINK 2 filesets, which hold different SNPs of the same samples.
    vcf, bgen : path or list of paths
        VCF or BCF files, and BGEN files, likewise. Dosages are used wherever a file has them.
    sample : path or list of paths, optional
        The Oxford .sample file of all `bgen` files, or one for each.
    hard_calls : bool
        Round every dosage to the nearest genotype.
    temp_dir : path, optional
        The directory for the decoded copy of `vcf`.
    pheno : path, optional
        A table of traits, or a BED file of tensorQTL or QTLtools. By default, the trait of the fileset.
    pheno_name : str or list of str, optional
        The traits to analyze. By default, all.
    trait : {"auto", "quantitative", "binary"}
        With "auto", a trait with two distinct values is binary.
    case_value : str or list of str, optional
        The value of a binary trait that marks the cases.
    transform : {"none", "log", "rank-normal"}, optional
        Applied to a quantitative trait. Any of them also accepts an outlying value.
    covar : path, optional
        A table of covariates. Text columns are categorical. It may have one column for each sample.
    covar_name, covar_categorical : str or list of str, optional
        The covariates to use, by default all; and the numeric ones to treat as categories.
    condition : str or list of str, optional
        The IDs of SNPs to add as covariates, whether or not they pass the filters.
    condition_list : path or list of paths, optional
        Lists of such SNPs.
    missing_value : str, optional
        The code of a missing trait or covariate, in place of -9.
    keep, remove : path or list of paths, optional
        Lists of the samples to analyze, and to exclude.
    extract, exclude : path or list of paths, optional
        Lists of the SNPs to analyze, and to exclude.
    chr : str or list of str, optional
        The chromosomes to analyze, as in "1-4,X".
    autosome_num : int, optional
        The number of autosomes of the species. The next number is X.
    maf : float
        The minimum minor allele frequency.
    geno, mind : float, optional
        The maximum fraction of missing calls of a SNP, and of a sample.
    hwe : float, optional
        The minimum Hardy-Weinberg P value.
    min_info : float, optional
        The minimum imputation r², computed from the dosages.
    threads, memory : int, optional
        The thread count, and the memory limit in MiB, for loading and filtering.

    Returns
    -------
    Cohort
        The input of `screen_variants`, `scan_pairs` and `fit_gene_pairs`.

    Raises
    ------
    ConfigurationError
        If an argument is invalid or contradicts another.
    InputFileError
        If a file is malformed or ambiguous.

    See Also
    --------
    Cohort.from_arrays : The same for data in memory.
    """
    arguments = locals()
    execution = ExecutionConfig.from_arguments(arguments)
    resources = detect_resources(execution.threads, execution.memory)
    return open_cohort(CohortConfig.from_arguments(arguments), resources)
