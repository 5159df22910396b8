from collections import Counter

import numpy as np
import open3d
import pytest
from mapping.maps import mapped, seen_from
from scenes import BOX, CHAIR, FLOOR, TABLE, Sensor, box, camera_pose
from support import read_vertices

from pvmap.export.mesh import labelled_mesh
from pvmap.export.point_files import write_mesh

VOXEL_M = 0.025
LEG, CUP, SPECK = (0.9, 0.3), (1.2, -0.4), (1.0, 0.0)


def pillar(at, width_m, z, label):
    return box(*(np.array([-0.5, 0.5]) * width_m + each for each in at), z, label)


def meshed(scene, path):
    keyframes = seen_from(scene, path, sensor=Sensor())
    with mapped(keyframes, voxel_size_m=VOXEL_M) as semantic_map, semantic_map.stored() as stored:
        return labelled_mesh(stored), stored.voxels()


def distances_to(boxes, points):
    low, high = np.array(boxes)[:, None, :3], np.array(boxes)[:, None, 3:6]
    beyond = np.maximum(low - points, points - high)
    outside, inside = np.linalg.norm(beyond.clip(0), axis=2), beyond.max(axis=2).clip(max=0)
    return np.abs(outside + inside).min(axis=0)


SCENE = [
    box((0, 2), (-1, 1), (-0.1, 0.11), FLOOR),
    box((1, 1.5), (-0.7, -0.2), (0, 0.5), TABLE),
    pillar(CUP, 0.08, (0.5, 0.6), BOX),
    pillar(LEG, 0.04, (0.25, 0.6), CHAIR),  # apart from the floor, as if its foot were hidden
    pillar(SPECK, 0.05, (0.8, 0.85), BOX),
]


@pytest.fixture(scope="module")
def furnished():
    return meshed(SCENE, [camera_pose(0, y, 1.2, -25 * y, 35) for y in np.linspace(-0.6, 0.6, 5)])


def test_the_mesh_lies_on_the_scene_and_has_its_labels(furnished):
    vertices = furnished[0].vertices
    errors_m = distances_to(SCENE, vertices.centres)
    assert np.median(errors_m) < 0.1 * VOXEL_M and errors_m.max() < 3 * VOXEL_M
    assert np.mean(vertices.labels[vertices.centres[:, 2] < 0.12] == FLOOR) > 0.95


def test_debris_goes_but_a_leg_and_a_cup_stay(furnished):
    mesh, voxels = furnished

    def count(points, thing):
        return np.count_nonzero(distances_to([thing], points) < VOXEL_M)

    cup, leg, speck = SCENE[2:]
    assert count(voxels.centres, speck) and not count(mesh.vertices.centres, speck)
    assert count(mesh.vertices.centres, leg) > 30
    assert count(mesh.vertices.centres[mesh.vertices.centres[:, 2] > 0.55], cup) > 10


@pytest.mark.parametrize("floor_m", [0.11, 0.0, 0.005, -0.005])
def test_a_floor_faces_up_and_has_no_cracks_even_along_the_border_of_chunks(floor_m):
    floor = box((-3, 3), (-3, 3), (-0.2, floor_m), FLOOR)
    mesh, _ = meshed([floor], [camera_pose(x, 0, 1.4, down=90) for x in (-0.05, 0, 0.05)])
    points, triangles = mesh.vertices.centres, mesh.triangles
    is_inner = (np.abs(points[:, :2]) < 0.5).all(axis=1)  # four chunks meet in the middle
    edges = np.sort(triangles[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2), axis=1)
    uses = Counter(map(tuple, edges[is_inner[edges].all(axis=1)].tolist()))
    assert set(uses.values()) == {2} and is_inner.sum() >= 40 * 40
    first, second, third = points[triangles[is_inner[triangles].all(axis=1)].T]
    assert (np.cross(second - first, third - first)[:, 2] > 0).all()
    assert mesh.normals[is_inner, 2].min() > 0.95


def test_the_file_has_a_clouds_fields_and_normals_and_open3d_reads_it(furnished, tmp_path):
    mesh, path = furnished[0], tmp_path / "mesh.ply"
    write_mesh(path, *mesh)
    names = " ".join(read_vertices(path).dtype.names)
    assert names == "x y z red green blue label confidence nx ny nz object"
    read = open3d.io.read_triangle_mesh(str(path))
    np.testing.assert_array_equal(read.triangles, mesh.triangles)
    np.testing.assert_array_equal(read.vertex_normals, mesh.normals)
    np.testing.assert_allclose(np.linalg.norm(mesh.normals, axis=1), 1, atol=1e-3)


@pytest.mark.parametrize("scene", [SCENE[-1:], [box((-9, -8), (0, 1), (0, 1))]])
def test_a_map_of_only_debris_or_of_nothing_has_an_empty_mesh(scene, tmp_path):
    mesh, _ = meshed(scene, [camera_pose(z=0.8)] * 2)
    write_mesh(tmp_path / "mesh.ply", *mesh)
    assert not len(mesh.triangles) and not len(read_vertices(tmp_path / "mesh.ply"))
