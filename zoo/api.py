"""The Python interface. TensorFlow is imported only by the calls that need it."""

import shutil
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from zoo.errors import InputError, ZooError
from zoo.files import replacing
from zoo.geometry.shape import Shape
from zoo.quiet import import_tensorflow
from zoo.tasks.predictor import Evaluation, Options, Predictor, Result, Runner, task_module
from zoo.tasks.store import DESCRIPTION, WEIGHTS, Description, load_model, write_description

if TYPE_CHECKING:
    import keras

Location = str | PathLike[str]
Source = Location | np.ndarray | Shape
T = TypeVar("T")
AXES = ("x", "y", "z")
UNITS = ("m", "cm", "mm", "in", "ft")
SWAPS = 3


class Model:
    """A trained model that is ready to answer, from `load`. Safe to use from many threads.

    In every method, `up` names the axis that points up ("x", "y" or "z"; None finds it or takes
    the custom), and `unit` the files' unit of length. A task ignores what it has no use for.

    Attributes:
        description: The task, what the model knows of its data, and a hash of its weights.
        predictor: The task's own preparation of inputs and reading of outputs.
        folder: Where the model lies; None for a served one.
    """

    def __init__(self, description: Description, run: Runner, folder: Path | None = None) -> None:
        self.description, self.folder = description, folder
        self.predictor: Predictor = task_module(description.task).PREDICTOR(
            description.details, run
        )

    def __repr__(self) -> str:
        return f"<zoo.{type(self).__name__} for {self.description.task}>"

    def predict(self, source: Source, up: str | None = None, unit: str = "m") -> Result:
        """The result for a file, an array [N,3] or [N,6], or a `Shape`."""
        shape, said = as_shape(source), options(up, unit)
        with _blaming(shape):
            return self._ask(lambda predictor: predictor.predict(shape, said))

    def evaluate(
        self,
        data: Location,
        split: str = "test",
        category: str | None = None,
        up: str | None = None,
        unit: str = "m",
    ) -> Evaluation:
        """The task's metrics on one split of a data set: "train", "val", "test" or "all"."""
        root, said = existing_folder(data), options(up, unit)
        return self._ask(lambda predictor: predictor.evaluate(root, split, category, said))

    def transfer(
        self,
        source: Source,
        labels: Location | np.ndarray,
        kind: str | None = None,
        dense_map: bool = False,
        method: str | None = None,
        up: str | None = None,
        unit: str = "m",
    ) -> "Carrier":
        """A function that carries one shape's labels or values to any other shape.

        Args:
            labels: A file or an array, with one number per face or point of `source`.
            kind: "labels" or "values"; None tells them apart by whether they are integers.
            dense_map: Also match each point of a target with a point of the source.
            method: "map" or "projection"; None takes the model's default.
        """
        from zoo.tasks.transfer import Painting, Transfer, read_painting

        shape = as_shape(source)
        if isinstance(labels, str | PathLike):
            painting = read_painting(Path(labels), shape, kind)
        else:
            painting = Painting.of(np.asarray(labels), shape, kind)
        carry = Transfer(self.predictor, shape, painting, options(up, unit), dense_map, method)
        return Carrier(carry)

    def keras_model(self) -> "keras.Model":
        """The `keras.Model` of a run or preset."""
        return load_model(_trained(self.folder or "the served model"))

    def _ask(self, question: Callable[[Predictor], T]) -> T:
        return question(self.predictor)


class Carrier:
    """Takes a target as `Model.predict` does. `scene()` draws the painted source."""

    def __init__(self, transfer: Any) -> None:
        self._transfer, self.scene = transfer, transfer.scene

    def __call__(self, target: Source) -> Result:
        shape = as_shape(target)
        with _blaming(shape):
            return self._transfer(shape)


class Client(Model):
    """A model on `zoo serve` or TF Serving, with the results of a local one.

    Args:
        address: "host:port" of the gRPC endpoint.
        name: The served name.
        settings: Those of `zoo.deploy.client.Connection`: version, deadline, retries and TLS.
    """

    def __init__(self, address: str, name: str, **settings: Any) -> None:
        import_tensorflow()
        from zoo.deploy.client import Connection

        self.connection = Connection(address, name, **settings)
        self._swapping = threading.Lock()
        super().__init__(self.connection.description, self.connection)

    def close(self) -> None:
        self.connection.close()

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _ask(self, question: Callable[[Predictor], T]) -> T:
        """Starts over with the new model's names and settings if the server swaps it midway."""
        from zoo.deploy.client import ModelChangedError

        for _ in range(SWAPS):
            predictor = self.predictor
            try:
                return question(predictor)
            except ModelChangedError:
                with self._swapping:
                    if self.predictor is predictor:
                        self.connection = self.connection.latest()
                        super().__init__(self.connection.description, self.connection)
        return question(self.predictor)


def load(model: Location) -> Model:
    """Opens a preset by its name, a run's folder, or an exported model."""
    folder = model_folder(model)
    import_tensorflow()
    from zoo.deploy.local import open_model

    return Model(*open_model(folder), folder)


def train(
    config: Location,
    data: Location,
    out: Location,
    category: str | None = None,
    gin: Sequence[str] = (),
    up: str | None = None,
    unit: str = "m",
    start: Location | None = None,
) -> Path:
    """Trains into the folder `out`, and returns it. The same call again resumes.

    Args:
        config: A `.gin` file, or the name of a bundled config.
        data: A published data set as it unzips, or a folder of shapes.
        category: Train on this category of the data set alone.
        gin: Bindings that follow the config's, such as "train.steps = 500".
        start: A preset or run to fine-tune.
    """
    from zoo.training.configs import find_config

    path, root, said = find_config(config), existing_folder(data), options(up, unit)
    origin = None if start is None else _trained(model_folder(start))
    import_tensorflow()
    from zoo.training.job import run_job

    run_job(path, gin, root, Path(out), category, said, origin)
    return Path(out)


