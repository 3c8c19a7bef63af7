"""Writers of small shape files that share no code with the readers."""

import base64
import io
import json
import struct
import zipfile

import numpy as np

BOX = np.array([[x, y, z] for x in (0, 2.5) for y in (0, 1) for z in (0, 3)], float)
QUADS = [[0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6], [0, 2, 6, 4], [1, 5, 7, 3]]
TRIANGLES = [t for a, b, c, d in QUADS for t in ([a, b, c], [a, c, d])]
MIXED = QUADS[:3] + TRIANGLES[6:]


def rows(table, prefix="", delimiter=" "):
    table = table.tolist() if isinstance(table, np.ndarray) else table
    return "".join(prefix + delimiter.join(map(str, row)) + "\n" for row in table)


def counted(faces):
    return [[len(face), *face] for face in faces]


def off(points=BOX, faces=TRIANGLES):
    return f"OFF\n{len(points)} {len(faces)} 0\n{rows(points)}{rows(counted(faces))}".encode()


def obj(points=BOX, faces=TRIANGLES):
    return (rows(points, "v ") + rows([[i + 1 for i in face] for face in faces], "f ")).encode()


def ply(points=BOX, faces=TRIANGLES, order="<", labels=None):
    """`order` is a byte order, or empty for text. A list of texture coordinates comes first."""
    kind = {"": "ascii", "<": "binary_little_endian", ">": "binary_big_endian"}[order]
    head = f"ply\nformat {kind} 1.0\nelement vertex {len(points)}\n"
    head += "".join(f"property double {axis}\n" for axis in "xyz")
    head += f"element face {len(faces)}\nproperty list uchar float texcoord\n"
    head += "property list ushort int vertex_indices\n"
    head += ("" if labels is None else "property short label\n") + "end_header\n"
    tails = [[]] * len(faces) if labels is None else [[int(label)] for label in labels]
    table = [[2, 0.5, 0.5, len(f), *f, *tail] for f, tail in zip(faces, tails, strict=True)]
    if not order:
        return (head + rows(points) + rows(table)).encode()
    tail = "h" * (labels is not None)
    body = b"".join(struct.pack(f"{order}B2fH{row[3]}i{tail}", *row) for row in table)
    return head.encode() + np.asarray(points, order + "f8").tobytes() + body


def stl_binary(points=BOX, faces=TRIANGLES, colours=None):
    colours = colours or [0] * len(faces)
    facets = [
        struct.pack("<12fH", 0, 0, 0, *points[face].ravel(), colour)
        for face, colour in zip(faces, colours, strict=True)
    ]
    return b"solid box".ljust(80) + struct.pack("<I", len(faces)) + b"".join(facets)


def stl_text(points=BOX, faces=TRIANGLES, name="box"):
    facet = "facet normal 0 0 0\n outer loop\n{} endloop\nendfacet\n"
    body = "".join(facet.format(rows(points[face], "  vertex ")) for face in faces)
    return f"solid {name}\n{body}endsolid {name}\n".encode()


def pcd_text(points=BOX):
    head = "# .PCD v0.7\nVERSION .7\nFIELDS x y z\nSIZE 8 8 8\nTYPE F F F\nCOUNT 1 1 1\n"
    head += f"WIDTH {len(points)}\nHEIGHT 1\nPOINTS {len(points)}\nDATA ascii\n"
    return (head + rows(points)).encode()


def pcd(columns, encoding):
    from pypcd4 import Encoding, PointCloud

    types, file = [column.dtype for column in columns.values()], io.BytesIO()
    cloud = PointCloud.from_points(list(columns.values()), list(columns), types)
    cloud.save(file, Encoding(encoding))
    return file.getvalue()


def las(points=BOX, compress=False, point_format=3, **columns):
    import laspy

    header = laspy.LasHeader(point_format=point_format, version="1.4")
    header.offsets, header.scales = points.min(axis=0), [0.001] * 3
    if "part" in columns:
        header.add_extra_dim(laspy.ExtraBytesParams("part", np.int32))
    data, file = laspy.LasData(header), io.BytesIO()
    data.x, data.y, data.z = points.T
    for name, column in columns.items():
        data[name] = column
    data.write(file, do_compress=compress)
    return file.getvalue()


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def npz(**arrays):
    file = io.BytesIO()
    np.savez(file, **arrays)
    return file.getvalue()


