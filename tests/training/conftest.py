import pytest

from tests.training.tiny_task import write_data


@pytest.fixture
def tiny(tmp_path):
    """The arguments of `zoo.train`: a config, its data, and a folder that does not exist yet."""
    return (*write_data(tmp_path), tmp_path / "run")
