"""glTF and 3MF."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from tests.geometry.formats import samples
from tests.geometry.formats.samples import BOX, TRIANGLES, box_object, gltf_document, model
from zoo.geometry.formats import read_shape, referenced_files


def volume(shape):
    return np.linalg.det(shape.points[shape.triangles]).sum() / 6


@pytest.mark.parametrize(("name", "write"), [("a.gltf", samples.gltf), ("a.glb", samples.glb)])
def test_gltf_nodes_are_placed_and_are_pieces(read, name, write):
    turn = Rotation.random(random_state=0)
    moved = [1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 5e6, 0, 0.125, 1]
    nodes = [
        {"name": "legs", "matrix": moved, "children": [1, 2]},
        {"mesh": 0, "rotation": turn.as_quat().tolist(), "scale": [1, 2, 3], "name": "left"},
        {"mesh": 0, "scale": [-1, 1, 1], "translation": [0, 7, 0]},
        {"mesh": 0, "name": "in no scene"},
    ]
    shape = read(name, write(gltf_document(nodes)))
    local = np.concatenate([turn.apply(BOX * [1, 2, 3]), BOX * [-1, 1, 1] + [0, 7, 0]])
    np.testing.assert_allclose(shape.points - moved[12:15], local, atol=1e-8)
    assert volume(shape) == pytest.approx(7.5 * 7, rel=1e-6)
    assert shape.labels.tolist() == [0] * 12 + [1] * 12
    assert shape.label_names == {0: "left", 1: "legs"}


def test_a_scene_exported_by_trimesh(read):
    import trimesh

    scene = trimesh.Scene()
    ball = trimesh.creation.icosphere(1)
    ball.visual.vertex_colors = [10, 20, 30, 255]
    for seed in range(3):
        matrix = trimesh.transformations.random_rotation_matrix(np.full(3, 0.2 * seed + 0.1))
        matrix[:3, 3] = seed
        scene.add_geometry(ball, node_name=f"ball {seed}", transform=matrix)
    shape = read("a.glb", scene.export(file_type="glb", include_normals=True))
    for label, name in shape.label_names.items():
        placed = ball.copy().apply_transform(scene.graph[name][0])
        faces = shape.triangles[shape.labels == label]
        np.testing.assert_allclose(shape.points[faces], placed.triangles, atol=1e-6)
        normals = placed.vertex_normals[ball.faces]
        np.testing.assert_allclose(shape.normals[faces], normals, atol=1e-5)
    assert len(shape.label_names) == 3
    assert shape.colours.tolist() == [[10, 20, 30]] * 126


def test_gltf_modes_and_materials(read):
    document = gltf_document() | {"materials": [{"name": "oak"}, {"name": "steel"}]}
    primitives = [{"attributes": {"POSITION": 0}, "mode": mode} for mode in (5, 1, 6, 0)]
    primitives[0]["material"], primitives[2]["material"] = 1, 0
    document["meshes"] = [{"primitives": primitives}]
    shape = read("a.gltf", samples.gltf(document))
    assert shape.triangles[[0, 1, 6, 7]].tolist() == [[0, 1, 2], [2, 1, 3], [0, 1, 2], [0, 2, 3]]
    assert len(shape.points) == 8
    assert shape.labels.tolist() == [1] * 6 + [0] * 6
    assert shape.label_names == {0: "oak", 1: "steel"}
    document["meshes"] = [{"primitives": primitives[3:]}]
    assert not read("cloud.gltf", samples.gltf(document)).is_mesh


def test_gltf_strided_quantised_and_sparse_accessors(read, saved):
    grid = np.array([[0, 0, 0, 9], [32767, 0, 0, 9], [0, -32767, 0, 9]], "<i2")
    saved("my data.bin", grid.tobytes() + np.array([2, 0, 0, 32767], "<i2").tobytes())
    document = gltf_document(uri="my%20data.bin")
    del document["meshes"][0]["primitives"][0]["indices"]
    document["bufferViews"] = [
        {"buffer": 0, "byteLength": 24, "byteStride": 8},
        {"buffer": 0, "byteLength": 8, "byteOffset": 24},
    ]
    document["accessors"][0] |= {"componentType": 5122, "normalized": True, "count": 3}
    assert read("a.gltf", samples.gltf(document)).points[1:].tolist() == [[1, 0, 0], [0, -1, 0]]
    document["accessors"][0]["sparse"] = {
        "count": 1,
        "indices": {"bufferView": 1, "componentType": 5123},
        "values": {"bufferView": 1, "byteOffset": 2},
    }
    assert read("a.gltf", samples.gltf(document)).points[1:].tolist() == [[1, 0, 0], [0, 0, 1]]


def test_gltf_buffers_come_only_from_its_folder(saved, refusal):
    outside = saved("outside.bin", samples.GLTF_BUFFER)
    inside = saved("model/data/inside.bin", samples.GLTF_BUFFER)
    (inside.parent / "link.bin").symlink_to(outside)
    path = saved("model/a.gltf", samples.gltf(gltf_document(uri="data/inside.bin")))
    assert read_shape(path).face_count == 12
    assert referenced_files(path) == (inside,)
    for uri in ("../outside.bin", "%2E%2E/outside.bin", str(outside), outside.as_uri()):
        assert "outside its folder" in refusal("model/a.gltf", samples.gltf(gltf_document(uri=uri)))
        assert referenced_files(path) == ()
    for uri, cause in [("data/link.bin", "outside its folder"), ("absent.bin", "is missing")]:
        assert cause in refusal("model/a.gltf", samples.gltf(gltf_document(uri=uri)))


def test_gltf_refusals(refusal):
    packed = gltf_document() | {"extensionsRequired": ["KHR_draco_mesh_compression"]}
    assert "export it again" in refusal("a.glb", samples.glb(packed))
    looped = gltf_document([{"mesh": 0, "children": [0]}])
    assert "tree" in refusal("a.glb", samples.glb(looped))
    assert "does not exist" in refusal("a.glb", samples.glb(gltf_document([{"mesh": -1}])))


def test_3mf_components_across_parts(read):
    quarter_turn = "0 1 0 -1 0 0 0 0 1 10 0 0"
    assembly = (
        '<object id="1" name="pair"><components>'
        f'<component objectid="1" p:path="/3D/Objects/Box.model" transform="{quarter_turn}"/>'
        '<component objectid="2"/><component objectid="3"/></components></object>'
    )
    resources = box_object('id="2"') + box_object('id="3" type="support"') + assembly
    root = model(resources, '<item objectid="1" transform="2 0 0 0 2 0 0 0 2 0 0 5"/>')
    parts = {"3D/Objects/Box.model": model(box_object('id="1" name="lid"'), "")}
    shape = read("a.3mf", samples.threemf(root, parts))
    turned = np.stack([10 - BOX[:, 1], BOX[:, 0], BOX[:, 2]], axis=1)
    np.testing.assert_allclose(shape.points, np.concatenate([turned, BOX]) * 2 + [0, 0, 5])
    assert shape.triangles[:12].tolist() == TRIANGLES
    assert [shape.label_names[label] for label in shape.labels] == ["lid"] * 12 + ["pair"] * 12


def test_3mf_materials_and_a_root_named_by_relationship(read):
    materials = '<basematerials id="9"><base name="oak"/><base name="steel"/></basematerials>'
    box = box_object('id="1" pid="9" pindex="0"', [""] * 8 + ['pid="9" p1="1"'] * 4)
    relation = '<Relationship Target="/3D/other.model" Type="urn:3dmanufacturing/2013/01/3dmodel"/>'
    parts = {"3D/other.model": model(materials + box), "_rels/.rels": f"<R>{relation}</R>"}
    shape = read("a.3mf", samples.threemf(None, parts))
    assert [shape.label_names[label] for label in shape.labels] == ["oak"] * 8 + ["steel"] * 4


def test_3mf_refusals(refusal):
    def nested(key, inner, copies):
        components = f'<component objectid="{inner}"/>' * copies
        return f'<object id="{key}"><components>{components}</components></object>'

    assert "contains itself" in refusal("a.3mf", samples.threemf(model(nested(1, 1, 1))))
    assert "does not exist" in refusal("a.3mf", samples.threemf(model(nested(1, 2, 1))))
    assert "DOCTYPE" in refusal("a.3mf", samples.threemf("<!DOCTYPE model []>" + model()))
    assert "not a valid 3MF" in refusal("a.3mf", b"PK and nothing more")
    swarm = "".join(nested(key, key + 1, 100) for key in range(1, 6)) + box_object('id="6"')
    assert "size limit" in refusal("a.3mf", samples.threemf(model(swarm)))
