"""A PointCloud2 message of ROS 1 or 2, known by its fields so that no ROS library is imported."""

from typing import Any

import numpy as np

from foldreg.cloud import Cloud
from foldreg.errors import InputError
from foldreg.io.arrays import organised
from foldreg.io.attributes import unique_names, with_usual_names
from foldreg.io.damage import parsing
from foldreg.io.pcd import unpack_colours
from foldreg.io.records import columns_of, split_points

_FIELD_TYPES = dict(enumerate(("i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8", "i8", "u8", "?"), start=1))


def message_cloud(message: Any) -> Cloud:
    """Every point and field, in the message's own frame."""
    height, width, order = message.height, message.width, ">" if message.is_bigendian else "<"
    if not height * width:
        raise InputError("holds no points")
    with parsing("PointCloud2 fields"):
        fields = [field for field in message.fields if field.name.strip("_")]  # The others are padding.
        row = {
            "names": unique_names(field.name for field in fields),
            "formats": [(order + _FIELD_TYPES[one.datatype], (one.count,) * (one.count > 1)) for one in fields],
            "offsets": [field.offset for field in fields],
            "itemsize": message.point_step,
        }
        data = bytes(message.data) if isinstance(message.data, list | tuple) else message.data
        row_step = message.row_step if height > 1 and message.row_step else width * message.point_step
        if row_step < width * message.point_step:
            raise InputError("is damaged: its rows are shorter than their points")
        records: np.ndarray = np.ndarray((height, width), row, data, strides=(row_step, message.point_step))  # type: ignore[arg-type]
    points, attributes = split_points(columns_of(records.reshape(-1)))
    cloud = Cloud(points, with_usual_names(unpack_colours(attributes)))
    return organised(cloud, height) if height > 1 and width > 1 else cloud
