import pytest

from tests.helpers.input_files import InputFixture


@pytest.fixture
def input_files(tmp_path):
    return InputFixture(tmp_path)


@pytest.fixture(scope="module")
def shared_input_files(tmp_path_factory):
    """For property-based tests, whose examples share their fixtures."""
    return InputFixture(tmp_path_factory.mktemp("inputs"))
