"""How each network is taught: its batches, loss, optimisers and schedule, and the model file that comes of it."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor
from torch.optim import Optimizer
from torch.utils.data import IterableDataset

from foldreg.descriptors import ppf_foldnet, ppf_pyramid
from foldreg.descriptors.patch_pairs import PAIR_FEATURES
from foldreg.descriptors.supervised import ENCODINGS
from foldreg.io.atomic import atomic_write
from foldreg.training.batches import Batch, PairBatches
from foldreg.training.export import export_foldnet, export_network, export_supervised
from foldreg.training.foldnet import FoldNet, chamfer
from foldreg.training.losses import training_loss
from foldreg.training.matched_patches import OTHER_PATCH, SAME_PATCH, MatchedBatches, MatchedPatches
from foldreg.training.muon import Muon
from foldreg.training.network import PyramidNetwork
from foldreg.training.patch_samples import PatchBatches, draw_patches
from foldreg.training.sources import OwnScans, Source
from foldreg.training.stored_weights import load_weights
from foldreg.training.supervised import NETWORKS

RECONSTRUCTIONS = "reconstructions.npz"
_WARM_UP_STEPS = 100
_DECAYING_SHARE = 0.7


@dataclass(frozen=True)
class Recipe:
    steps: int
    pairs: int  # of scans in each step, for all but ppf-foldnet
    seed: int

    def rate_share(self, step: int) -> float:
        """Of the highest learning rate: a warm-up, a plateau, and a fall to zero."""
        return min(1, (step + 1) / _WARM_UP_STEPS, (1 - step / self.steps) / _DECAYING_SHARE)


class Course(Protocol):
    network: Any
    recipe: Recipe
    file_name: str

    @property
    def identity(self) -> Mapping[str, str | None]:
        """A checkpoint resumes only the same course."""

    def optimizers(self) -> Sequence[Optimizer]: ...

    def learning_rate(self, step: int) -> float:
        """For the step that follows `step` finished ones."""

    def batches(self, step: int) -> IterableDataset: ...

    def loss(self, batch: Any, device: torch.device, /) -> tuple[Tensor, dict[str, Tensor]]:
        """The loss of a batch that is on the device, and figures to log."""

    def keep_record(self, folder: Path, step: int) -> None:
        """Called before the first step and after each."""

    def export(self) -> bytes: ...


class PyramidCourse:
    """From scratch on generated scans, and from the shipped weights on a user's own; or else from the model `start`."""

    file_name = ppf_pyramid.WEIGHTS.name

    def __init__(self, source: Source, recipe: Recipe, start: Path | None = None) -> None:
        self.source, self.recipe, self.adapting = source, recipe, isinstance(source, OwnScans)
        digest = hashlib.sha256(start.read_bytes()).hexdigest()[:16] if start else None
        self.identity = {"network": "ppf-pyramid", "scans": source.name, "start": digest}
        self.highest_rate = 1e-3 if self.adapting else 2e-3 if start else 3e-3
        torch.manual_seed(recipe.seed)
        self.network = PyramidNetwork()
        if start or self.adapting:
            load_weights(self.network, start or ppf_pyramid.WEIGHTS)

    def optimizers(self) -> Sequence[Optimizer]:
        wide = [weight for weight in self.network.parameters() if weight.ndim == 2 and min(weight.shape) >= 32]
        narrow = [weight for weight in self.network.parameters() if not any(weight is other for other in wide)]
        return Muon(wide, weight_decay=0.05), torch.optim.AdamW(narrow, betas=(0.9, 0.98), weight_decay=0.0, fused=True)

    def learning_rate(self, step: int) -> float:
        return self.recipe.rate_share(step) * self.highest_rate

    def batches(self, step: int) -> IterableDataset:
        return PairBatches(self.source, (self.recipe.seed, step), self.recipe.pairs)

    def loss(self, batch: Batch, device: torch.device) -> tuple[Tensor, dict[str, Tensor]]:
        inputs = {name: part.float() if part.is_floating_point() else part for name, part in batch.inputs.items()}
        return training_loss(self.network(inputs), batch, side_tasks=not self.adapting)

    def keep_record(self, folder: Path, step: int) -> None:
        pass

    def export(self) -> bytes:
        return export_network(self.network)


