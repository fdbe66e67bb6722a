"""PPF-FoldNet's auto-encoder and loss, at the published sizes.

Where the paper joins one vector to every point before a linear layer, that vector's share of the layer is computed
once for the patch and added. The result is the same.
"""

from itertools import pairwise

import torch
from torch import Tensor, nn

from foldreg.descriptors.patch_pairs import PairFeature
from foldreg.descriptors.ppf_foldnet import CODEWORD_SIZE

_POINT_WIDTHS = (4, 64, 128, 256)
_FOLD_WIDTHS = (256, 128, 64, 32, 4)
_SPAN = 3.5  # of each standardised feature
_WHITENING_FLOOR = 3e-3  # of the largest variance


class Encoder(nn.Module):
    """From pair features (B, P, 4) to codewords (B, 512)."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(*sizes) for sizes in pairwise(_POINT_WIDTHS))
        self.from_skips = nn.Linear(sum(_POINT_WIDTHS[1:]), CODEWORD_SIZE, bias=False)
        self.from_maximum = nn.Linear(_POINT_WIDTHS[-1], CODEWORD_SIZE)
        self.last = nn.Linear(CODEWORD_SIZE, CODEWORD_SIZE, bias=False)

    def forward(self, pairs: Tensor) -> Tensor:
        skips = [pairs]
        for layer in self.layers:
            skips.append(layer(skips[-1]).relu())
        joined = self.from_skips(torch.cat(skips[1:], 2)) + self.from_maximum(skips[-1].amax(1))[:, None]
        return self.last(joined.relu()).amax(1)


class Fold(nn.Module):
    """Bends M points of `width` numbers into (B, M, 4), as each codeword says."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.from_codeword = nn.Linear(CODEWORD_SIZE, _FOLD_WIDTHS[0])
        self.from_points = nn.Linear(width, _FOLD_WIDTHS[0], bias=False)
        self.rest = nn.Sequential(
            *(part for sizes in pairwise(_FOLD_WIDTHS) for part in (nn.ReLU(), nn.Linear(*sizes)))
        )

    def forward(self, codewords: Tensor, points: Tensor) -> Tensor:
        return self.rest(self.from_codeword(codewords)[:, None] + self.from_points(points))


class FoldNet(nn.Module):
    """Calling it gives the descriptor: the codeword of pair features (B, P, 4), whitened."""

    def __init__(self, kind: PairFeature) -> None:
        super().__init__()
        self.encoder, self.first_fold, self.second_fold = Encoder(), Fold(2), Fold(4)
        for layer in self.modules():
            if isinstance(layer, nn.Linear):
                nn.init.xavier_uniform_(layer.weight)
                if layer.bias is not None:
                    nn.init.zeros_(layer.bias)
        low, high = torch.tensor([kind.low, kind.high], dtype=torch.float32)
        self.middle = nn.Buffer((low + high) / 2, persistent=False)
        self.scale = nn.Buffer(_SPAN / (high - low), persistent=False)
        self.mean_codeword = nn.Buffer(torch.zeros(CODEWORD_SIZE))
        self.whitening = nn.Buffer(torch.eye(CODEWORD_SIZE))

    def forward(self, pairs: Tensor) -> Tensor:
        return (self.codewords(pairs) - self.mean_codeword) @ self.whitening

    def codewords(self, pairs: Tensor) -> Tensor:
        return self.encoder((pairs - self.middle) * self.scale)

    def decode(self, codewords: Tensor, side: int) -> Tensor:
        """Pair features (B, side * side, 4), folded twice from a square grid."""
        steps = torch.linspace(-1, 1, side, device=codewords.device)
        folded = self.second_fold(codewords, self.first_fold(codewords, torch.cartesian_prod(steps, steps)))
        return folded.float() / self.scale + self.middle

    @torch.no_grad()
    def fit_whitening(self, pairs: Tensor) -> None:
        """Give each principal direction of these patches' codewords one spread, the widest direction first."""
        codewords = torch.cat([self.codewords(batch) for batch in pairs.split(64)]).double()
        variances, directions = torch.linalg.eigh(torch.cov(codewords.T))
        self.mean_codeword.copy_(codewords.mean(0))
        self.whitening.copy_((directions / (variances.clamp(0) + _WHITENING_FLOOR * variances[-1]).sqrt()).flip(1))


def chamfer(first: Tensor, second: Tensor) -> Tensor:
    """For sets (B, P, D) and (B, M, D): the larger of the two mean distances to the other set's nearest, (B,)."""
    with torch.no_grad():  # only the nearest pairs need a gradient
        distances = torch.cdist(first, second)
        to_second, to_first = distances.min(2).indices, distances.min(1).indices
    forward = (first - second.take_along_dim(to_second[..., None], 1)).norm(dim=2).mean(1)
    backward = (second - first.take_along_dim(to_first[..., None], 1)).norm(dim=2).mean(1)
    return torch.maximum(forward, backward)
