"""Binary glTF, through trimesh. Its meshes and point sets become one cloud, each placed by its node."""

import io
import json
import struct
from pathlib import Path
from typing import Any

import numpy as np
import trimesh

from foldreg.cloud import COLOUR, NORMAL, Cloud, Native
from foldreg.errors import InputError
from foldreg.io.arrays import named_arrays_cloud
from foldreg.io.attributes import with_colour_bits
from foldreg.io.damage import parsing
from foldreg.io.moving import move

_HEADER = struct.Struct("<4sIII4x")  # the magic, the version, the file's length, and that of the JSON
_POINTS, _TRIANGLES, _FAN = 0, 4, 6  # glTF's modes. Those between the first two are lines.
_LOOKS_ONLY = ("KHR_materials", "KHR_texture", "EXT_texture", "KHR_lights")
_OTHER_CONTENTS = {"materials": "materials", "images": "textures", "animations": "animations", "skins": "skins"}


def read(path: Path) -> Cloud:
    data = path.read_bytes()
    with parsing("glTF data"):
        description = _description(data)
        # From bytes, trimesh opens no other file that this one may name.
        parts = trimesh.exchange.gltf.load_glb(io.BytesIO(data), skip_materials=True)
        graph = trimesh.scene.transforms.SceneGraph(parts["base_frame"])
        for edge in parts["graph"]:
            graph.update(**edge)
        placed = [(parts["geometry"][name], pose) for pose, name in map(graph.get, graph.nodes_geometry)]
        clouds = [_placed(geometry, pose) for geometry, pose in placed if "entities" not in geometry]
    if not clouds:
        raise InputError("holds no points")

    names = [name for name in (*NORMAL, *COLOUR, "alpha") if all(name in cloud.attributes for cloud in clouds)]
    starts = np.cumsum([0, *map(len, clouds)])
    faces = [cloud.faces + start for cloud, start in zip(clouds, starts, strict=False) if cloud.faces is not None]
    contents = [content for key, content in _OTHER_CONTENTS.items() if description.get(key)]
    for primitive in _primitives(description):
        mode = primitive.get("mode", _TRIANGLES)
        read = ("POSITION", "COLOR_0") if mode == _POINTS else ("POSITION", "COLOR_0", "NORMAL")
        contents += (
            ["lines"] if _POINTS < mode < _TRIANGLES else [key for key in primitive["attributes"] if key not in read]
        )
    contents += ["what only some parts have"] * any(len(cloud.attributes) > len(names) for cloud in clouds)
    return Cloud(
        np.concatenate([cloud.points for cloud in clouds]),
        {name: np.concatenate([cloud.attributes[name] for cloud in clouds]) for name in names},
        np.concatenate(faces).astype(np.int32) if faces else None,
        native=Native("glb", int(starts[-1]), None, tuple(dict.fromkeys(contents))),
    )


def _description(data: bytes) -> dict[str, Any]:
    if not data.startswith(b"glTF"):
        raise InputError('is not a GLB file: it does not start with "glTF"')
    if len(data) < _HEADER.size or len(data) < _HEADER.unpack_from(data)[2]:
        raise InputError("is cut short: it is smaller than its header says")
    description = json.loads(data[_HEADER.size : _HEADER.size + _HEADER.unpack_from(data)[3]])
    # trimesh would give zeros, unscaled integers or nothing for these.
    needed = [name for name in description.get("extensionsRequired", ()) if not name.startswith(_LOOKS_ONLY)]
    for primitive in _primitives(description):
        needed += ["triangle fans"] * (primitive.get("mode") == _FAN)
        needed += ["sparse accessors"] * ("sparse" in description["accessors"][primitive["attributes"]["POSITION"]])
    if needed:
        raise InputError(f"uses {needed[0]}, which foldreg does not read; export it uncompressed, or as PLY")
    return description


def _primitives(description: dict[str, Any]) -> list[dict[str, Any]]:
    return [primitive for mesh in description.get("meshes", ()) for primitive in mesh["primitives"]]


def _placed(geometry: dict[str, Any], pose: np.ndarray) -> Cloud:
    others = {"normals": geometry.get("vertex_normals"), "colors": geometry.get("vertex_colors")}
    arrays = {name: np.asarray(values) for name, values in others.items() if values is not None}
    faces = geometry.get("faces")
    if faces is not None and np.linalg.det(pose) < 0:
        faces = faces[:, ::-1]  # A mirrored part keeps its outside.
    cloud = named_arrays_cloud(geometry["vertices"], arrays, faces)
    attributes = with_colour_bits(cloud.attributes, 8, [], cloud)  # Each part may have another depth.
    if (alpha := attributes.get("alpha")) is not None:
        opaque = 1 if alpha.dtype.kind == "f" else np.iinfo(alpha.dtype).max
        attributes["alpha"] = np.rint(alpha * (255 / opaque)).astype(np.uint8)
    return move(Cloud(cloud.points, attributes, cloud.faces), pose)