GLTF_BUFFER = BOX.astype("<f4").tobytes() + np.array(TRIANGLES, "<u2").tobytes()


def gltf_document(nodes=({"mesh": 0},), roots=(0,), uri=None):
    uri = uri or "data:application/octet-stream;base64," + base64.b64encode(GLTF_BUFFER).decode()
    return {
        "asset": {"version": "2.0"},
        "scenes": [{"nodes": list(roots)}],
        "nodes": list(nodes),
        "meshes": [{"primitives": [{"attributes": {"POSITION": 0}, "indices": 1}]}],
        "accessors": [
            {"bufferView": 0, "componentType": 5126, "type": "VEC3", "count": 8},
            {"bufferView": 1, "componentType": 5123, "type": "SCALAR", "count": 36},
        ],
        "bufferViews": [
            {"buffer": 0, "byteLength": 96},
            {"buffer": 0, "byteOffset": 96, "byteLength": 72},
        ],
        "buffers": [{"byteLength": len(GLTF_BUFFER), "uri": uri}],
    }


def gltf(document=None):
    return json.dumps(document or gltf_document()).encode()


def glb(document=None):
    text = gltf((document or gltf_document()) | {"buffers": [{"byteLength": len(GLTF_BUFFER)}]})
    text += b" " * (-len(text) % 4)
    body = struct.pack("<I4s", len(text), b"JSON") + text
    body += struct.pack("<I4s", len(GLTF_BUFFER), b"BIN") + GLTF_BUFFER
    return struct.pack("<4sII", b"glTF", 2, 12 + len(body)) + body


def box_object(attributes='id="1"', paint=("",) * 12):
    vertices = "".join(f'<vertex x="{x}" y="{y}" z="{z}"/>' for x, y, z in BOX.tolist())
    faces = zip(TRIANGLES, paint, strict=True)
    triangles = "".join(f'<triangle v1="{a}" v2="{b}" v3="{c}" {p}/>' for (a, b, c), p in faces)
    mesh = f"<mesh><vertices>{vertices}</vertices><triangles>{triangles}</triangles></mesh>"
    return f"<object {attributes}>{mesh}</object>"


def model(resources=None, build='<item objectid="1"/>'):
    spaces = 'xmlns="http://schemas.microsoft.com/3dmanufacturing/core/2015/02" xmlns:p="urn:p"'
    resources = resources or box_object()
    return f"<model {spaces}><resources>{resources}</resources><build>{build}</build></model>"


def threemf(root=None, parts=None):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, text in {"3D/3dmodel.model": root or model(), **(parts or {})}.items():
            archive.writestr(zipfile.ZipInfo(name), text)
    return file.getvalue()


def every_format():
    """The box, by file name."""
    columns = dict(zip("xyz", np.tile(BOX, (8, 1)).T.astype(np.float32), strict=True))
    return {
        "box.off": off(faces=MIXED),
        "box.obj": obj(faces=MIXED[:4]) + b"g lid\nusemtl red\nf -1/1 -2/1 -3/1\n",
        "text.ply": ply(faces=MIXED, order="", labels=range(9)),
        "mixed.ply": ply(faces=MIXED, labels=range(9)),
        "even.ply": ply(order=">"),
        "binary.stl": stl_binary(),
        "text.stl": stl_text(),
        "box.gltf": gltf(),
        "box.glb": glb(),
        "box.3mf": threemf(),
        "text.pcd": pcd_text(),
        "binary.pcd": pcd(columns, "binary"),
        "packed.pcd": pcd(columns, "binary_compressed"),
        "box.las": las(),
        "box.laz": las(compress=True),
        "box.npy": npy(BOX),
        "box.npz": npz(vertices=BOX, faces=TRIANGLES),
        "box.xyz": rows(BOX).encode(),
        "box.pts": ("8\n" + rows([[*p, -7, 1, 2, 3] for p in BOX.tolist()])).encode(),
        "box.csv": ("x,y,z,part\n" + rows([[*p, '"a b"'] for p in BOX.tolist()], "", ",")).encode(),
        "box.txt": ("X;Y;Z\n" + rows(BOX, "", ";").replace(".", ",")).encode(),
    }
