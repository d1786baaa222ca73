import pytest

from gxg_cli.checkpoint.executor import CheckpointExecutor
from gxg_cli.checkpoint.store import TraitCheckpoint
from gxg_cli.errors import ResourceLimitError
from gxg_cli.runtime.executor import ThreadExecutor, run_job
from gxg_cli.runtime.resources import Resources
from tests.helpers.jobs import ExpressionJob, assert_executor_contract


@pytest.mark.parametrize(
    "executor",
    [
        ThreadExecutor(),
        ThreadExecutor(Resources(4)),
        CheckpointExecutor(ThreadExecutor(), TraitCheckpoint("Y")),
    ],
)
def test_executor_contract(executor):
    assert_executor_contract(executor)


def test_job_that_exceeds_memory_is_rejected():
    with pytest.raises(ResourceLimitError, match="needs about 8,192 MiB"):
        run_job(ExpressionJob(bytes_per_thread=8 << 30), ThreadExecutor())
