"""Walking a data set to score it."""

import logging
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from tqdm import tqdm

from zoo.datasets.collection import Entry
from zoo.errors import InputError, ZooError

T = TypeVar("T")
R = TypeVar("R")
log = logging.getLogger(__name__)


def readable(entries: Sequence[Entry[T]], score: Callable[[T], R]) -> Iterator[tuple[Entry[T], R]]:
    """Yields each entry with its score. Bad ones are logged and left out, unless all are bad."""
    errors = []
    for entry in tqdm(entries, "Scoring", leave=False, disable=None):
        try:
            yield entry, score(entry.load())
        except InputError as error:
            errors.append(error)
            if len(errors) == len(entries):
                raise ZooError(
                    f"none of the {len(entries)} shapes can be scored; {error}"
                ) from None
            log.warning("skipped %s", error)
