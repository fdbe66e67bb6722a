"""The training loop, with checkpoints that a later run resumes from."""

import json
import pickle
import time
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import torch
from torch.utils.data import DataLoader

from foldreg.errors import InputError
from foldreg.io.atomic import atomic_write
from foldreg.threads import usable_cores
from foldreg.training.batches import Batch, GeneratedBatches
from foldreg.training.losses import training_loss
from foldreg.training.muon import Muon
from foldreg.training.network import PyramidNetwork

CHECKPOINT_VERSION = 1
_LEARNING_RATE = 3e-3
_WARM_UP_STEPS = 100
_DECAYING_SHARE = 0.7
_BATCHES_WAITING = 40
_STEPS_PER_REPORT = 20
_SECONDS_PER_CHECKPOINT = 30


@dataclass(frozen=True)
class Recipe:
    steps: int
    pairs: int  # in each step
    seed: int


class Trainer:
    """Trains a network in `folder`, from the checkpoint there if it has one."""

    def __init__(self, folder: Path, recipe: Recipe, device: str = "cpu") -> None:
        if device == "cuda" and not torch.cuda.is_available():
            raise InputError("device 'cuda': PyTorch finds no GPU on this machine")
        self.folder, self.recipe, self.device, self.step = folder, recipe, torch.device(device), 0
        torch.manual_seed(recipe.seed)
        self.network = PyramidNetwork().to(self.device)
        wide = [weight for weight in self.network.parameters() if weight.ndim == 2 and min(weight.shape) >= 32]
        narrow = [weight for weight in self.network.parameters() if not any(weight is other for other in wide)]
        self.optimizers = (
            Muon(wide, weight_decay=0.05),
            torch.optim.AdamW(narrow, betas=(0.9, 0.98), weight_decay=0.0, fused=True),
        )
        folder.mkdir(parents=True, exist_ok=True)
        self._checkpoint = folder / "checkpoint.pt"
        if self._checkpoint.exists():
            self._resume()

    def run(self) -> Iterator[dict[str, float]]:
        """Train to the recipe's last step. Every few steps, log and yield the mean figures since the last report."""
        if self.step >= self.recipe.steps:
            return
        on_gpu = self.device.type == "cuda"
        torch.backends.cuda.matmul.allow_tf32 = True
        loader: DataLoader[Batch] = DataLoader(
            GeneratedBatches((self.recipe.seed, self.step), self.recipe.pairs),
            batch_size=None,
            num_workers=max(usable_cores() - 2, 1) if on_gpu else 0,
            pin_memory=on_gpu,
        )
        recent, saved = [], time.monotonic()
        for batch in self._fed_twice(loader) if on_gpu else map(self._on_device, loader):
            recent.append(self._learn(batch))
            finished = self.step == self.recipe.steps
            if finished or self.step % _STEPS_PER_REPORT == 0:
                report = {name: torch.stack([row[name] for row in recent]).mean().item() for name in recent[0]}
                recent.clear()
                with (self.folder / "log.jsonl").open("a") as log:
                    log.write(json.dumps({"step": self.step, "time": round(time.time(), 1), **report}) + "\n")
                if finished or time.monotonic() - saved > _SECONDS_PER_CHECKPOINT:
                    self._save()
                    saved = time.monotonic()
                yield report
            if finished:
                return

    def _fed_twice(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        """A GPU learns faster than the workers generate, so each batch comes back once, many steps later."""
        waiting: deque[Batch] = deque()
        for batch in map(self._on_device, batches):
            yield batch
            waiting.append(batch)
            if len(waiting) > _BATCHES_WAITING:
                yield waiting.popleft()

    def _on_device(self, batch: Batch) -> Batch:
        inputs = {name: part.to(self.device, non_blocking=True) for name, part in batch.inputs.items()}
        inputs = {name: part.float() if part.is_floating_point() else part for name, part in inputs.items()}
        return Batch(inputs, *(part.to(self.device, non_blocking=True) for part in batch[1:]))

    def _learn(self, batch: Batch) -> dict[str, torch.Tensor]:
        loss, figures = training_loss(self.network(batch.inputs), batch)
        self.network.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self.network.parameters(), 1.0)
        remaining = 1 - self.step / self.recipe.steps
        self.step += 1
        for optimizer in self.optimizers:
            optimizer.param_groups[0]["lr"] = _LEARNING_RATE * min(
                1, self.step / _WARM_UP_STEPS, remaining / _DECAYING_SHARE
            )
            optimizer.step()
        return figures

    def _save(self) -> None:
        state = {
            "version": CHECKPOINT_VERSION,
            "step": self.step,
            "network": self.network.state_dict(),
            "optimizers": [optimizer.state_dict() for optimizer in self.optimizers],
        }
        with atomic_write(self._checkpoint, overwrite=True) as temporary:
            torch.save(state, temporary)

    def _resume(self) -> None:
        try:
            state = torch.load(self._checkpoint, map_location=self.device, weights_only=True)
        except (pickle.UnpicklingError, RuntimeError, EOFError, OSError) as error:
            raise InputError(f"{self._checkpoint}: not a foldreg checkpoint, or a damaged one") from error
        if not isinstance(state, dict) or state.get("version") != CHECKPOINT_VERSION:
            raise InputError(f"{self._checkpoint}: not a foldreg checkpoint of version {CHECKPOINT_VERSION}")
        self.step = state["step"]
        self.network.load_state_dict(state["network"])
        for optimizer, saved in zip(self.optimizers, state["optimizers"], strict=True):
            optimizer.load_state_dict(saved)
