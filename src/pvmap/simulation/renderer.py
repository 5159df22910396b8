"""Ray-casts lit, textured parts into colour, depth, labels and instances."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from open3d.core import Tensor
from open3d.t.geometry import RaycastingScene

from pvmap.geometry.camera import Camera
from pvmap.geometry.poses import Pose
from pvmap.semantics.classes import nyu40
from pvmap.simulation.lighting import Light, irradiance
from pvmap.simulation.materials import Part
from pvmap.simulation.mesh import Mesh
from pvmap.simulation.mipmaps import Atlas
from pvmap.simulation.textures import rgb

GAMMA = 2.2
CLEARANCE_M = 0.003  # keeps a surface from shadowing itself
EDGE_CONTRAST = 0.12
EDGE_SAMPLES_PX = np.array([(0.15, 0.38), (-0.38, 0.15), (-0.15, -0.38), (0.38, -0.15)])


@dataclass(frozen=True, eq=False)
class Rendering:
    """The noise-free images of one view."""

    colour: np.ndarray  # float32 RGB; 1 is white
    depth: np.ndarray  # float32 metres along the optical axis
    incidence: np.ndarray  # the cosine between ray and surface normal
    labels: np.ndarray  # uint8 NYU-40 ids
    instances: np.ndarray  # uint16; 0 on walls, floor and ceiling


class Renderer:
    """A ray caster for a static scene, whose lighting is baked into the vertices."""

    def __init__(self, parts: Sequence[Part], lights: Sequence[Light], camera: Camera) -> None:
        self._camera = camera
        self._rays = camera.back_project(np.ones((camera.height, camera.width), np.float32))
        mesh = Mesh(parts)
        self._scene = RaycastingScene(nthreads=1)
        self._scene.add_triangles(
            Tensor.from_numpy(mesh.vertices.astype(np.float32)),
            Tensor.from_numpy(mesh.triangles.astype(np.uint32)),
        )
        textures = list(dict.fromkeys(part.material.texture for part in parts))
        self._atlas = Atlas(textures)
        ids = {name: id for id, name in nyu40().names.items()}
        faces, owners = mesh.vertex_faces[mesh.triangles[:, 0]], mesh.face_parts

        # These arrays have one entry for each triangle.
        self._labels = np.array([ids[part.class_name] for part in owners], np.uint8)[faces]
        self._instances = np.array([part.instance for part in owners], np.uint16)[faces]
        self._textures = np.array([textures.index(part.material.texture) for part in owners])[faces]
        self._tiles_per_metre = mesh.tiles_per_metre().astype(np.float32)
        colours = _vertex_colours(mesh, self._scene, lights)
        self._corner_uv_rgb = np.hstack([mesh.uv, colours], dtype=np.float32)[mesh.triangles]

    def render(self, T_room_camera: Pose) -> Rendering:
        image = self._trace(T_room_camera, self._rays)
        # Adaptive anti-aliasing: extra rays are cast only at edges, which costs far less.
        grey = cv2.cvtColor(image.colour, cv2.COLOR_RGB2GRAY)
        edges = np.abs(cv2.Laplacian(grey, cv2.CV_32F)) > EDGE_CONTRAST
        shifts = np.pad(EDGE_SAMPLES_PX / self._camera.fx, ((0, 0), (0, 1))).astype(np.float32)
        if edges.any():
            samples = self._trace(T_room_camera, self._rays[edges] + shifts[:, None]).colour
            image.colour[edges] = (image.colour[edges] + samples.sum(axis=0)) / (len(shifts) + 1)
        return image

    def _trace(self, T_room_camera: Pose, camera_rays: np.ndarray) -> Rendering:
        rays = np.empty((*camera_rays.shape[:2], 6), np.float32)
        rays[..., :3] = T_room_camera[:3, 3]
        rays[..., 3:] = directions = cv2.transform(camera_rays, T_room_camera[:3, :3])
        cast = self._scene.cast_rays(Tensor.from_numpy(rays), nthreads=1)
        hits = {name: values.numpy() for name, values in cast.items()}
        # A ray can slip through a seam; it then reads as black, without depth or label.
        found = np.isfinite(hits["t_hit"])
        depth = np.where(found, hits["t_hit"], np.float32(0))
        triangle = (hits["primitive_ids"] * found).astype(np.intp)

        u, v = np.moveaxis(hits["primitive_uvs"], -1, 0)
        weights = np.stack([1 - u - v, u, v], axis=-1) * found[..., None]
        uv_rgb = np.einsum("...i,...ij", weights, self._corner_uv_rgb.take(triangle, axis=0))
        incidence = np.abs(np.einsum("...i,...i", hits["primitive_normals"], directions))
        incidence /= np.sqrt(np.einsum("...i,...i", directions, directions))
        footprint_m = depth / (self._camera.fx * np.maximum(incidence, 0.05) ** 0.7)
        albedo = self._atlas.sample(
            self._textures[triangle], uv_rgb[..., :2], footprint_m * self._tiles_per_metre[triangle]
        )
        labels, instances = self._labels[triangle] * found, self._instances[triangle] * found
        return Rendering(albedo * uv_rgb[..., 2:], depth, incidence, labels, instances)


def _vertex_colours(mesh: Mesh, scene: RaycastingScene, lights: Sequence[Light]) -> np.ndarray:
    """Returns each vertex's tint, multiplied by its gamma-encoded light."""
    normals = mesh.vertex_normals()
    points = mesh.inset_vertices(CLEARANCE_M / 2) + CLEARANCE_M * normals
    light = mesh.smoothed(irradiance(scene, points, normals, lights))
    materials = [part.material for part in mesh.face_parts]
    brightness = np.tanh(light) ** (1 / GAMMA) * 1.05  # highlights roll off, as in a camera
    brightness[np.array([material.glows for material in materials])[mesh.vertex_faces]] = 1.05
    return brightness * np.array([rgb(material.tint) for material in materials])[mesh.vertex_faces]
