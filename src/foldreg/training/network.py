"""The `ppf-pyramid` network: a U-Net over a voxel pyramid whose descriptors do not depend on the cloud's pose.

Each point carries scalars (N, C), which stay the same when the cloud turns, and vectors (N, 3, V), which turn with
it. The vectors act as learned local axes: dot products with them give the scalars a sense of direction.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from foldreg.descriptors.ppf_pyramid import DESCRIPTOR_SIZE
from foldreg.geometry.pair_features import PAIR_FEATURES

_VECTORS = 8
_EDGE_WIDTH = 16
_KERNELS = 8


class Links(NamedTuple):
    """From N centres to k neighbours each."""

    pairs: Tensor  # (N, k, 9)
    offsets: Tensor  # (N, k, 3)
    neighbours: Tensor  # (N, k)


class State(NamedTuple):
    scalars: Tensor
    vectors: Tensor


class Outputs(NamedTuple):
    descriptors: Tensor  # (N1, 32), of unit length
    distinctness: Tensor  # (N1,) log-odds that the point's best match in an overlapping scan is right
    facing: Tensor  # (N1,) log-odds that the point's normal is on the side from which it was seen
    to_sensor: Tensor  # (N3, 3) from each coarsest point to the sensor, in voxels
    up: Tensor  # (N3, 3) against gravity; only a training task, as it is too rough on real scans to rank poses by


def _gather(values: Tensor, neighbours: Tensor) -> Tensor:
    if torch.onnx.is_in_onnx_export():
        return functional.embedding(neighbours, values)  # exports as one Gather
    return values.index_select(0, neighbours.flatten()).unflatten(0, neighbours.shape)  # has the quicker gradient


def _squash(vectors: Tensor) -> Tensor:
    x, y, z = (vectors * vectors).split(1, dim=1)
    return vectors * torch.rsqrt(x + y + z + 0.25)


def _cross(left: Tensor, right: Tensor) -> Tensor:
    (ax, ay, az), (bx, by, bz) = left.flatten(1).chunk(3, 1), right.flatten(1).chunk(3, 1)
    return torch.cat([ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx], 1).unflatten(1, (3, -1))


class Axes(nn.Module):
    """New vectors from a point's own: their mixes, their parts along the normal, and their cross products."""

    def __init__(self) -> None:
        super().__init__()
        self.left = nn.Linear(_VECTORS, _VECTORS, bias=False)
        self.upright = nn.Linear(_VECTORS, _VECTORS, bias=False)
        self.right = nn.Linear(_VECTORS, _VECTORS, bias=False)

    def forward(self, vectors: Tensor, onto_normal: Tensor) -> Tensor:
        left = 2 * (self.left(vectors) + onto_normal @ self.upright(vectors))
        return _squash(left + 2 * _cross(left, self.right(vectors)))


class Stem(nn.Module):
    """The first features of each level-1 point, from the pairs that it makes with the finest points."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.edge = nn.Sequential(nn.Linear(PAIR_FEATURES, 32, bias=False), nn.ReLU())
        self.mix = nn.Linear(32, _VECTORS, bias=False)
        self.out = nn.Linear(32 + _VECTORS**2, width)

    def forward(self, pairs: Tensor, offsets: Tensor) -> State:
        edges = self.edge(pairs)
        vectors = _squash(self.mix(offsets.mT @ edges))
        return State(self.out(torch.cat([2 * edges.mean(1), (vectors.mT @ vectors).flatten(1)], 1)), vectors)


class Detail(nn.Module):
    """A second look at the finest points, now that each centre has axes to measure them along."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.edge = nn.Sequential(nn.Linear(PAIR_FEATURES + _VECTORS, 48, bias=False), nn.ReLU())
        self.out = nn.Linear(48, width)

    def forward(self, state: State, pairs: Tensor, offsets: Tensor) -> State:
        edges = self.edge(torch.cat([pairs, 2 * offsets @ state.vectors], 2))
        return State(state.scalars + self.out(4 * edges.mean(1)), state.vectors)


class Block(nn.Module):
    """One residual update of the centres from their neighbours.

    Each link gets a few kernel weights from its geometry alone. Neighbours are summed under those weights before any
    wide layer, so the costly products are done once a point, not once a link.
    """

    def __init__(self, width: int, neighbour_width: int, message_width: int, hidden_width: int) -> None:
        super().__init__()
        self.kernels = nn.Sequential(
            nn.Linear(PAIR_FEATURES + _VECTORS, _EDGE_WIDTH, bias=False),
            nn.ReLU(),
            nn.Linear(_EDGE_WIDTH, _KERNELS, bias=False),
        )
        self.message = nn.Sequential(nn.LayerNorm(neighbour_width), nn.Linear(neighbour_width, message_width))
        self.from_neighbours = nn.Linear(_VECTORS * _KERNELS, 2 * _VECTORS, bias=False)
        self.from_offsets = nn.Linear(_KERNELS, 2 * _VECTORS, bias=False)
        self.from_messages = nn.Linear(_KERNELS * message_width, width)
        self.from_vectors = nn.Linear(2 * _VECTORS**2, width, bias=False)
        self.refine = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, hidden_width), nn.ReLU(), nn.Linear(hidden_width, width)
        )
        self.gates = nn.Sequential(nn.Linear(width, 2 * _VECTORS), nn.Sigmoid())
        self.mix = nn.Linear(2 * _VECTORS, _VECTORS, bias=False)

    def forward(self, centres: State, others: State, links: Links) -> State:
        kernels = self.kernels(torch.cat([links.pairs, links.offsets @ centres.vectors], 2))
        share = 8 / links.neighbours.shape[1]
        messages = kernels.mT @ _gather(self.message(others.scalars), links.neighbours)
        summed = _gather(others.vectors.flatten(1), links.neighbours).mT @ kernels
        vectors = self.from_neighbours(summed.reshape(-1, 3, _VECTORS * _KERNELS))
        vectors = (vectors + self.from_offsets(links.offsets.mT @ kernels)) * (2 * share)
        scalars = centres.scalars + share * self.from_messages(messages.flatten(1))
        scalars = scalars + self.from_vectors((centres.vectors.mT @ vectors).flatten(1))
        scalars = scalars + self.refine(scalars)
        return State(scalars, _squash(centres.vectors + self.mix(vectors * self.gates(scalars)[:, None])))


