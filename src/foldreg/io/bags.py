"""One PointCloud2 message of a ROS 1 bag, a ROS 2 bag or an MCAP file, through rosbags."""

import logging
from itertools import islice
from pathlib import Path

from foldreg.cloud import Cloud
from foldreg.errors import InputError, require_extra
from foldreg.io.damage import parsing
from foldreg.io.messages import message_cloud

highlevel = require_extra("rosbags.highlevel", "ros")
typesys = require_extra("rosbags.typesys", "ros")

_POINT_CLOUD = "sensor_msgs/msg/PointCloud2"


def read(path: Path, topic: str | None = None, index: int | None = None) -> Cloud:
    """Sweeps are not joined, since the sensor may have moved between them."""
    types = typesys.get_typestore(typesys.Stores.ROS2_HUMBLE)  # Older ROS 2 bags do not define their messages.
    with parsing("bag data"), highlevel.AnyReader([path], default_typestore=types) as reader:
        clouds = [connection for connection in reader.connections if connection.msgtype == _POINT_CLOUD]
        topic = _chosen_topic(path, sorted({connection.topic for connection in clouds}), topic)
        connections = [connection for connection in clouds if connection.topic == topic]
        count = sum(connection.msgcount for connection in connections)
        found = next(islice(reader.messages(connections), index or 0, None), None)
        if found is None:
            raise InputError(f"has {count:,} messages on {topic}, which count from 0")
        message = reader.deserialize(found[2], _POINT_CLOUD)
    if index is None and count > 1:
        advice = f"end the name with @0 to @{count - 1} to choose"
        logging.getLogger("foldreg").warning("%s: took the first of %s messages on %s; %s.", path, count, topic, advice)
    return message_cloud(message)


def _chosen_topic(path: Path, topics: list[str], wanted: str | None) -> str:
    if not topics:
        raise InputError("has no topic of PointCloud2 messages")
    # On Windows a path's slashes become backslashes.
    matching = [name for name in topics if not wanted or name.strip("/") == wanted.replace("\\", "/").strip("/")]
    if len(matching) != 1:
        raise InputError(f"has point clouds on {', '.join(topics)}; choose one, as in {path.name}#{topics[0]}")
    return matching[0]
