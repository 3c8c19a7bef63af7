"""The JSON of TF Serving's REST predict call, in its row form and its column form."""

import base64
import json
from typing import Any

import numpy as np

from zoo.datasets.cache import Arrays
from zoo.deploy.session import DEFAULT, RefusedError, Session, Spec

_TYPES: dict[str, tuple[type, ...]] = {"f": (float, int), "b": (bool,)}


def read_request(body: bytes, session: Session) -> tuple[str, Arrays, bool]:
    """The signature's name, its inputs, and whether they came as rows ("instances")."""
    try:
        request = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise RefusedError(f"JSON Parse error: {error}") from None
    if not isinstance(request, dict) or ("instances" in request) == ("inputs" in request):
        raise RefusedError('the request must be an object with either "instances" or "inputs"')
    signature = request.get("signature_name") or DEFAULT
    if not isinstance(signature, str):
        raise RefusedError('"signature_name" must be a string')
    specs = session.specs(signature)
    rows = "instances" in request
    columns = _columns(request["instances"]) if rows else request["inputs"]
    if not _is_named(columns) and len(specs) == 1:
        columns = dict.fromkeys(specs, columns)
    if not _is_named(columns) or columns.keys() != specs.keys():
        raise RefusedError(f"{signature} takes the inputs {list(specs)}, each by name")
    return signature, {key: _array(key, columns[key], specs[key]) for key in specs}, rows


def write_reply(outputs: Arrays, rows: bool) -> dict[str, Any]:
    """The reply, in the request's form. A lone output loses its name."""
    columns = {key: _values(key, array) for key, array in outputs.items()}
    if len(columns) == 1:
        return {"predictions" if rows else "outputs": next(iter(columns.values()))}
    if not rows:
        return {"outputs": columns}
    each = zip(*columns.values(), strict=True)
    return {"predictions": [dict(zip(columns, row, strict=True)) for row in each]}


def _is_named(value: Any) -> bool:
    return isinstance(value, dict) and value.keys() != {"b64"}


def _columns(instances: Any) -> Any:
    if not isinstance(instances, list) or not instances:
        raise RefusedError('"instances" must be a list that is not empty')
    if not _is_named(instances[0]):
        return instances
    if any(not isinstance(row, dict) or row.keys() != instances[0].keys() for row in instances):
        raise RefusedError("every instance must name the same inputs")
    return {key: [row[key] for row in instances] for key in instances[0]}


def _array(key: str, values: Any, spec: Spec) -> np.ndarray:
    try:
        if spec.dtype == object:
            return np.vectorize(_bytes, otypes=[object])(np.array(values, object))
        # As objects first: one string among numbers would make NumPy widen all to its length.
        cells = np.array(values, object)
        kinds = set(map(type, cells.reshape(-1)))
    except (ValueError, TypeError, KeyError):
        raise RefusedError(f"{key} is not an array of {spec.dtype}") from None
    if list in kinds:
        raise RefusedError(f"the lists in {key} differ in length; pad them")
    if not kinds.issubset(_TYPES.get(spec.dtype.kind, (int,))):
        raise RefusedError(f"{key} holds a value that is not of type {spec.dtype}")
    try:
        with np.errstate(over="ignore"):
            return cells.astype(spec.dtype)
    except OverflowError:
        raise RefusedError(f"{key} holds a value outside the range of {spec.dtype}") from None


def _bytes(value: Any) -> bytes:
    return value.encode() if isinstance(value, str) else base64.b64decode(value["b64"])


def _values(key: str, array: np.ndarray) -> Any:
    def text(value: bytes) -> Any:
        if key.endswith("_bytes"):
            return {"b64": base64.b64encode(value).decode()}
        return value.decode(errors="replace")

    return (np.vectorize(text, otypes=[object])(array) if array.dtype == object else array).tolist()
