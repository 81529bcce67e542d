"""The bytes of each mesh format. The mesh is already in the file's frame and units."""

import io
import zipfile
from pathlib import Path
from xml.sax.saxutils import escape

import numpy as np

from nelu3d.core.mesh import Mesh, Texture
from nelu3d.geometry.mesh import triangle_normals
from nelu3d.geometry.vectors import dot

_MIN_SMOOTH_COSINE = 0.9  # between a corner's normal and its triangle's; beyond it the corner is on a crease
_PACKAGE = "http://schemas.openxmlformats.org/package/2006"
_3MF = "http://schemas.microsoft.com/3dmanufacturing"
_3MF_PARTS = {
    "[Content_Types].xml": f'<Types xmlns="{_PACKAGE}/content-types">'
    '<Default Extension="rels" ContentType="application/vnd.openxmlformats-package.relationships+xml"/>'
    '<Default Extension="model" ContentType="application/vnd.ms-package.3dmanufacturing-3dmodel+xml"/></Types>',
    "_rels/.rels": f'<Relationships xmlns="{_PACKAGE}/relationships">'
    f'<Relationship Id="model" Target="/3D/3dmodel.model" Type="{_3MF}/2013/01/3dmodel"/></Relationships>',
}
_XML = '<?xml version="1.0" encoding="UTF-8"?>\n'


def write_stl(mesh: Mesh, comments: list[str], path: Path) -> None:
    facets = np.zeros(len(mesh.triangles), [("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("spare", "<u2")])
    facets["corners"] = mesh.vertices_mm[mesh.triangles]
    facets["normal"] = triangle_normals(mesh.vertices_mm, mesh.triangles)
    with path.open("wb") as file:
        file.writelines([comments[0].encode()[:80].ljust(80), len(facets).to_bytes(4, "little"), facets.data])


def write_obj(mesh: Mesh, comments: list[str], path: Path, texture: Texture | None, material: str) -> None:
    """Open3D keeps six digits, which is a step of 10 µm beyond a metre. `material` names a texture's MTL file."""
    with path.open("w", encoding="utf-8") as file:
        file.writelines(f"# {line}\n" for line in comments)
        if texture is None:
            file.write(_format("v %.5f %.5f %.5f %.3f %.3f %.3f\n", np.hstack([mesh.vertices_mm, mesh.colours / 255])))
            file.write(_format("f %d %d %d\n", mesh.triangles + 1))
            return
        places, place = np.unique(texture.uv.reshape(-1, 2), axis=0, return_inverse=True)
        file.write(f"mtllib {material}\n" + _format("v %.5f %.5f %.5f\n", mesh.vertices_mm))
        file.write(_format("vt %.6f %.6f\n", places) + "usemtl scan\n")
        file.write(
            _format("f %d/%d %d/%d %d/%d\n", np.dstack([mesh.triangles, place.reshape(-1, 3)]).reshape(-1, 6) + 1)
        )


def write_glb(mesh: Mesh, comments: list[str], path: Path, texture: Texture | None) -> None:
    """The file passes through bytes, because Open3D cannot open every path on Windows."""
    import trimesh
    from PIL import Image

    corners = mesh.triangles.ravel()
    normals, traits = mesh.normals[corners], corners
    if texture:
        faces = triangle_normals(mesh.vertices_mm, mesh.triangles).repeat(3, axis=0)
        normals = np.where(dot(normals, faces)[:, None] > _MIN_SMOOTH_COSINE, normals, faces)
        traits = np.column_stack([corners, texture.uv.reshape(-1, 2), normals.round(1)])
    _, first, triangles = np.unique(traits, axis=0 if texture else None, return_index=True, return_inverse=True)
    if texture:
        image = Image.open(io.BytesIO(texture.as_jpeg()))
        material = trimesh.visual.material.PBRMaterial(baseColorTexture=image, metallicFactor=0, roughnessFactor=0.9)
        look = {"visual": trimesh.visual.TextureVisuals(texture.uv.reshape(-1, 2)[first], material)}
    else:
        look = {"vertex_colors": np.rint((mesh.colours[corners[first]] / 255) ** 2.2 * 255).astype(np.uint8)}
    out = trimesh.Trimesh(
        mesh.vertices_mm[corners[first]],
        triangles.reshape(-1, 3),
        vertex_normals=normals[first],
        metadata={"comments": comments},
        process=False,
        **look,
    )
    path.write_bytes(trimesh.exchange.gltf.export_glb(out, include_normals=True))


def write_3mf(mesh: Mesh, comments: list[str], path: Path, unit: str, is_solid: bool) -> None:
    """The standard allows an open mesh only as a surface, which slicers need not print."""
    model = [
        f'<model unit="{unit}" xml:lang="en-US" xmlns="{_3MF}/core/2015/02">',
        f'<metadata name="Description">{escape(chr(10).join(comments))}</metadata>',
        f'<resources><object id="1" type="{"model" if is_solid else "surface"}"><mesh><vertices>\n',
        _format('<vertex x="%.5f" y="%.5f" z="%.5f"/>\n', mesh.vertices_mm),
        "</vertices><triangles>\n",
        _format('<triangle v1="%d" v2="%d" v3="%d"/>\n', mesh.triangles),
        '</triangles></mesh></object></resources><build><item objectid="1"/></build></model>',
    ]
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as package:
        for name, text in (_3MF_PARTS | {"3D/3dmodel.model": "".join(model)}).items():
            package.writestr(name, _XML + text)


def _format(row: str, values: np.ndarray) -> str:
    return row * len(values) % tuple(values.ravel().tolist())
