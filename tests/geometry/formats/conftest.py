import pytest

from zoo.errors import InputError
from zoo.geometry.formats import read_shape


@pytest.fixture
def saved(tmp_path):
    def save(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.fixture
def read(saved):
    return lambda name, content: read_shape(saved(name, content))


@pytest.fixture
def refusal(read):
    """The cause for which a file is refused, in an error that names it."""

    def cause(name, content):
        with pytest.raises(InputError) as caught:
            read(name, content)
        assert caught.value.source.endswith(name)
        return caught.value.cause

    return cause
