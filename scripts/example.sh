#!/bin/sh
# Installs gxg, then runs both analyses on example_data. The tables and the report go to results/.
set -eu
cd "$(dirname "$0")/.."
scripts/install.sh
PATH="$PWD/.venv/bin:$PATH"
mkdir -p results

gxg limepi pairs --bfile example_data/cohort --pheno example_data/cohort.pheno --out results/snps
gxg pathgxg fit --bfile example_data/cohort --pheno example_data/pathways.pheno \
    --gene-map example_data/pathways.genes --gmt example_data/pathways.gmt --out results/genes
gxg report results/snps
gxg report results/genes

printf '\nSNP pairs found:\n'
awk -F '\t' 'NR == 1 || $25 == "interaction"' results/snps.pairs.tsv | cut -f 3,9,16,20,22,25
printf '\nGene pairs found:\n'
awk -F '\t' 'NR == 1 || $15 == "interaction"' results/genes.pathgxg.tsv | cut -f 2,3,13-15
printf '\nPlanted:\n'
grep -h -e '-pair' example_data/cohort.truth.tsv example_data/pathways.truth.tsv
