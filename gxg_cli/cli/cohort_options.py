"""The options of `gxg_cli.load_cohort`."""

import click

from gxg_cli.cli.options import (
    combine_options,
    make_choice_option,
    make_file_option,
    make_files_option,
    make_names_option,
    make_prefix_option,
    make_value_option,
)
from gxg_cli.config.cohort import CohortConfig, TraitTransform, TraitType

cohort_options = combine_options(
    make_prefix_option(
        "--bfile",
        "PLINK 1 fileset (.bed, .bim, .fam). Repeat it for one fileset per chromosome.",
        multiple=True,
    ),
    make_prefix_option("--pfile", "PLINK 2 fileset (.pgen, .pvar, .psam); repeatable.", multiple=True),
    make_files_option("--vcf", "VCF, gzipped VCF or BCF file, read from DS, else GP, else GT."),
    make_files_option("--bgen", "BGEN file."),
    make_files_option("--sample", "Oxford .sample file: one for all BGEN files, or one for each."),
    click.option("--hard-calls", is_flag=True, help="Round every dosage to the nearest genotype."),
    click.option(
        "--temp-dir",
        type=click.Path(file_okay=False),
        metavar="DIR",
        help="Directory for the decoded copy of a VCF.  [default: that of --out]",
    ),
    make_file_option(
        "--pheno",
        "Table of traits, matched by sample ID, or a BED file of genes.  [default: the .fam or .psam]",
    ),
    make_names_option("--pheno-name", "Traits to analyze, one result each.  [default: all]"),
    make_choice_option(
        "--trait", TraitType, CohortConfig.trait, "With auto, two distinct values mean binary."
    ),
    click.option(
        "--case-value",
        multiple=True,
        metavar="VALUE",
        help="The value of a binary trait that marks the cases; repeatable, for several traits.",
    ),
    make_choice_option(
        "--transform",
        TraitTransform,
        TraitTransform.NONE,
        "Applied to a quantitative trait. Giving any of them also accepts an outlying value.",
    ),
    make_file_option("--covar", "Table of covariates, matched by sample ID. Text columns are categorical."),
    make_names_option("--covar-name", "Covariates to use; PC1-PC10 is a range of columns.  [default: all]"),
    make_names_option("--covar-categorical", "Numeric covariates to treat as categories."),
    make_names_option(
        "--condition", "SNPs to add as covariates, even if they are filtered out.", metavar="ID,ID"
    ),
    make_files_option("--condition-list", "List of such SNPs."),
    click.option(
        "--missing-value",
        metavar="CODE",
        help="The code for a missing trait or covariate, in place of -9. With NA, -9 is a number.",
    ),
    make_files_option("--keep", "Analyze only the samples listed."),
    make_files_option("--remove", "Exclude the samples listed."),
    make_files_option("--extract", "Analyze only the SNPs listed."),
    make_files_option("--exclude", "Exclude the SNPs listed."),
    make_names_option("--chr", "Analyze only these chromosomes.", metavar="1-4,X"),
    click.option(
        "--autosome-num",
        type=int,
        metavar="N",
        help="The species' autosomes: chromosome N+1 is X.  [default: 22 if the data look human]",
    ),
    make_value_option(
        "--maf", float, CohortConfig.maf, None, "Exclude SNPs with a lower minor allele frequency."
    ),
    click.option("--geno", type=float, help="Exclude SNPs with a larger fraction of missing calls."),
    click.option("--hwe", type=float, help="Exclude SNPs with a lower Hardy-Weinberg P value."),
    click.option("--mind", type=float, help="Exclude samples with a larger fraction of missing calls."),
    click.option(
        "--min-info",
        type=float,
        metavar="R2",
        help="Exclude SNPs with a lower imputation r², computed from the dosages.",
    ),
)
