"""One function for each command: load, fit, run the jobs, and write."""
