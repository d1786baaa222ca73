"""Jobs, executors, resources, progress, digests, the run summary and JIT compilation."""
