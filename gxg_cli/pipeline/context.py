"""What an analysis needs to process one trait."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

from gxg_cli.background.cache import NO_CACHE, GenotypeCache
from gxg_cli.background.fit import fit_background
from gxg_cli.background.model import BackgroundModel
from gxg_cli.checkpoint.executor import CheckpointExecutor
from gxg_cli.checkpoint.format_v1 import BACKGROUND_VALUE_NAME, serialize_model
from gxg_cli.checkpoint.store import TraitCheckpoint
from gxg_cli.config.analysis import AnalysisConfig
from gxg_cli.config.execution import ExecutionConfig
from gxg_cli.data.cached_genotypes import CachedGenotypes, estimate_cache_bytes
from gxg_cli.data.cohort import TraitCohort
from gxg_cli.io.grm import read_grm
from gxg_cli.pipeline.outputs import RunOutputs
from gxg_cli.runtime.executor import Executor, ThreadExecutor
from gxg_cli.runtime.resources import Resources

if TYPE_CHECKING:
    from gxg_cli.runtime.dask_executor import DaskCluster


# Fractions of the memory limit: for decoded genotypes, and for results that do not depend on the trait.
MAX_GENOTYPE_CACHE_FRACTION, RESULT_CACHE_FRACTION = 0.25, 0.125
MAX_RESULT_CACHE_BYTES = 1 << 30


@dataclass
class SharedState:
    """What all traits of a run share."""

    config: AnalysisConfig
    execution: ExecutionConfig
    resources: Resources
    dask_cluster: DaskCluster | None
    _cached_genotypes: CachedGenotypes | None = None
    _cache: GenotypeCache = NO_CACHE

    def create_context(
        self, cohort: TraitCohort, outputs: RunOutputs, checkpoint: TraitCheckpoint, shares_genotypes: bool
    ) -> AnalysisContext:
        """Return the context of a trait. If it `shares_genotypes` with others, they are decoded only once."""
        memory_bytes = self.resources.memory_bytes
        if self._cached_genotypes and self._cached_genotypes.source is not cohort.genotypes:
            self._cached_genotypes = None
        if shares_genotypes:
            if self._cache is NO_CACHE:
                self._cache = GenotypeCache(
                    min(int(RESULT_CACHE_FRACTION * memory_bytes), MAX_RESULT_CACHE_BYTES)
                )
            genotype_bytes = estimate_cache_bytes(cohort.genotypes)
            if genotype_bytes <= MAX_GENOTYPE_CACHE_FRACTION * memory_bytes:
                if self._cached_genotypes is None:
                    self._cached_genotypes = CachedGenotypes(cohort.genotypes, self.resources.thread_count)
                cohort = replace(cohort, genotypes=self._cached_genotypes)
                memory_bytes -= genotype_bytes
        self._cache.select_cohort(cohort.genotypes)
        resources = replace(self.resources, memory_bytes=memory_bytes - self._cache.max_bytes)
        return AnalysisContext(
            cohort,
            self.config,
            self.execution,
            resources,
            outputs,
            checkpoint,
            self.dask_cluster,
            self._cache,
        )


@dataclass(frozen=True)
class AnalysisContext:
    """One trait's data, with the run's configuration, outputs and checkpoint."""

    cohort: TraitCohort
    config: AnalysisConfig
    execution: ExecutionConfig
    resources: Resources
    outputs: RunOutputs
    checkpoint: TraitCheckpoint
    dask_cluster: DaskCluster | None
    cache: GenotypeCache

    @cached_property
    def background(self) -> BackgroundModel:
        """The null model, which the first access fits or reads from the checkpoint."""
        return self.checkpoint.load_or_compute(BACKGROUND_VALUE_NAME, self._fit_background)

    @property
    def scans_locally(self) -> bool:
        """Whether the main scan runs in this process."""
        return not (self.execution.prepare or self.checkpoint.merged_shards or self.dask_cluster)

    def create_executor(self, is_shared: bool = False) -> Executor:
        """Return the executor of a job, which resumes it from the checkpoint and selects the shard.

        A job `is_shared` if it only leads up to the main scan: each shard needs all of it, and it runs here.
        """
        executor: Executor
        if self.dask_cluster and not is_shared:
            executor = self.dask_cluster.create_executor(self.cohort.genotypes.paths)
        else:
            model_bytes = sum(array.nbytes for array in serialize_model(self.background)[1])
            executor = ThreadExecutor(self.resources, model_bytes)
        return CheckpointExecutor(executor, self.checkpoint, is_shared, self.resources.thread_count)

    def _fit_background(self) -> BackgroundModel:
        prefix = self.config.grm
        cohort, grm = self.cohort, None
        if prefix is not None:
            grm = read_grm(prefix, cohort.sample_ids, self.resources)
        return fit_background(cohort, self.config.background, self.resources, grm, cache=self.cache)
