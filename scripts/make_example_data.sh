#!/bin/sh
# Rebuilds example_data/, or the directory given, with the gxg on the PATH.
set -eu
target=${1:-"$(dirname "$0")/../example_data"}
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT

# One seed and size give both traits the same genotypes.
gxg simulate --model product --h2 0.15 --samples 2000 --snps 1000 --seed 1 --out "$scratch/cohort"
gxg simulate --model gene-pairs --h2 0.8 --samples 2000 --snps 1000 --seed 1 --out "$scratch/pathways"
cmp "$scratch/cohort.bed" "$scratch/pathways.bed"

for name in cohort.bed cohort.bim cohort.fam cohort.pheno cohort.truth.tsv \
    pathways.pheno pathways.genes pathways.gmt pathways.truth.tsv; do
    cp "$scratch/$name" "$target/"
done
