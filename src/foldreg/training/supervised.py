"""PPF-FoldNet's learned rivals, each with its loss.

A loss takes the distances (P, K, K) between the descriptors of P pairs of scans, and masks of that shape for the
patches that show the same place and for those that do not.
"""

from itertools import pairwise

import torch
from torch import Tensor, nn

from foldreg.descriptors.supervised import cgf, ppfnet
from foldreg.training.matched_patches import Sampling

_MARGIN = 1.0
_SHARPNESS = 5.0


class PPFNet(nn.Module):
    """A small PointNet for each patch, and their maximum over the scan as context."""

    sampling, learning_rate = Sampling(matched=256, unmatched=256), 3e-3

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
    sampling, learning_rate = Sampling(matched=256), 5e-4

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

    sampling, learning_rate = Sampling(matched=16, most_degrees=60), 6e-4

    def __init__(self) -> None:
        super().__init__()
        blocks = [
            nn.Sequential(nn.Conv3d(before, after, 3, bias=False), nn.BatchNorm3d(after), nn.ReLU(inplace=True))
            for before, after in pairwise((1, 16, 16, 32, 32, 64, 64, 128))
        ]
        self.layers = nn.Sequential(*blocks[:2], nn.MaxPool3d(2), *blocks[2:], nn.Conv3d(128, 512, 3, bias=False))

    def forward(self, patches: Tensor) -> Tensor:
        return nn.functional.normalize(self.layers(patches.flatten(0, -5)).reshape(*patches.shape[:-4], 512), dim=-1)

    def loss(self, distances: Tensor, same: Tensor, apart: Tensor) -> Tensor:
        """A softmax contrastive loss: each patch has to pick its partner from all the other places."""
        scores = (-_SHARPNESS * distances.square()).masked_fill(~(same | apart), -1e4)
        return -(scores.log_softmax(1) + scores.log_softmax(2)).diagonal(dim1=1, dim2=2).mean() / 2


NETWORKS: dict[str, type[PPFNet | CGF | ThreeDMatch]] = {"ppfnet": PPFNet, "cgf": CGF, "3dmatch": ThreeDMatch}


def _perceptron(*widths: int) -> nn.Sequential:
    """Linear layers with ReLUs between them, and the starting weights that suit those."""
    layers = [nn.Linear(*sizes) for sizes in pairwise(widths)]
    for layer in layers:
        nn.init.kaiming_normal_(layer.weight)
    return nn.Sequential(*[part for layer in layers for part in (layer, nn.ReLU())][:-1])


def _mean(values: Tensor, chosen: Tensor) -> Tensor:
    return (values * chosen).sum() / chosen.sum().clamp(min=1)
