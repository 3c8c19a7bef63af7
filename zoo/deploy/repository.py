"""A model repository as TF Serving reads it: `NAME/<version>/` folders and `models.config`."""

from contextlib import suppress
from pathlib import Path

from google.protobuf import text_format
from tensorflow_serving.config.model_server_config_pb2 import ModelConfig, ModelServerConfig

from zoo.errors import InputError, ZooError
from zoo.files import replacing

CONFIG = "models.config"


def versions(model: Path) -> dict[int, Path]:
    """A model's version folders, by number."""
    try:
        numbered = [path for path in model.iterdir() if path.name.isascii() and path.name.isdigit()]
    except (FileNotFoundError, NotADirectoryError, PermissionError):  # Such as lost+found.
        return {}
    return {int(path.name): path for path in numbered}


def check_name(name: str) -> None:
    """A name must be one folder of the repository, and one segment of a REST path."""
    if not name.isprintable() or name[:1] in ". " or set(name) & set("/\\:") or name == CONFIG:
        raise ZooError(
            f"{name!r} cannot name a model: use a folder name without / \\ : or a leading dot"
        )


def read_config(repo: Path) -> ModelServerConfig:
    """The repository's config, which is empty if there is no such file."""
    try:
        return text_format.Parse((repo / CONFIG).read_text("utf-8-sig"), ModelServerConfig())
    except FileNotFoundError:
        return ModelServerConfig()
    except (text_format.ParseError, UnicodeError) as error:
        raise InputError(repo / CONFIG, f"is not a TF Serving config: {error}"[:300]) from error


def register(repo: Path, name: str) -> None:
    """Lists a model in the config. Its policy and labels, and other models' entries, are kept."""
    config = read_config(repo)
    entries = config.model_config_list.config
    entry = next((entry for entry in entries if entry.name == name), None)
    base_path = str(repo.resolve() / name)
    if entry is None:
        entry = entries.add(name=name, model_platform="tensorflow")
    elif entry.base_path == base_path:
        return
    entry.base_path = base_path
    with replacing(repo / CONFIG) as partial:
        partial.write_text(_edited(repo / CONFIG, config), encoding="utf-8")


def _edited(path: Path, config: ModelServerConfig) -> str:
    """The config as text. If it only gains its last entry, the file's comments are kept."""
    with suppress(FileNotFoundError, text_format.ParseError):
        before, brace, after = path.read_text("utf-8-sig").rpartition("}")
        entry = text_format.MessageToString(config.model_config_list.config[-1], indent=4)
        text = f"{before}  config {{\n{entry}  }}\n{brace}{after}"
        if text_format.Parse(text, ModelServerConfig()) == config:
            return text
    return text_format.MessageToString(config)


def wanted_versions(entry: ModelConfig, present: list[int]) -> list[int]:
    """The versions that an entry's policy serves, newest first."""
    policy, newest = entry.model_version_policy, sorted(present, reverse=True)
    if policy.HasField("all"):
        return newest
    if policy.HasField("specific"):
        return [number for number in newest if number in policy.specific.versions]
    return newest[: max(1, policy.latest.num_versions)]
