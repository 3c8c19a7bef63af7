"""HDF5 files of published data sets, which hold many shapes each."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from zoo.geometry.formats.checks import FormatError, check_bytes, malformed, reading

if TYPE_CHECKING:
    import h5py


@contextmanager
def open_hdf5(path: Path, kind: str) -> Iterator[dict[str, "h5py.Dataset"]]:
    """Yields a file's top-level arrays, unread. Any error within becomes an `InputError`.

    Args:
        path: The file. One whose arrays lie in other files is refused.
        kind: The data set's name, for messages.
    """
    import h5py

    with reading(path), malformed(f"{kind} HDF5"), h5py.File(path) as file:
        own = [name for name in file if isinstance(file.get(name, getlink=True), h5py.HardLink)]
        arrays = {name: item for name in own if isinstance(item := file[name], h5py.Dataset)}
        if len(own) < len(file) or any(a.external or a.is_virtual for a in arrays.values()):
            raise FormatError("it links to data elsewhere, which is not opened")
        check_bytes(sum(array.nbytes for array in arrays.values()))
        yield arrays
