import pytest

from gxg_cli.runtime.summary import collect_summary


@pytest.fixture
def summary():
    with collect_summary(silent=True) as collected:
        yield collected