class Level(nn.Module):
    """The work on one level: take in another level through `entry` links, then mix among the level's own points."""

    def __init__(self, width: int, entry_width: int, message_width: int, hidden_width: int, depth: int) -> None:
        super().__init__()
        self.entry = Block(width, entry_width, message_width, hidden_width)
        self.axes = Axes()
        self.blocks = nn.ModuleList(Block(width, width, message_width, hidden_width) for _ in range(depth))

    def forward(self, state: State, others: State, entry: Links, own: Links, normals: Tensor) -> State:
        scalars, vectors = self.entry(state, others, entry)
        state = State(scalars, self.axes(vectors, normals[:, :, None] * normals[:, None]))
        for block in self.blocks:
            state = block(state, state, own)
        return state


class Pool(nn.Module):
    """A coarser level's starting state, from each centre's nearest finer points."""

    def __init__(self, finer_width: int, width: int) -> None:
        super().__init__()
        self.out = nn.Sequential(nn.LayerNorm(finer_width), nn.Linear(finer_width, width))

    def forward(self, finer: State, links: Links) -> State:
        closest = links.neighbours[:, :4]
        vectors = _gather(finer.vectors.flatten(1), closest).mean(1).unflatten(1, (3, _VECTORS))
        return State(self.out(_gather(finer.scalars, closest).mean(1)), vectors)


class Pointer(nn.Module):
    """One vector for each point: a sum of its vectors, weighted by its scalars."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weights = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, _VECTORS))

    def forward(self, state: State) -> Tensor:
        return (state.vectors @ self.weights(state.scalars)[:, :, None]).flatten(1)


class PyramidNetwork(nn.Module):
    """Takes `Pyramid.network_inputs()` as tensors. Clouds are batched by joining them into one."""

    def __init__(self) -> None:
        super().__init__()
        fine, middle, coarse = 96, 128, 160
        self.stem = Stem(fine)
        self.down_1 = Level(fine, fine, 16, 96, depth=1)
        self.detail = Detail(fine)
        self.pool_2, self.down_2 = Pool(fine, middle), Level(middle, fine, 32, 192, depth=2)
        self.pool_3, self.down_3 = Pool(middle, coarse), Level(coarse, middle, 48, 256, depth=3)
        self.up_2 = Level(middle, coarse, 32, 192, depth=1)
        self.up_1 = Block(fine, middle, 32, 128)
        self.last = Block(fine, fine, 16, 128)
        self.head = nn.Sequential(nn.LayerNorm(fine), nn.Linear(fine, DESCRIPTOR_SIZE + 1))
        self.facing = Pointer(fine)
        self.sensor_blocks = nn.ModuleList(Block(coarse, coarse, 16, 64) for _ in range(2))
        self.sensor = Pointer(coarse)
        self.up = Pointer(coarse)

    def forward(self, inputs: dict[str, Tensor]) -> Outputs:
        def links(name: str) -> Links:
            return Links(*(inputs[f"{part}_{name}"] for part in Links._fields))

        first = self.stem(inputs["pairs_10"], inputs["offsets_10"])
        first = self.down_1(first, first, links("11"), links("11"), inputs["normals_1"])
        first = self.detail(first, inputs["pairs_10"], inputs["offsets_10"])
        second = self.down_2(self.pool_2(first, links("21")), first, links("21"), links("22"), inputs["normals_2"])
        third = self.down_3(self.pool_3(second, links("32")), second, links("32"), links("33"), inputs["normals_3"])
        second = self.up_2(second, third, links("23"), links("22"), inputs["normals_2"])
        first = self.up_1(first, second, links("12"))
        first = self.last(first, first, links("11"))
        for block in self.sensor_blocks:
            third = block(third, third, links("33"))

        descriptors, distinctness = self.head(first.scalars).split([DESCRIPTOR_SIZE, 1], 1)
        facing = 4 * (self.facing(first) * inputs["normals_1"]).sum(1)
        descriptors = functional.normalize(descriptors, dim=1)
        return Outputs(descriptors, distinctness[:, 0], facing, 32 * self.sensor(third), self.up(third))
