"""Small data sets whose answers are known. Every view is one bumpy ball, stored in a frame of its own."""

from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import foldreg
from foldreg.benchmarks.logs import write_log
from foldreg.geometry.transforms import apply_transform, invert, random_motion, rigid

POINTS = 900
VIEWS = 4


def bumpy_ball(seed: int, count: int = POINTS) -> np.ndarray:
    rng = np.random.default_rng(seed)
    directions = rng.normal(size=(count, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    return directions * (1 + 0.06 * np.sin(directions @ rng.normal(scale=4, size=(3, 8))).sum(axis=1, keepdims=True))


def write_views(folder: Path, seed: int) -> list[np.ndarray]:
    """Write views that all hold the same points in the same order; give each one's pose in the common frame."""
    folder.mkdir(parents=True)
    rng = np.random.default_rng(seed)
    poses = [random_motion(rng, reach=1.0) for _ in range(VIEWS)]
    header = f"ply\nformat ascii 1.0\nelement vertex {POINTS}\n"
    header += "".join(f"property double {axis}\n" for axis in "xyz") + "end_header"
    for number, pose in enumerate(poses):
        points = apply_transform(invert(pose), bumpy_ball(seed))
        np.savetxt(folder / f"cloud_bin_{number}.ply", points, header=header, comments="")
    return poses


def write_truth(folder: Path, poses: list[np.ndarray], links: list[tuple[int, int]]) -> None:
    write_log(folder / "gt.log", {(i, j): invert(poses[i]) @ poses[j] for i, j in links}, VIEWS)
    write_log(folder / "gt.info", {link: np.diag([1.0, 1, 1, 4, 4, 4]) for link in links}, VIEWS)


@pytest.fixture(scope="session")
def made_data(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """Three rooms (`home_at` is a tuning scene), an object and a street; `official` has one room laid out otherwise."""
    data = tmp_path_factory.mktemp("data")
    for seed, scene in enumerate(["home_at", "lab", "study"]):
        poses = write_views(data / "3dmatch" / "fragments" / scene, seed)
        write_truth(data / "3dmatch" / "3DMatch" / scene, poses, [(0, 1), (0, 2), (1, 3)])
        write_truth(data / "3dmatch" / "3DLoMatch" / scene, poses, [(0, 3)])
    write_truth(data / "official" / "lab-evaluation", write_views(data / "official" / "lab", 1), [(0, 1), (0, 2)])
    for seed, name in enumerate(["objects/bunny", "lidar/street"], start=10):
        poses = write_views(data / name, seed)
        records = [f"cloud_bin_{k}.ply " + " ".join(map(str, pose.ravel())) for k, pose in enumerate(poses)]
        (data / name / "groundTruth.txt").write_text("\n".join([f"Number of views {VIEWS}", *records]))
    return data


@pytest.fixture(scope="session")
def ball() -> Callable[..., np.ndarray]:
    return bumpy_ball


@pytest.fixture
def fit_by_order(monkeypatch: pytest.MonkeyPatch) -> None:
    """Stand in for foldreg with methods that are exact on the made views, so that only the benchmark is tested."""

    def register(source: np.ndarray, target: np.ndarray, **_: object) -> SimpleNamespace:
        turn, misfit = Rotation.align_vectors(target - target.mean(axis=0), source - source.mean(axis=0))[:2]
        transform = rigid(turn.as_matrix(), target.mean(axis=0) - turn.apply(source.mean(axis=0)))
        exact = misfit < 1e-3
        return SimpleNamespace(transform=transform, verdict="aligned" if exact else "failed", confidence=float(exact))

    def describe(cloud: foldreg.Cloud, *, keypoints: np.ndarray, **_: object) -> SimpleNamespace:
        features = np.linalg.norm(keypoints[:, None] - cloud.points[:8], axis=2)
        return SimpleNamespace(points=keypoints, features=features / np.linalg.norm(features, axis=1, keepdims=True))

    monkeypatch.setitem(vars(foldreg), "register", register)
    monkeypatch.setitem(vars(foldreg), "describe", describe)
