"""What holds for every format."""

import os
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

from tests.geometry.formats import samples
from tests.geometry.formats.samples import BOX
from zoo.errors import InputError
from zoo.geometry.formats import SUFFIXES, checks, read_shape, text

FILES = samples.every_format()
TEXTS = [
    name for name in FILES if name.startswith("text") or name[-3:] in "off obj xyz pts csv txt"
]


@pytest.mark.parametrize("name", FILES)
def test_every_format_gives_the_box(read, name):
    shape = read(f"Chaise é {name}".upper(), FILES[name])
    assert shape.points.dtype == np.float64
    np.testing.assert_array_equal(np.unique(shape.points, axis=0), BOX)
    assert shape.source.endswith(name.upper())


@pytest.mark.parametrize("name", TEXTS)
@pytest.mark.parametrize(
    "resave",
    [
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: data.replace(b"\n", b"\r"),
        lambda data: data.replace(b"\n", b" \n\n"),
        lambda data: b"\xef\xbb\xbf" + data.rstrip(),
        lambda data: data.replace(b"\n", b"\n# Gr\xf6\xdfe \x93\xfa\n", 1),
    ],
    ids=["crlf", "cr", "blanks", "bom", "comment"],
)
def test_the_way_text_is_saved_changes_nothing(read, name, resave):
    clean, other = read(name, FILES[name]), read(name, resave(FILES[name]))
    for field in ("points", "triangles", "labels", "colours"):
        np.testing.assert_array_equal(getattr(other, field), getattr(clean, field))


@pytest.mark.parametrize("name", TEXTS)
def test_block_boundaries_change_nothing(read, monkeypatch, name):
    clean = read(name, FILES[name])
    for size in (1, 7, 40):
        monkeypatch.setattr(text, "BLOCK_BYTES", size)
        other = read(name, FILES[name])
        for field in ("points", "triangles", "labels", "colours"):
            np.testing.assert_array_equal(getattr(other, field), getattr(clean, field))


@pytest.mark.parametrize("name", ["box.obj", "box.off", "box.xyz", "box.csv"])
def test_utf16_gets_advice(refusal, name):
    assert "UTF-8" in refusal(name, FILES[name].decode().encode("utf-16"))


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_an_empty_file_holds_no_geometry(refusal, suffix):
    assert "no geometry" in refusal(f"empty{suffix}", b"")


@pytest.mark.parametrize("name", [n for n in FILES if n[-3:] in "off ply stl glb pcd las laz npy"])
def test_a_file_cut_short_ends_early(refusal, name):
    data = FILES[name]
    cut = data[: data.rstrip().rfind(b"\n") + 1] if name in TEXTS else data[:-20]
    assert "ends early" in refusal(name, cut)


@pytest.mark.parametrize("name", FILES)
def test_every_format_keeps_to_the_limits(refusal, monkeypatch, name):
    monkeypatch.setattr(checks, "MAX_POINTS", 7)
    monkeypatch.setattr(checks, "MAX_FACES", 7)
    assert "over the size limit" in refusal(name, FILES[name])


@pytest.mark.parametrize("count", [b"4000000000", b"20000000"])
@pytest.mark.parametrize(
    ("name", "before"),
    [
        ("box.off", b"OFF\n"),
        ("even.ply", b"vertex "),
        ("text.ply", b"vertex "),
        ("mixed.ply", b"face "),
        ("text.pcd", b"POINTS "),
        ("box.gltf", b'"VEC3", "count": '),
    ],
)
def test_a_false_count_allocates_nothing(read, refusal, name, before, count):
    read(name, FILES[name])
    head, _, tail = FILES[name].partition(before)
    tracemalloc.start()
    cause = refusal(name, head + before + count + tail[1:])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert "ends early" in cause or "size limit" in cause
    assert peak < 2**23


def test_the_limits_lie_above_real_use():
    checks.check_counts(points=40_000_000, faces=20_000_000)
    with pytest.raises(checks.FormatError):
        checks.check_counts(points=10**9)


def test_other_formats_get_advice(refusal):
    assert "FreeCAD" in refusal("bracket.STEP", b"ISO-10303-21;")
    assert "CloudCompare" in refusal("hall.e57", b"ASTM-E57")
    assert ".ply" in refusal("photo.jpg", b"JFIF")


def test_what_is_not_a_file_is_refused(tmp_path):
    (tmp_path / "folder.obj").mkdir()
    os.mkfifo(tmp_path / "pipe.obj")
    for name, cause in [("absent", "No such file"), ("folder", "a folder"), ("pipe", "ordinary")]:
        with pytest.raises(InputError, match=cause):
            read_shape(tmp_path / f"{name}.obj")


def test_reading_a_mesh_imports_nothing_heavy(saved):
    heavy = {"tensorflow", "scipy", "trimesh", "numba", "laspy", "h5py"}
    code = (
        "import sys; from zoo.geometry.formats import read_shape; read_shape(sys.argv[1]);"
        f"sys.exit(' '.join({heavy} & set(sys.modules)) or 0)"
    )
    subprocess.run([sys.executable, "-c", code, saved("box.off", FILES["box.off"])], check=True)
