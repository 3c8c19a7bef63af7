"""Runs each page's commands and Python, in order, on generated files with the names that it uses.

Training is cut to a few steps, and the server takes free ports in place of 8500 and 8501.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
import trimesh

import zoo
from tests.geometry.creatures import creature
from zoo import presets
from zoo.cli import main
from zoo.datasets.generated import generate, generate_room, write_collection
from zoo.deploy.server import Server
from zoo.geometry.formats import read_shape, write_ply
from zoo.geometry.sampling import sample
from zoo.training import job

ROOT = Path(__file__).parent.parent
ELSEWHERE = re.compile(
    r"^(make|pip|pytest|uv) |docker |-m benchmarks|--data (ModelNet10|COSEG|FAUST)"
)
"""What installs, tests, needs Docker or needs a published data set."""
SHORT = [
    *(f"import zoo.tasks.{task}" for task in ("parts", "classify", "instances")),
    "train.steps = 2",
    "train.jit = False",
    "Parts.merge = False",
    "Classify.generated = 4",
    "Instances.versions = 1",
]


def steps_of(page):
    """Each ("sh", command) or ("python", block) of a page that can run here."""
    for language, block in re.findall(r"(?ms)^ *```(\w*)\n(.*?)^ *```", page.read_text("utf-8")):
        if language == "python":
            yield language, block
        elif language == "sh":
            lines = re.sub(r"\\\n|\s+# .*", " ", block).replace(" && ", "\n").splitlines()
            yield from (("sh", s) for s in map(str.strip, lines) if s and not ELSEWHERE.search(s))


PAGES = [
    page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if [*steps_of(page)]
]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    root = tmp_path_factory.mktemp("manual")
    write_collection(root / "chairs", "chair", 12)
    write_collection(root / "my-chairs", "chair", 8, seed=1)
    write_collection(root / "library", ["chair", "lamp"], 5)
    chair = generate("chair", 99).shape
    mesh = trimesh.Trimesh(chair.points, chair.triangles, process=False)
    for name in ("chair.obj", "chair.off", "new.obj", "new.ply"):
        mesh.export(root / name)
    np.savetxt(root / "chair.seg", chair.labels, "%d")
    np.savetxt(root / "chair.xyz", sample(chair, 200).points)
    for seed, name in enumerate(["scans/train/a.ply", "scans/test/b.ply", "office.ply"]):
        room = generate_room(seed, density=60)
        write_ply(root / name, room, room.labels)
    np.savetxt(root / "office.xyz", 1000 * room.points)
    for seed, name in enumerate(["anna", "ben", "cleo", "dan"]):
        body = creature(seed, count=600)[0]
        write_ply(root / "people" / f"{name}.ply", body)
    np.savetxt(root / "anna.seg", read_shape(root / "people/anna.ply").points[:, 1] > 0, "%d")
    shutil.copytree(ROOT / "serving", root / "serving")
    return root


def context_of(page):
    """The names that a page's fragments leave to the reader."""
    if page.stem == "instances":
        run = zoo.load("runs/rooms").predictor.run
        return {
            "predict": lambda points, counts: run(
                "serving_default", {"points": points, "counts": np.int32(counts)}
            )
        }
    if page.stem == "transfer":
        details = zoo.load("runs/people").description.details
        return {"details": details, "shape": read_shape("people/ben.ply")}
    return {}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_page_runs(page, files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "work"))
    monkeypatch.syspath_prepend(".")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
    run_job = job.run_job
    monkeypatch.setattr(job, "run_job", lambda c, gin, *rest: run_job(c, [*gin, *SHORT], *rest))
    if page.stem == "serving":
        shutil.copytree(presets.folder("parts-chair"), "runs/chairs")
    ports = {}
    with ExitStack() as stack:
        for language, text in steps_of(page):
            for written, real in ports.items():
                text = text.replace(written, real)
            if language == "python" and (named := re.match(r"# (\w+\.py)\n", text)):
                Path(named[1]).write_text(text)
            elif language == "python":
                exec(compile(text, page.name, "exec"), context_of(page))
            elif text.startswith("zoo serve"):
                server = stack.enter_context(Server(text.split()[2], port=0, rest_port=0))
                ports = {"127.0.0.1:8500": server.address, "127.0.0.1:8501": server.rest_address}
            elif command := re.fullmatch(r"(PYTHONPATH=\. )?zoo (.*)", text):
                assert main(shlex.split(command[2])) == 0, text
            else:
                assert ports or "127.0.0.1" not in text, "a page must start its own server"
                done = subprocess.run(text, shell=True, capture_output=True, text=True, check=False)
                assert done.returncode == 0, done.stderr
                assert '"error"' not in done.stdout
