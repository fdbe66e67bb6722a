"""The comparison of two sets of descriptors. It has no weights: it is a network so that any device can run it."""

from torch import Tensor, nn

from foldreg.descriptors.ppf_pyramid import SHARPNESS
from foldreg.pose.matching import CHOICES


class Matcher(nn.Module):
    def forward(self, queries: Tensor, features: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Each query's best affinities and their columns, and the sums of all affinities by row and by column."""
        affinities = ((SHARPNESS * queries) @ features.T).exp()
        best, columns = affinities.topk(CHOICES, dim=1)
        return best, columns, affinities.sum(1), affinities.sum(0)
