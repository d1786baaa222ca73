"""From input files to a cohort: sample matching, quality control and covariate coding."""
