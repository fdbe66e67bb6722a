"""Compare FPFH with Open3D's, and SHOT and spin images with PCL's, at every point of the example scan.

It also rewrites reference.npz, the small part of their answers that the tests keep. The one argument is the program
built from pcl_features.cpp; docs/ppf-foldnet-experiments.md gives the commands.
"""

import subprocess
import sys
from pathlib import Path

import numpy as np
import open3d

import foldreg
from foldreg.descriptors.fpfh import fpfh
from foldreg.descriptors.protocol import PatchCloud
from foldreg.descriptors.shot import shot
from foldreg.descriptors.spin_images import spin_images

RADIUS = 0.3
HERE = Path(__file__).parent


def their_features(points, normals):
    cloud = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(points))
    cloud.normals = open3d.utility.Vector3dVector(normals)
    histograms = open3d.pipelines.registration.compute_fpfh_feature(cloud, open3d.geometry.KDTreeSearchParamRadius(1))
    ran = subprocess.run(sys.argv[1], input=np.hstack([points, normals]).tobytes(), stdout=subprocess.PIPE, check=True)
    rows = np.nan_to_num(np.frombuffer(ran.stdout, np.float32).reshape(len(points), -1))
    return {fpfh: np.float32(histograms.data.T), shot: rows[:, :352], spin_images: rows[:, 352:]}


if __name__ == "__main__":
    scan = foldreg.read(HERE.parents[2] / "examples" / "target.ply").points
    cloud = open3d.geometry.PointCloud(open3d.utility.Vector3dVector((scan - scan.mean(axis=0)) / RADIUS))
    cloud.estimate_normals(open3d.geometry.KDTreeSearchParamKNN(17))
    cloud.orient_normals_towards_camera_location()
    points, normals = np.float32(cloud.points), np.float32(cloud.normals)
    for describe, theirs in their_features(points, normals).items():
        ours = describe(PatchCloud(points, normals, points, normals))
        errors = np.linalg.norm(ours - theirs, axis=1) / np.maximum(np.linalg.norm(theirs, axis=1), 1e-9)
        figures = f"median relative error {np.median(errors):.1e}, under 1 % at {np.mean(errors < 0.01):.2%}"
        sys.stdout.write(f"{describe.__name__}: {figures} of {len(points)} points\n")

    curved = np.argmax(np.linalg.norm(ours - ours.mean(axis=0), axis=1) * (np.count_nonzero(ours, axis=1) > 100))
    part = np.argsort(np.linalg.norm(points - points[curved], axis=1))[:1500:3]
    kept = {rival.__name__: rows[::20] for rival, rows in their_features(points[part], normals[part]).items()}
    np.savez_compressed(HERE / "reference.npz", points=points[part], normals=normals[part], **kept)