def export(model: Location, repo: Location, name: str | None = None) -> Path:
    """Writes the next version of `repo/name`, and returns it. `name` defaults to the model's."""
    folder = model_folder(model)
    import_tensorflow()
    from zoo.deploy.export import export as write_version

    whole = folder.resolve()
    is_version = whole.name.isdigit() and not (whole / DESCRIPTION).exists()
    return write_version(folder, Path(repo), name or (whole.parent if is_version else whole).name)


def serve(repo: Location, **settings: Any) -> None:
    """Serves `repo` until SIGTERM or SIGINT. Settings are those of `zoo.deploy.server.serve`."""
    root = existing_folder(repo)
    import_tensorflow()
    from zoo.deploy.server import serve as run_server

    run_server(root, **settings)


def info(source: Source) -> dict[str, Any]:
    """A shape's "points", "faces" and "bounds", as its file holds them."""
    shape = as_shape(source)
    return {"points": len(shape.points), "faces": shape.face_count, "bounds": shape.bounds.tolist()}


def name(
    model: Location,
    names: Sequence[str] = (),
    example: Source | None = None,
    labels: Location | None = None,
    out: Location | None = None,
    up: str | None = None,
    unit: str = "m",
) -> Model:
    """Names a model's atoms for good, and returns the named model.

    Args:
        names: One name per atom. With `example`, they name its label ids in ascending order.
        example: A labelled shape whose parts the atoms are named after.
        labels: The example's label file, unless it holds labels itself.
        out: A new folder for a named copy. A preset needs one; a run is otherwise named in place.
    """
    folder = _trained(model_folder(model))
    if not names and example is None:
        raise ZooError("give the atoms' names, or a labelled shape to take them from")
    if out is None and folder.resolve().is_relative_to(Path(__file__).resolve().parent):
        raise InputError(model, "is a preset and stays as it is; name a copy with --out")
    target = folder if out is None else Path(out)
    if target.resolve() != folder.resolve() and target.exists() and any(target.iterdir()):
        raise InputError(target, "is not empty; use a new --out")
    opened = load(folder)
    predictor: Any = opened.predictor
    if not hasattr(predictor, "named" if example is None else "named_from"):
        raise InputError(model, f"is a {opened.description.task} model, which cannot be named so")
    if example is None:
        details = predictor.named(list(names))
    else:
        details = predictor.named_from(_labelled(example, labels, names), options(up, unit))
    if target.resolve() != folder.resolve():
        with replacing(target / WEIGHTS) as partial:
            shutil.copyfile(folder / WEIGHTS, partial)
    description = replace(opened.description, details=details)
    write_description(target, description)
    return Model(description, predictor.run, target)


def model_folder(model: Location) -> Path:
    """The folder that MODEL stands for. A run of the user's comes before a preset of its name."""
    path = Path(model)
    if (path / DESCRIPTION).is_file():
        return path
    if (path / "run.json").is_file():
        raise InputError(path, "has not finished training; run the same `zoo train` to resume it")
    if path.name == WEIGHTS and (path.parent / DESCRIPTION).is_file():
        return path.parent
    if not any(path.glob("saved_model.pb")) and not any(path.glob("*/saved_model.pb")):
        from zoo import presets

        if found := presets.folder(str(model)):
            return found
        raise InputError(model, "is not a preset, a run or an exported model; see `zoo list`")
    return path


def as_shape(source: Source) -> Shape:
    from zoo.geometry.formats import read_shape, shape_from_array

    if isinstance(source, Shape):
        return source
    if isinstance(source, str | PathLike):
        return read_shape(Path(source))
    return shape_from_array(source)


def options(up: str | None, unit: str) -> Options:
    if up is not None and up.lower() not in AXES:
        raise ZooError(f"up must be one of {', '.join(AXES)}, not {up!r}")
    if unit not in UNITS:
        raise ZooError(f"unit must be one of {', '.join(UNITS)}, not {unit!r}")
    return Options(up.lower() if up else None, unit)


def existing_folder(location: Location) -> Path:
    path = Path(location)
    if not path.is_dir():
        raise InputError(path, "is a file, not a folder" if path.exists() else "does not exist")
    return path


@contextmanager
def _blaming(shape: Shape) -> Iterator[None]:
    """A graph that refuses a request does not know which file it came from."""
    from zoo.deploy.session import RefusedError

    try:
        yield
    except RefusedError as error:
        raise InputError(shape.source, str(error)) from error


def _trained(folder: Location) -> Path:
    if not (Path(folder) / WEIGHTS).is_file():
        raise InputError(folder, "holds no Keras model; use the run or preset that it came from")
    return Path(folder)


def _labelled(example: Source, labels: Location | None, names: Sequence[str]) -> Shape:
    from zoo.geometry.formats import read_labels

    shape = as_shape(example)
    if labels is not None:
        shape = read_labels(Path(labels), shape)
    if shape.labels is None:
        raise InputError(shape.source, "has no labels; give its label file too")
    ids = np.unique(shape.labels[shape.labels >= 0]).tolist()
    if names and len(names) != len(ids):
        raise InputError(labels or shape.source, f"has {len(ids)} parts, but {len(names)} names")
    return replace(shape, label_names=dict(zip(ids, names, strict=True))) if names else shape
