"""The errors that a user can cause and mend. The command line prints each as one line."""

from os import PathLike


class ZooError(Exception):
    """A request that cannot be met, with the cause in one line."""


class InputError(ZooError):
    """A file, folder or array that cannot be used."""

    def __init__(self, source: str | PathLike[str], cause: str) -> None:
        super().__init__(source, cause)
        self.source = str(source)
        self.cause = " ".join(cause.split())

    def __str__(self) -> str:
        return f"{self.source}: {self.cause}"
