"""The network that scores a pose from its evidence, and how it is fitted."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from foldreg.training.ranker_data import LabelledPoses

_WIDTH = 64
_MEMBERS = 4
_STEPS = 2500
_PAIRS_IN_A_STEP = 64
_NOISE = 0.1  # on features that are logarithms, so that no score hangs on a count being exact


class Ranker(nn.Module):
    """The mean of a few small networks, which is steadier on real scans than any one of them."""

    mean: Tensor
    spread: Tensor

    def __init__(self, features: Tensor) -> None:
        super().__init__()
        self.register_buffer("mean", features.mean(0))
        self.register_buffer("spread", features.std(0) + 0.1)
        self.members = nn.ModuleList(
            nn.Sequential(
                nn.Linear(features.shape[1], _WIDTH),
                nn.SiLU(),
                nn.Linear(_WIDTH, _WIDTH),
                nn.SiLU(),
                nn.Linear(_WIDTH, 1),
            )
            for _ in range(_MEMBERS)
        )

    def opinions(self, features: Tensor) -> Tensor:
        """Each member's scores, stacked along a new first axis."""
        standard = (features - self.mean) / self.spread
        return torch.stack([3 * member(standard)[..., 0] for member in self.members])

    def forward(self, features: Tensor) -> Tensor:
        return self.opinions(features).mean(0)


def fit_ranker(examples: Sequence[LabelledPoses], seed: int) -> Ranker:
    """Fit by maximum likelihood, so that `chances` of the scores are probabilities."""
    torch.manual_seed(seed)
    features = pad_sequence([torch.from_numpy(example.features) for example in examples], batch_first=True)
    right = pad_sequence([torch.from_numpy(example.right) for example in examples], batch_first=True)
    present = torch.arange(right.shape[1]) < torch.tensor([[len(example.right)] for example in examples])
    # One more candidate, with a score of zero, stands for "none of these".
    right = torch.cat([right, ~right.any(1, keepdim=True)], 1)
    ranker = Ranker(features[present])
    optimizer = torch.optim.AdamW(ranker.parameters(), weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 4e-3, total_steps=_STEPS)
    for _ in range(_STEPS):
        chosen = torch.randint(len(examples), (_PAIRS_IN_A_STEP,))
        scores = ranker.opinions(features[chosen] + _NOISE * torch.randn(len(chosen), *features.shape[1:]))
        scores = nn.functional.pad(scores.masked_fill(~present[chosen], -1e4), (0, 1))
        loss = (scores.logsumexp(2) - scores.masked_fill(~right[chosen], -1e4).logsumexp(2)).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
    return ranker
