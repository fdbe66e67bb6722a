from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

from foldreg import io
from foldreg.errors import InputError
from foldreg.io.folders import scan_files
from foldreg.io.grids import range_grid

POINTS = np.arange(1.0, 19).reshape(6, 3)
CLOUD = "sensor_msgs/msg/PointCloud2"


def message_parts(points, order="<"):
    """Two rows of three points, with padding after each point and each row."""
    fields = [("x", 0, 7, "f4"), ("y", 4, 7, "f4"), ("z", 8, 7, "f4"), ("rgb", 16, 7, "u4"), ("ring", 20, 4, "u2")]
    names, offsets, _, formats = zip(*fields, strict=True)
    formats = [order + kind for kind in formats]
    rows = np.zeros((2, 4), {"names": names, "formats": formats, "offsets": offsets, "itemsize": 24})
    for name, column in zip(names, [*points.T, np.full(6, 0x0A141E), np.arange(6) // 3], strict=True):
        rows[name][:, :3] = column.reshape(2, 3)
    sizes = {"height": 2, "width": 3, "point_step": 24, "row_step": 96, "is_bigendian": order == ">", "is_dense": True}
    return [(name, offset, kind, 1) for name, offset, kind, _ in fields], sizes, rows.reshape(-1).view(np.uint8)


def check(cloud, points):
    assert_array_equal(cloud.points, points)
    assert (cloud.colours[0].tolist(), cloud.attributes["ring"].tolist()) == ([10, 20, 30], [0, 0, 0, 1, 1, 1])
    assert range_grid(cloud).shape == (2, 3)


@pytest.mark.parametrize("order", "<>")
def test_a_message(order):
    fields, sizes, data = message_parts(POINTS, order)
    fields = [SimpleNamespace(name=name, offset=at, datatype=kind, count=count) for name, at, kind, count in fields]
    check(io.as_cloud(SimpleNamespace(fields=fields, data=data.tobytes(), **sizes)), POINTS)
    with pytest.raises(InputError, match="source: has damaged"):
        io.as_cloud(SimpleNamespace(fields=fields, data=data.tobytes()[:100], **sizes), "source")


def record(path, topics):
    """Three messages on each topic, whose points are moved by 100 times the topic's number plus the message's."""
    is_ros1 = path.suffix == ".bag"
    store = get_typestore(Stores.ROS1_NOETIC if is_ros1 else Stores.ROS2_HUMBLE)
    plugin = rosbag2.StoragePlugin.MCAP if "mcap" in path.name else rosbag2.StoragePlugin.SQLITE3
    time = store.types["builtin_interfaces/msg/Time"](0, 0)
    header = store.types["std_msgs/msg/Header"](*[0] * is_ros1, time, "lidar")
    with rosbag1.Writer(path) if is_ros1 else rosbag2.Writer(path, version=9, storage_plugin=plugin) as writer:
        for number, topic in enumerate(topics):
            connection = writer.add_connection(topic, CLOUD, typestore=store)
            for index in range(3):
                fields, sizes, data = message_parts(POINTS + 100 * number + index)
                fields = [store.types["sensor_msgs/msg/PointField"](*field) for field in fields]
                message = store.types[CLOUD](header=header, fields=fields, data=data, **sizes)
                writer.write(
                    connection, index + 1, (store.serialize_ros1 if is_ros1 else store.serialize_cdr)(message, CLOUD)
                )


@pytest.mark.parametrize("name", ["a.bag", "mcap", "sqlite", "mcap/mcap.mcap", "sqlite/sqlite.db3"])
def test_a_topic_and_a_message_are_chosen_in_the_path(tmp_path, name):
    record(tmp_path / name.partition("/")[0], ["/front/points", "/rear/points"])
    with pytest.raises(InputError, match="on /front/points, /rear/points; choose one"):
        io.read(tmp_path / name)
    (path,) = scan_files([f"{tmp_path / name}#/rear/points@2"])
    check(io.read(path), POINTS + 102)
    with pytest.raises(InputError, match="has 3 messages"):
        io.read(f"{tmp_path / name}#/rear/points@3")


def test_with_no_choice_the_first_message_is_taken_and_that_is_said(tmp_path, caplog, saved):
    record(tmp_path / "a.bag", ["/points"])
    check(io.read(tmp_path / "a.bag@1"), POINTS + 1)
    assert not caplog.text
    check(io.read(tmp_path / "a.bag"), POINTS)
    assert "the first of 3 messages on /points" in caplog.text
    with pytest.raises(InputError, match=r"cut\.bag: has damaged"):
        io.read(saved("cut.bag", (tmp_path / "a.bag").read_bytes()[:4500]))
