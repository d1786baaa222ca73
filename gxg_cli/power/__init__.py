"""Power and sample size, without data."""
