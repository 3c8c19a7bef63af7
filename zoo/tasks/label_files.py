"""The files that any result with one label per point or face is saved as."""

from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np

from zoo.files import replacing
from zoo.geometry.shape import Shape


def label_writers(
    shape: Shape, labels: np.ndarray, names: Mapping[int, str] | None = None
) -> dict[str, Callable[[Path], None]]:
    """Writers of a `.seg` and a coloured `.ply` for `labels` [E]. Both can be trained on."""

    def seg(path: Path) -> None:
        with replacing(path, durable=False) as partial, partial.open("w", newline="\n") as file:
            for block in np.array_split(labels, len(labels) // 2**20 + 1):
                file.write("\n".join(map(str, block.tolist())) + "\n")

    def ply(path: Path) -> None:
        from zoo.geometry.formats import write_ply
        from zoo.report.palette import label_colours

        write_ply(path, shape, labels, label_colours(labels), names=dict(names or {}))

    return {".seg": seg, ".ply": ply}
