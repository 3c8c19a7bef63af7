from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from zoo.errors import InputError
from zoo.outputs import LEDGER, Outputs, without_results


def write(root, owner, stem="chair", suffixes=(".seg", ".ply"), inputs=()):
    """One call of the command line. Returns the stem that it wrote to."""
    writers = dict.fromkeys(suffixes, lambda path: path.write_text(owner))
    paths = Outputs(root, inputs).write(Path(stem), owner, writers)
    assert [path.read_text() for path in paths] == [owner] * len(suffixes)
    return paths[0].stem


def test_only_the_same_question_replaces_a_result(tmp_path):
    stems = [write(tmp_path, owner) for owner in "abab"]
    assert stems == ["chair", "chair-2", "chair", "chair-2"]
    assert write(tmp_path, "c", "CHAIR") == "CHAIR-3"
    assert write(tmp_path, "d", "chair-2") == "chair-2-2"


def test_no_result_takes_the_stem_of_a_users_file(tmp_path):
    (tmp_path / "chair.obj").write_text("theirs")
    assert write(tmp_path, "a") == "chair-2"


def test_an_edited_result_and_one_that_is_an_input_both_stay(tmp_path):
    write(tmp_path, "a")
    assert write(tmp_path, "a", inputs=[tmp_path / "chair.ply"]) == "chair-2"
    (tmp_path / "chair.seg").write_text("mended by hand")
    assert write(tmp_path, "a") == "chair-2"
    assert (tmp_path / "chair.seg").read_text() == "mended by hand"


def test_deleted_results_free_their_name(tmp_path):
    write(tmp_path, "a")
    for path in tmp_path.glob("chair.*"):
        path.unlink()
    assert write(tmp_path, "b") == "chair"


def test_calls_side_by_side_keep_apart(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(lambda n: write(tmp_path, str(n)), range(24)))) == 24


def test_a_torn_ledger_loses_no_file(tmp_path):
    write(tmp_path, "a")
    (tmp_path / LEDGER).write_text('{"owner": "a", "fil')
    assert write(tmp_path, "b") == "chair-2"


def test_dots_and_the_longest_names(tmp_path):
    assert [write(tmp_path, stem, stem) for stem in ("a.v1", "a.v2")] == ["a.v1", "a.v2"]
    assert write(tmp_path, "a", "é" * 125, [".keypoints"]) == "é" * 100


def test_results_are_not_inputs_unless_there_is_nothing_else(tmp_path):
    (tmp_path / "lamp.ply").touch()
    write(tmp_path, "a")
    write(tmp_path / "out", "a")
    assert without_results(tmp_path.rglob("*.ply")) == [tmp_path / "lamp.ply"]
    assert without_results(tmp_path.glob("out/*.ply")) == [tmp_path / "out/chair.ply"]


def test_a_file_is_no_folder(tmp_path):
    (tmp_path / "out").touch()
    with pytest.raises(InputError, match="is a file"):
        Outputs(tmp_path / "out")