class FoldNetCourse:
    """The paper's recipe. Its data has no end, so an epoch is a hundredth of the run."""

    file_name = ppf_foldnet.WEIGHTS.name
    _BATCH = 32
    _PAIRS_ENCODED = 48
    _GRID_SIDE = 12
    _MOST_MIXED = 16_384
    _SHOWN = 6

    def __init__(self, source: Source, recipe: Recipe, pair_feature: str = "paper") -> None:
        self.source, self.recipe, self.pair_feature = source, recipe, pair_feature
        self.kind = PAIR_FEATURES[pair_feature]
        self.identity = {"network": "ppf-foldnet", "scans": source.name, "pair feature": pair_feature}
        self.mixed = min(self._MOST_MIXED, recipe.steps * self._BATCH // 4 + self._BATCH)
        torch.manual_seed(recipe.seed)
        self.network = FoldNet(self.kind)
        self.adapting = isinstance(source, OwnScans) and pair_feature == "paper"
        if self.adapting:
            load_weights(self.network, ppf_foldnet.WEIGHTS)

    def optimizers(self) -> Sequence[Optimizer]:
        return [torch.optim.Adam(self.network.parameters(), fused=True)]

    def learning_rate(self, step: int) -> float:
        epoch = 100 * step // self.recipe.steps + 100 * self.adapting  # the shipped weights have had their hundred
        return max(1e-3 * 0.75 ** (epoch // 10), 1e-4)

    def batches(self, step: int) -> IterableDataset:
        return PatchBatches(self.source, self.kind, (self.recipe.seed, step), self._BATCH, self.mixed)

    def loss(self, pairs: Tensor, device: torch.device) -> tuple[Tensor, dict[str, Tensor]]:
        with torch.autocast(device.type, torch.bfloat16, enabled=has_bfloat16(device)):
            rebuilt = self.network.decode(self.network.codewords(pairs[:, : self._PAIRS_ENCODED]), self._GRID_SIDE)
        return chamfer(pairs * self.network.scale, rebuilt * self.network.scale).mean(), {}

    @torch.no_grad()
    def keep_record(self, folder: Path, step: int) -> None:
        """At steps 0, 4, 16, 64 and so on, and the last, store how the same few patches are rebuilt."""
        if step not in (0, self.recipe.steps, *(4**power for power in range(1, 12))):
            return
        path = folder / RECONSTRUCTIONS
        if step and path.exists():
            with np.load(path) as stored:
                earlier = stored["steps"] < step
                patches, steps, rebuilt = stored["patches"], stored["steps"][earlier], stored["rebuilt"][earlier]
        else:
            drawn = self._drawn(min(self.mixed, 2000))[0]
            by_variety = np.argsort(drawn.std(1).sum(1))
            patches = drawn[by_variety[(np.linspace(0.3, 0.97, self._SHOWN) * len(drawn)).astype(int)]]
            steps, rebuilt = np.empty(0, int), np.empty((0, self._SHOWN, 900, 4), np.float32)
        pairs = torch.from_numpy(patches[:, : self._PAIRS_ENCODED]).to(self.network.scale.device)
        latest = self.network.decode(self.network.codewords(pairs), 30).cpu().numpy()
        with atomic_write(path, overwrite=True) as temporary:
            np.savez(
                temporary,
                format_version=1,
                pair_feature=self.pair_feature,
                patches=patches,
                steps=[*steps, step],
                rebuilt=[*rebuilt, latest],
            )

    def export(self) -> bytes:
        self.network.cpu().fit_whitening(torch.from_numpy(self._drawn(self.mixed)[1]))
        return export_foldnet(self.network, self.pair_feature)

    def _drawn(self, count: int) -> list[np.ndarray]:
        rng = np.random.default_rng([self.recipe.seed, 0, 0, 1])  # a stream that no batch came from
        return [np.stack(part) for part in zip(*islice(draw_patches(self.source, self.kind, rng), count), strict=True)]


class SupervisedCourse:
    """PPFNet, CGF or the 3DMatch network, always from scratch."""

    def __init__(self, source: Source, recipe: Recipe, name: str) -> None:
        self.source, self.recipe, self.name, self.file_name = source, recipe, name, f"{name}.onnx"
        self.identity = {"network": name, "scans": source.name}
        torch.manual_seed(recipe.seed)
        self.network = NETWORKS[name]()

    def optimizers(self) -> Sequence[Optimizer]:
        return [torch.optim.Adam(self.network.parameters(), fused=True)]

    def learning_rate(self, step: int) -> float:
        return self.network.learning_rate * self.recipe.rate_share(step)

    def batches(self, step: int) -> IterableDataset:
        seed = self.recipe.seed, step
        return MatchedBatches(self.source, ENCODINGS[self.name], seed, self.recipe.pairs, self.network.sampling)

    def loss(self, batch: MatchedPatches, device: torch.device) -> tuple[Tensor, dict[str, Tensor]]:
        with torch.autocast(device.type, torch.bfloat16, enabled=has_bfloat16(device)):
            features = self.network(batch.patches.float())
        distances = torch.cdist(*features.float().unbind(1))
        best = batch.gaps.gather(2, distances.argmin(2, keepdim=True))[:, : self.network.sampling.matched]
        loss = self.network.loss(distances, batch.gaps <= SAME_PATCH, batch.gaps > OTHER_PATCH)
        return loss, {"right": (best < OTHER_PATCH).float().mean()}

    def keep_record(self, folder: Path, step: int) -> None:
        pass

    def export(self) -> bytes:
        return export_supervised(self.network, self.name)


def has_bfloat16(device: torch.device) -> bool:
    """Whether the device multiplies in bfloat16 natively. Where it is imitated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return any(has for name, has in torch.cpu.get_capabilities().items() if name.endswith("bf16"))
