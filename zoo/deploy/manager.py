"""The models that a server holds, and what it says of them, whatever the transport."""

import gc
import hashlib
import logging
from dataclasses import dataclass, field
from pathlib import Path

from tensorflow_serving.apis.get_model_metadata_pb2 import GetModelMetadataResponse, SignatureDefMap
from tensorflow_serving.apis.get_model_status_pb2 import GetModelStatusResponse, ModelVersionStatus
from tensorflow_serving.apis.model_pb2 import ModelSpec
from tensorflow_serving.config.model_server_config_pb2 import ModelConfig

from zoo.deploy.repository import read_config, versions, wanted_versions
from zoo.deploy.session import DESCRIBE, DESCRIBE_REQUEST, RefusedError, Session
from zoo.deploy.tensors import warm_up
from zoo.errors import InputError, ZooError

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Version:
    """One version folder, loaded or not.

    Attributes:
        stamp: The state of its files when they were read.
        session: None if it failed to load, with the cause in `error`, or has been unloaded.
        mark: A hash of its description, which tells it from another repository's version 1.
    """

    number: int
    stamp: tuple[tuple[str, int, int], ...] = ()
    session: Session | None = None
    error: str = ""
    mark: str = ""


@dataclass(frozen=True)
class _Model:
    versions: dict[int, Version] = field(default_factory=dict)
    labels: dict[str, int] = field(default_factory=dict)


class Manager:
    """Follows a repository. Requests see a snapshot, which `poll` replaces in one step.

    A request holds on to its session, so an old version lives until its last request ends.
    """

    def __init__(self, repo: Path) -> None:
        if not repo.is_dir():
            raise InputError(repo, "is not a folder; `zoo export MODEL REPO` makes one")
        self._repo = repo
        self._models: dict[str, _Model] = {}
        self.poll()
        if not self.available():
            errors = [v.error for m in self._models.values() for v in m.versions.values()]
            raise ZooError(errors[0] if errors else f"{repo}: holds no NAME/VERSION/ folder")

    def available(self) -> dict[str, list[int]]:
        """The versions that answer, by model name."""
        loaded = {name: _loaded(model) for name, model in self._models.items()}
        return {name: numbers for name, numbers in loaded.items() if numbers}

    def poll(self) -> None:
        """Loads and warms up new versions, and only then lets go of those that they replace."""
        entries = {entry.name: entry for entry in read_config(self._repo).model_config_list.config}
        folders = sorted(path for path in self._repo.iterdir() if versions(path))
        before = self.available()
        self._models = {
            folder.name: self._follow(folder, entries.get(folder.name, ModelConfig()))
            for folder in folders
            if not folder.name.startswith(".")
        }
        if self.available() != before:
            gc.collect()  # A graph is a reference cycle.

    def close(self) -> None:
        """Lets go of every version, on the caller's thread."""
        self._models = {}
        gc.collect()

    def _follow(self, folder: Path, entry: ModelConfig) -> _Model:
        old = self._models.get(folder.name, _Model()).versions
        present, new = versions(folder), dict[int, Version]()
        # A version that fails to load leaves its place in the policy to the next newest.
        while pending := [
            number
            for number in wanted_versions(
                entry, [n for n in present if n not in new or new[n].session]
            )
            if number not in new
        ]:
            for number in pending:
                stamp = _stamp(present[number])
                same = number in old and old[number].stamp == stamp and (stamp or old[number].error)
                new[number] = old[number] if same else _load(present[number], stamp)
        unloaded = {number: Version(number) for number in old if number in present}
        return _Model(unloaded | new, dict(entry.version_labels))

    def find(self, spec: ModelSpec) -> tuple[Version, Session]:
        """The loaded version that a request names."""
        model = self._model(spec)
        number = _requested(spec, model)
        version = model.versions.get(max(_loaded(model), default=-1) if number is None else number)
        if version is None or version.session is None:
            raise self._not_found(spec.name, number)
        return version, version.session

    def metadata(self, spec: ModelSpec) -> GetModelMetadataResponse:
        version, session = self.find(spec)
        reply = GetModelMetadataResponse()
        reply.model_spec.name, reply.model_spec.version.value = spec.name, version.number
        reply.metadata["signature_def"].Pack(SignatureDefMap(signature_def=session.signatures))
        return reply

    def status(self, spec: ModelSpec) -> GetModelStatusResponse:
        model = self._model(spec)
        wanted = _requested(spec, model)
        reply = GetModelStatusResponse()
        for number, version in sorted(model.versions.items(), reverse=True):
            if wanted in (None, number):
                state = ModelVersionStatus.AVAILABLE if version.session else ModelVersionStatus.END
                status = reply.model_version_status.add(version=number, state=state).status
                status.error_code = "UNKNOWN" if version.error else "OK"
                status.error_message = version.error
        if not reply.model_version_status:
            raise self._not_found(spec.name, wanted)
        return reply

    def _model(self, spec: ModelSpec) -> _Model:
        if not spec.name:
            raise RefusedError("Missing model name in the ModelSpec")
        return self._models.get(spec.name, _Model())

    def _not_found(self, name: str, number: int | None) -> RefusedError:
        asked = f"Latest({name[:200]})" if number is None else f"Specific({name[:200]}, {number})"
        message = f"Servable not found for request: {asked}; served here: {self.available()}"
        return RefusedError(message, "NOT_FOUND")


def _loaded(model: _Model) -> list[int]:
    return sorted(number for number, version in model.versions.items() if version.session)


def _requested(spec: ModelSpec, model: _Model) -> int | None:
    if spec.HasField("version"):
        return spec.version.value
    if not spec.version_label:
        return None
    if spec.version_label not in model.labels:
        raise RefusedError(f"Unrecognized servable version label: {spec.version_label}")
    return model.labels[spec.version_label]


def _stamp(folder: Path) -> tuple[tuple[str, int, int], ...]:
    states = {str(path): path.stat() for path in sorted(folder.rglob("*")) if path.is_file()}
    return tuple((name, state.st_size, state.st_mtime_ns) for name, state in states.items())


def _load(folder: Path, stamp: tuple[tuple[str, int, int], ...]) -> Version:
    try:
        session = Session(folder)
        warm_up(session, folder)
        mark = ""
        if DESCRIBE in session.signatures:
            text = session(DESCRIBE, DESCRIBE_REQUEST)["description"][0]
            mark = hashlib.sha256(text).hexdigest()[:16]
    except Exception as error:  # Whatever is in the folder, the other versions keep answering.
        cause = str(error) if isinstance(error, InputError) else f"{folder}: {error}"
        log.warning("not serving %s", cause)
        return Version(int(folder.name), stamp, error=cause)
    log.info("loaded %s", folder)
    return Version(int(folder.name), stamp, session, mark=mark)
