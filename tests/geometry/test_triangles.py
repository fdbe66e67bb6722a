import numpy as np
import pytest
from scipy.spatial import ConvexHull

from foldreg.geometry.triangles import build_triangle_tree, closest_points, face_normals, signed_distances


def brute_force_distances(corners, queries):
    """(Q, T) from each query to each triangle: the least over its edges and, where the foot is inside, its plane."""
    offsets = queries[:, None, None] - corners
    edges = np.roll(corners, -1, axis=1) - corners
    along = np.clip((offsets * edges).sum(-1) / (edges * edges).sum(-1), 0, 1)
    to_edges = np.linalg.norm(offsets - along[..., None] * edges, axis=-1).min(-1)
    normals = np.cross(edges[:, 0], edges[:, 1])
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    inside = ((np.cross(edges, offsets) * normals[:, None]).sum(-1) >= 0).all(-1)
    return np.where(inside, np.abs((offsets[:, :, 0] * normals).sum(-1)), to_edges)


def soup(seed):
    rng = np.random.default_rng(seed)
    corners = rng.normal(size=(300, 1, 3)) + rng.normal(size=(300, 3, 3)) * 10 ** rng.uniform(-3, 0, (300, 3, 1))
    return corners, np.arange(900).reshape(-1, 3), rng.normal(size=(400, 3)) * 1.5


def wall():
    """The two faces of a wall from z = 0 to z = 0.1, facing outwards."""
    square = np.array([[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]], float)
    faces = np.array([[0, 2, 1], [0, 3, 2], [4, 5, 6], [4, 6, 7]])
    return build_triangle_tree(np.vstack([square, square + np.array([0, 0, 0.1])]), faces)


@pytest.mark.parametrize("offset", [0, 5e6])
def test_closest_points_match_brute_force(offset):
    corners, faces, queries = soup(0)
    closest, found = closest_points(build_triangle_tree(corners.reshape(-1, 3) + offset, faces), queries + offset)
    expected = brute_force_distances(corners, queries)
    assert np.linalg.norm(closest - offset - queries, axis=1) == pytest.approx(expected.min(1), abs=1e-7)
    assert expected[np.arange(len(queries)), found] == pytest.approx(expected.min(1), abs=1e-7)


@pytest.mark.parametrize("signed", [False, True])
def test_only_faces_that_agree_with_the_normal_count(signed):
    corners, faces, queries = soup(1)
    tree = build_triangle_tree(corners.reshape(-1, 3), faces)
    normals = queries[::-1] / np.linalg.norm(queries[::-1], axis=1, keepdims=True)
    cosines = normals @ face_normals(tree, np.arange(len(faces))).T
    allowed = (cosines if signed else np.abs(cosines)) >= 0.7
    expected = np.where(allowed, brute_force_distances(corners, queries), np.inf).min(1)
    closest, _ = closest_points(tree, queries, normals=normals, min_cosine=0.7, signed=signed)
    assert np.linalg.norm(closest - queries, axis=1) == pytest.approx(expected)


def test_a_signed_normal_passes_over_the_far_face_of_a_thin_wall():
    query, up = [[0.3, 0.6, 0.02]], [[0, 0, 1]]
    assert closest_points(wall(), query)[0][0] == pytest.approx([0.3, 0.6, 0])
    assert closest_points(wall(), query, normals=up, signed=True)[0][0] == pytest.approx([0.3, 0.6, 0.1])


def test_queries_past_the_limit_or_not_finite_find_nothing():
    closest, faces = closest_points(wall(), [[0.5, 0.2, -0.5], [0.5, 0.2, -0.6], [np.nan, 0, 0], [np.inf, 0, 0]], 0.5)
    assert faces.tolist() == [0, -1, -1, -1]
    assert np.isnan(closest[1:]).all()


def test_faces_with_no_area_are_left_out():
    vertices = np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0], [2, 0, 0], [np.nan, 0, 0]])
    faces = np.array([[0, 0, 1], [0, 1, 3], [0, 1, 4], [0, 1, 2]])
    assert closest_points(build_triangle_tree(vertices, faces), [[3, 0, 0]])[1].tolist() == [3]
    assert closest_points(build_triangle_tree(vertices, faces[:3]), [[3, 0, 0]])[1].tolist() == [-1]


def test_the_sign_tells_inside_from_outside_at_sharp_edges_and_corners():
    rng = np.random.default_rng(2)
    hull = ConvexHull(rng.normal(size=(8, 3)) * [1, 0.3, 0.1])
    corners = hull.points[hull.simplices]
    inverted = (np.cross(*(corners[:, 1:] - corners[:, :1]).swapaxes(0, 1)) * hull.equations[:, :3]).sum(1) < 0
    corners[inverted] = corners[inverted, ::-1]
    tree = build_triangle_tree(corners.reshape(-1, 3), np.arange(corners.size // 3).reshape(-1, 3))
    queries = rng.normal(size=(5000, 3)) * [1, 0.4, 0.2]
    distances, directions = signed_distances(tree, queries, beside=0.25)
    outside = (queries @ hull.equations[:, :3].T + hull.equations[:, 3]).max(1) > 0
    assert np.array_equal(distances > 0, outside)
    assert queries - distances[:, None] * directions == pytest.approx(closest_points(tree, queries)[0])


def test_a_point_beside_an_open_border_has_no_distance():
    queries = [[0.5, 0.5, 1.1], [0.2, 0.7, 0.09], [1, 1, 0.1], [1.1, 0.5, 1.1], [2, 0.5, 1.1], [2, 2, 0.1]]
    expected = [1, -0.01, 0, np.hypot(1, 0.1), np.nan, np.nan]
    assert signed_distances(wall(), queries, beside=0.25)[0] == pytest.approx(expected, nan_ok=True)
