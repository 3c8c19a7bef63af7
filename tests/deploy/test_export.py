import dataclasses
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from google.protobuf import text_format
from tensorflow_serving.config.model_server_config_pb2 import ModelServerConfig

from tests.deploy.toy_task import cloud, write_run
from zoo.deploy import build, local
from zoo.deploy import export as exporting
from zoo.deploy.export import export
from zoo.deploy.local import open_model
from zoo.deploy.tensors import warmup_requests
from zoo.errors import InputError, ZooError
from zoo.tasks.store import load_model, read_description, write_description


def entries(repo):
    config = text_format.Parse((repo / "models.config").read_text(), ModelServerConfig())
    return {entry.name: entry for entry in config.model_config_list.config}


def answer(path):
    return open_model(path)[1]("serving_default", cloud(5))["dictionary"]


@pytest.fixture
def builds(tmp_path, monkeypatch):
    """Gives the test an empty cache, and lists the builds into it."""
    monkeypatch.setenv("ZOO_CACHE", str(tmp_path / "cache"))
    calls, real = [], build.build
    monkeypatch.setattr(build, "build", lambda *given: calls.append(real(*given)))
    return calls


def test_a_run_and_its_export_answer_as_keras_does(run, repo):
    points = cloud(5)["points"]
    np.testing.assert_allclose(answer(run), load_model(run)(points - points[:, -1:]), atol=1e-5)
    for path in (repo / "parts", repo / "parts" / "1"):
        np.testing.assert_array_equal(answer(path), answer(run))
        assert open_model(path)[0] == read_description(run)


def test_every_signature_is_warmed_up(repo):
    names = [name for name, _ in warmup_requests(repo / "parts" / "1")]
    assert names == ["serving_default", "project"]


def test_a_mixed_precision_run_exports_in_float32(tmp_path, run):
    np.testing.assert_array_equal(answer(write_run(tmp_path, dtype="mixed_float16")), answer(run))


def test_asserts_become_one_line(run):
    _, runner = open_model(run)
    with pytest.raises(ZooError, match=r"^counts must be at most N \[the rows\]$"):
        runner("serving_default", {**cloud(0), "counts": np.int32([99])})
    with pytest.raises(ZooError, match=r"^points must be finite$"):
        runner("serving_default", {**cloud(0), "points": cloud(0)["points"] * np.inf})


def test_new_names_reach_the_next_export_without_a_rebuild(tmp_path, run, builds):
    copy = shutil.copytree(run, tmp_path / "run")
    first = export(copy, tmp_path / "repo", "m")
    named = dataclasses.replace(read_description(copy), details={"names": ["Rückenlehne"]})
    write_description(copy, named)
    second = export(copy, tmp_path / "repo", "m")
    assert (first.name, second.name, len(builds)) == ("1", "2", 1)
    assert [open_model(path)[0] for path in (first, second)] == [read_description(run), named]


def test_a_damaged_graph_is_rebuilt(tmp_path, run, builds):
    before = answer(run)
    (graph,) = (tmp_path / "cache").rglob("saved_model.pb")
    content = bytearray(graph.read_bytes())
    content[len(content) // 2] ^= 1
    graph.write_bytes(content)
    for _ in range(2):
        np.testing.assert_array_equal(answer(run), before)
    assert len(builds) == 2


def test_old_graphs_are_dropped(tmp_path, run, other_run, builds, monkeypatch):
    monkeypatch.setattr(local, "KEPT_GRAPHS", 1)
    open_model(run)
    (old,) = (tmp_path / "cache" / "graphs").iterdir()
    os.utime(old, (0, 0))
    open_model(other_run)
    assert [path == old for path in old.parent.iterdir()] == [False]


def test_a_cache_that_cannot_be_written_is_done_without(tmp_path, run, builds):
    (tmp_path / "cache").write_text("a file")
    assert answer(run).shape == (1, 32, 4)


def test_exports_at_once_each_get_a_version(tmp_path, run):
    open_model(run)
    with ThreadPoolExecutor(4) as pool:
        made = list(pool.map(lambda name: export(run, tmp_path, name), "aabb"))
    assert sorted(f"{path.parent.name}{path.name}" for path in made) == ["a1", "a2", "b1", "b2"]
    assert entries(tmp_path).keys() == {"a", "b"}


def test_a_version_is_never_overwritten(tmp_path, repo):
    (tmp_path / "m" / "9").mkdir(parents=True)
    (tmp_path / "m" / "10").mkdir()
    (tmp_path / "m" / ".partial").mkdir()
    (tmp_path / "m" / ".partial" / "left by a killed export").touch()
    version = export(repo / "parts", tmp_path, "m")
    assert version == tmp_path / "m" / "11"
    assert {path.name for path in version.iterdir()} == {"saved_model.pb", "assets.extra"}


def test_a_failed_export_leaves_nothing(tmp_path, run, monkeypatch):
    def full(path):
        assert not list(tmp_path.glob("m/[0-9]*"))
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(exporting, "_flush", full)
    with pytest.raises(InputError, match="No space left"):
        export(run, tmp_path, "m")
    assert not list((tmp_path / "m").iterdir())
    assert not (tmp_path / "models.config").exists()


def test_the_config_keeps_other_entries_and_policies(tmp_path, run):
    (tmp_path / "models.config").write_text("""model_config_list {
        config { name: "theirs" base_path: "s3://bucket/theirs" model_platform: "tensorflow" }
        config { name: "m" base_path: "/moved/m" model_platform: "tensorflow"
                 model_version_policy { specific { versions: 1 } }
                 version_labels { key: "stable" value: 1 } } }""")
    before = entries(tmp_path)
    odd = 'chaise "longue" } # é'
    for name in ("m", odd):
        export(run, tmp_path, name)
    after = entries(tmp_path)
    assert after.pop(odd).base_path == str(tmp_path / odd)
    before["m"].base_path = str(tmp_path / "m")
    assert after == before


def test_the_config_keeps_its_comments(tmp_path, run):
    export(run, tmp_path, "a")
    config = tmp_path / "models.config"
    config.write_text("# Ask before changing.\n" + config.read_text())
    for name in "ba":
        export(run, tmp_path, name)
    assert config.read_text().startswith("# Ask before changing.\n")
    assert list(entries(tmp_path)) == ["a", "b"]


def test_a_broken_config_is_not_replaced(tmp_path, run):
    (tmp_path / "models.config").write_text("model_config_list {")
    with pytest.raises(InputError, match=r"models\.config: is not a TF Serving config"):
        export(run, tmp_path, "m")
    assert [path.name for path in tmp_path.iterdir()] == ["models.config"]


@pytest.mark.parametrize("name", ["", "..", "a/b", "a:b", "a\nb", "models.config"])
def test_bad_names(tmp_path, run, name):
    with pytest.raises(ZooError, match="cannot name a model"):
        export(run, tmp_path, name)


def test_what_is_not_a_model(tmp_path):
    with pytest.raises(InputError, match="neither a finished run nor an exported model"):
        open_model(tmp_path)
    (tmp_path / "saved_model.pb").write_bytes(b"cut short")
    with pytest.raises(InputError, match="is not a whole exported model"):
        open_model(tmp_path)
