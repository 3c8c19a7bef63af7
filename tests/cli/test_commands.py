"""The command line's own rules, on the tiny task. Each real task tests its results itself."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import zoo
from tests.training.processes import ROOT
from tests.training.tiny_task import write_data
from zoo import presets
from zoo.cli import main
from zoo.cli.console import Console
from zoo.deploy.server import Server


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    root = tmp_path_factory.mktemp("cli")
    config, data = write_data(root)
    assert main(["train", str(config), "--data", str(data), "--out", str(root / "tiny")]) == 0
    return root


@pytest.fixture
def run(trained, tmp_path, monkeypatch, capsys):
    """Runs a command in a folder that holds the run `tiny`, `data` and `tiny.gin`."""
    monkeypatch.chdir(shutil.copytree(trained, tmp_path / "work"))

    def run(command, *more):
        capsys.readouterr()
        try:
            status = main([*command.split(), *more])
        except SystemExit as stop:
            status = stop.code
        out, err = (text.splitlines() for text in capsys.readouterr())
        rows = [json.loads(line) for line in out] if "--json" in command else None
        return SimpleNamespace(status=status, out=out, err=err, rows=rows)

    return run


def names(folder):
    return sorted(path.name for path in Path(folder).iterdir() if not path.name.startswith("."))


def python(code, *arguments):
    environment = {k: v for k, v in os.environ.items() if not k.startswith("TF_")}
    environment["PYTHONPATH"] = os.pathsep.join([str(ROOT), os.environ.get("PYTHONPATH", "")])
    command = [sys.executable, "-c", f"import sys; from zoo.cli import main\n{code}", *arguments]
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)


def test_help_list_and_info_import_no_tensorflow(run):
    done = python(
        "assert main(['list']) == main(['info', 'data/0.xyz']) == 0\n"
        "assert main(['predict', 'tiny', 'absent.ply']) == main(['export', 'no', 'repo']) == 1\n"
        "try: main(['--help'])\n"
        "finally: assert not {'tensorflow', 'keras'} & set(sys.modules)"
    )
    assert done.returncode == 0, done.stderr
    assert "usage: zoo" in done.stdout


def test_a_fresh_process_prints_none_of_tensorflows_noise(run):
    command = ["train", "tiny.gin", "--data=data", "--out=new", "--gin=train.jit=True"]
    done = python("sys.exit(main())", *command)
    assert (done.returncode, done.stdout) == (0, "")
    assert [line.split(";")[0] for line in done.stderr.splitlines()] == ["zoo: trained new"]


def test_list(run):
    rows = run("list --json").rows
    assert {row["name"] for row in rows if row["kind"] == "preset"} == set(presets.cards())
    assert {"parts": "parts", "paper/parts": "parts"}.items() <= {
        row["name"]: row["task"] for row in rows
    }.items()
    assert len(run("list").out) == len(rows) + 1


def test_info(run):
    Path("a.off").write_text("OFF\n4 1 0\n0 0 0\n2 0 0\n2 1 0\n0 1 -1\n4 0 1 2 3\n")
    facts = {"points": 4, "faces": 1, "bounds": [[0, 0, -1], [2, 1, 0]]}
    assert run("info a.off --json").rows == [facts] == [zoo.info("a.off")]
    assert run("info a.off").out == ["a.off: 4 points, 1 faces, from (0, 0, -1) to (2, 1, 0)"]


def test_json_equals_python_and_writes_nothing(run):
    before = names(".")
    done = run("predict tiny data/1.xyz --json data/0.xyz")
    model = zoo.load("tiny")
    assert done.rows == [model.predict(f"data/{index}.xyz").json() for index in (1, 0)]
    assert done.rows[1]["labels"] == model.predict(np.loadtxt("data/0.xyz")).labels.tolist()
    assert (done.status, done.err, names(".")) == (0, [], before)


def test_bad_files_get_one_line_each_and_the_rest_still_run(run):
    Path("data/2.xyz").write_text("1 2 3\n4 5 6\n7 8 0\n")
    Path("data/4\nlines.ply").write_bytes(b"\0\1\2")
    Path("empty").mkdir()
    done = run("predict tiny absent.obj empty data --json")
    assert [row["file"] for row in done.rows] == [f"data/{n}.xyz" for n in (0, 1, 3, 4, 5)]
    blamed = ["absent.obj", "empty", "data/2.xyz", "data/4 lines.ply"]
    assert (done.status, [line.split(": ")[1] for line in done.err]) == (1, blamed)


def test_an_unfamiliar_shape_is_no_error(run):
    np.savetxt("far.xyz", np.loadtxt("data/0.xyz") * 1000)
    done = run("predict tiny far.xyz")
    assert (done.status, "(unfamiliar)" in done.out[0]) == (0, True)
    assert names("zoo-results") == ["far.png", "far.seg", "far.xyz", "predict.html"]


def test_results_overwrite_no_input_and_no_other_result(run):
    Path("one").mkdir()
    shutil.copy("data/0.xyz", "one/a.xyz")
    np.save("one/a.npy", np.loadtxt("data/1.xyz")[:20])
    original = Path("one/a.xyz").read_bytes()
    for _ in range(2):  # The second call neither reads the results, nor adds to them.
        assert len(run("predict tiny one --out one --json").rows) == 2
        results = [f"a-{n}{suffix}" for n in (2, 3) for suffix in (".png", ".seg", ".xyz")]
        assert names("one") == [*results, "a.npy", "a.xyz", "predict.html"]
    assert Path("one/a.xyz").read_bytes() == original

    np.savetxt("one/a.xyz", np.loadtxt("data/2.xyz")[:30])  # Another scan under the same name.
    run("predict tiny one/a.xyz --out one")
    assert [len(np.loadtxt(f"one/a-{n}.seg")) for n in (2, 3, 4)] == [20, 40, 30]
    assert Path("one/predict-2.html").exists()


def test_a_folders_results_keep_its_tree(run):
    for folder in ("tree/x", "tree/y"):
        Path(folder).mkdir(parents=True)
        shutil.copy("data/0.xyz", f"{folder}/model.xyz")
    assert run("predict tiny tree --out out").out[1].endswith("-> out/y/model.*")
    assert names("out/x") == names("out/y") == ["model.png", "model.seg", "model.xyz"]


def test_evaluate(run):
    assert run("evaluate tiny --data data --json").rows == [{"shapes": 6, "by": {"split": "test"}}]
    done = run("evaluate tiny --data data --split val --out out")
    assert done.out == ["shapes   6", "by", "  split  val", "Page: out/evaluate.html"]


def test_names_in_place_in_a_copy_and_from_a_shape(run):
    def given(model):
        return run(f"predict {model} data/0.xyz --json").rows[0]["names"]

    assert run("name tiny low high").status == 0
    np.savetxt("0.seg", [7] * 30 + [3] * 9 + [-1], "%d")
    assert run("name tiny top base --from data/0.xyz 0.seg --out copy").status == 0
    assert (given("tiny"), given("copy")) == (["low", "high"], ["top", "base"])
    assert "has 2 parts, but 1 names" in run("name tiny top --from data/0.xyz 0.seg").err[0]
    assert "is not empty" in run("name tiny a b --out copy").err[0]


def test_an_export_and_a_server_answer_as_the_run_does(run):
    local = run("predict tiny data --json").rows
    assert run("export tiny repo").out[0].endswith("repo/tiny/1")
    assert run("export repo/tiny/1 other").out[0].endswith("other/tiny/1")
    assert run("predict repo/tiny data --json").rows == local
    with Server("repo", port=0, rest_port=None) as server:
        assert run(f"predict tiny data --json --server {server.address}").rows == local
        assert len(run(f"predict other data --json --server {server.address}").err) == 1
        with zoo.Client(server.address, "tiny") as client:
            assert client.predict("data/0.xyz").json() == local[0]
            run("name tiny low high")
            run("export tiny repo")
            deadline = time.monotonic() + 120
            while (result := client.predict("data/0.xyz")).names is None:
                assert time.monotonic() < deadline
                time.sleep(0.05)
            assert result.names == ["low", "high"]


@pytest.mark.parametrize(
    ("command", "status", "words"),
    [
        ("predikt", 2, "invalid choice"),
        ("predict tiny", 2, "FILE_OR_DIR"),
        ("predict tiny data --up w", 2, "--up"),
        ("search index data/0.xyz -k 0", 2, "must be from 1"),
        ("predict nothing data", 1, "nothing: is not a preset"),
        ("predict data data", 1, "data: is not a preset"),
        ("predict tiny data --out tiny.gin", 1, "tiny.gin: is a file"),
        ("evaluate tiny --data absent", 1, "absent: does not exist"),
        ("train nothing --data data --out new", 1, "nothing: is neither"),
        ("train tiny.gin --data data --out data", 1, "data: is not empty"),
        ("train tiny.gin --data data --out new --gin Tiny.widht=3", 1, "'widht'"),
        ("train parts --data data --out new --from tiny", 1, "is a tiny model"),
        ("transfer tiny data/0.xyz absent.seg data/1.xyz", 1, "absent.seg"),
        ("index tiny data --out index", 1, "tiny"),
        ("search absent data/0.xyz", 1, "absent: is not an index"),
        ("name tiny", 1, "give the atoms' names"),
        ("serve absent", 1, "absent: does not exist"),
        ("info data", 1, "data: "),
    ],
)
def test_a_mistake_is_one_line_and_leaves_nothing(run, command, status, words):
    before = names(".")
    done = run(command)
    assert (done.status, done.out, len(done.err), names(".")) == (status, [], 1, before)
    assert words in done.err[0]
    assert "ZOO_DEBUG" not in done.err[0]


def test_json_is_strict(capsys):
    Console(sys.stdout, True).value({"a": [float("nan"), 1], "b": np.array([np.inf, 2])})
    assert capsys.readouterr().out == '{"a": [null, 1], "b": [null, 2.0]}\n'
