"""`foldreg register` as an Open3D user writes it: python -P open3d_job.py SOURCE TARGET VOXEL_SIZE.

`bench speed` runs it as a script, so that its time holds none of foldreg's imports.
"""

import sys
from importlib import import_module

import numpy as np

open3d = import_module("open3d")  # untyped, since its stubs refuse valid calls
registration, search = open3d.pipelines.registration, open3d.geometry.KDTreeSearchParamHybrid
voxel_size = float(sys.argv[3])
clouds = [open3d.io.read_point_cloud(path).voxel_down_sample(voxel_size) for path in sys.argv[1:3]]
for cloud in clouds:
    cloud.estimate_normals(search(2 * voxel_size, 30))
coarse = registration.registration_ransac_based_on_feature_matching(
    *clouds,
    *(registration.compute_fpfh_feature(cloud, search(5 * voxel_size, 100)) for cloud in clouds),
    mutual_filter=True,
    max_correspondence_distance=1.5 * voxel_size,
    checkers=[
        registration.CorrespondenceCheckerBasedOnEdgeLength(0.9),
        registration.CorrespondenceCheckerBasedOnDistance(1.5 * voxel_size),
    ],
    criteria=registration.RANSACConvergenceCriteria(100_000, 0.999),
)
to_planes = registration.TransformationEstimationPointToPlane()
np.savetxt(
    sys.stdout, registration.registration_icp(*clouds, voxel_size, coarse.transformation, to_planes).transformation
)
