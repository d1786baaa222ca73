"""The search for SNP pairs: enumeration, prefilters, exact tests, clumping and confirmation."""
