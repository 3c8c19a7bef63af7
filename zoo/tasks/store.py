"""A trained model on disk: `model.keras`, and `model.json`, which describes it.

A finished run and a preset are both such folders. An export carries the same description.
"""

import hashlib
import json
import re
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from zoo.errors import InputError
from zoo.files import replacing
from zoo.tasks.predictor import Details, task_module

if TYPE_CHECKING:
    import keras

FORMAT = 1
WEIGHTS = "model.keras"
DESCRIPTION = "model.json"


@dataclass(frozen=True)
class Description:
    """What a client must know of a model.

    Attributes:
        task: The name of a module in `zoo.tasks`.
        details: Names and preprocessing settings, for the task's `Predictor`.
        identity: A hash of the weights, equal for a run and its exports.
    """

    task: str
    details: Details
    identity: str

    def to_json(self) -> str:
        return json.dumps({"format": FORMAT, **asdict(self)}, indent=1, allow_nan=False)

    @classmethod
    def from_json(cls, text: str | bytes, source: str | Path) -> "Description":
        try:
            fields = json.loads(text)
            if fields["format"] > FORMAT:
                raise InputError(source, "was written by a newer Shape Zoo; upgrade to open it")
            return cls(fields["task"], fields["details"], fields["identity"])
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(source, f"is not a model's description ({error!r})") from error


def read_description(folder: Path) -> Description:
    return Description.from_json((folder / DESCRIPTION).read_bytes(), folder / DESCRIPTION)


def write_description(folder: Path, description: Description) -> None:
    with replacing(folder / DESCRIPTION) as partial:
        partial.write_text(description.to_json(), encoding="utf-8")


def save_model(folder: Path, task: str, model: "keras.Model", details: Details) -> None:
    """Writes both files. The description comes last, and marks the folder as complete."""
    digest = hashlib.sha256()
    for weight in model.get_weights():
        digest.update(weight.tobytes())
    with replacing(folder / WEIGHTS) as partial:
        model.save(partial)
    write_description(folder, Description(task, details, digest.hexdigest()[:32]))


def load_model(folder: Path) -> "keras.Model":
    """The Keras model of a run or preset, loaded in safe mode."""
    import keras

    task_module(read_description(folder).task)  # Registers the model's classes.
    try:
        return keras.saving.load_model(folder / WEIGHTS, compile=False)
    except (OSError, ValueError, TypeError) as error:
        if unknown := re.search(r"Could not locate class '(\w+)'", str(error)):
            cause = f"needs the class {unknown[1]}; in Python, import its module first"
            raise InputError(folder / WEIGHTS, cause) from error
        raise InputError(folder / WEIGHTS, f"cannot be loaded: {error}"[:300]) from error
