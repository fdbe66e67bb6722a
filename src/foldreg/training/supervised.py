"""PPF-FoldNet's learned rivals, each with its loss.

A loss takes the distances (P, K, K) between the descriptors of P pairs of scans, and masks of that shape for the
patches that show the same place and for those that do not.
"""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from foldreg.descriptors.supervised import cgf, ppfnet

_MARGIN = 1.0


class PPFNet(nn.Module):
    """A small PointNet for each patch, and their maximum over the scan as context."""

    matched, unmatched, learning_rate = 256, 256, 3e-3  # patches of a scan in a step, and Adam's highest rate

    def __init__(self) -> None:
        super().__init__()
        self.points, self.joined = _perceptron(ppfnet.SHAPE[1], 32, 32, 32), _perceptron(64, 64, 64)

    def forward(self, patches: Tensor) -> Tensor:
        local = self.points(patches).amax(-2).relu()
        return self.joined(torch.cat([local, local.amax(-2, keepdim=True).expand_as(local)], -1))

    def loss(self, distances: Tensor, same: Tensor, apart: Tensor) -> Tensor:
        """The N-tuple loss."""
        return _mean(distances, same) + 2 * _mean((_MARGIN - distances).relu(), apart)


class CGF(nn.Module):
    matched, unmatched, learning_rate = 256, 0, 5e-4

    def __init__(self) -> None:
        super().__init__()
        self.layers = _perceptron(*cgf.SHAPE, 512, 512, 512, 512, 32)

    def forward(self, patches: Tensor) -> Tensor:
        return self.layers(patches.sqrt() * 16)  # or the few full bins drown the rest

    def loss(self, distances: Tensor, same: Tensor, apart: Tensor) -> Tensor:
        """The triplet loss, with each patch's own partner against every other place."""
        squared = distances.square()
        return _mean((squared.diagonal(dim1=1, dim2=2)[..., None] - squared + _MARGIN).relu(), apart)


class ThreeDMatch(nn.Module):
    """With a quarter of the published channels, and so a fifteenth of the work, so that a CPU can train it."""

    matched, unmatched, learning_rate = 16, 0, 5e-4

    def __init__(self) -> None:
        super().__init__()
        widths = (1, 16, 16, 32, 32, 64, 64, 128, 512)
        layers = _rectified([nn.Conv3d(before, after, 3) for before, after in pairwise(widths)])
        self.layers = nn.Sequential(*layers[:4], nn.MaxPool3d(2), *layers[4:])

    def forward(self, patches: Tensor) -> Tensor:
        return self.layers(patches.flatten(0, -5)).reshape(*patches.shape[:-4], 512) / 16

    def loss(self, distances: Tensor, same: Tensor, apart: Tensor) -> Tensor:
        """The contrastive loss."""
        return _mean(distances.square(), same) + _mean((_MARGIN - distances).relu().square(), apart)


NETWORKS: dict[str, type[PPFNet | CGF | ThreeDMatch]] = {"ppfnet": PPFNet, "cgf": CGF, "3dmatch": ThreeDMatch}


def _perceptron(*widths: int) -> nn.Sequential:
    return nn.Sequential(*_rectified([nn.Linear(*sizes) for sizes in pairwise(widths)]))


def _rectified(layers: list[nn.Linear] | list[nn.Conv3d]) -> Sequence[nn.Module]:
    """The layers with ReLUs between them, and the starting weights that suit those."""
    for layer in layers:
        nn.init.kaiming_normal_(layer.weight)
    return [part for layer in layers for part in (layer, nn.ReLU())][:-1]


def _mean(values: Tensor, chosen: Tensor) -> Tensor:
    return (values * chosen).sum() / chosen.sum().clamp(min=1)
