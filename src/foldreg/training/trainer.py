"""The training loop, with checkpoints that a later run resumes from."""

import json
import pickle
import time
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import torch
from torch.utils.data import DataLoader

from foldreg.errors import InputError
from foldreg.executors.threads import usable_cores
from foldreg.io.atomic import atomic_write
from foldreg.training.courses import RECONSTRUCTIONS, Course

CHECKPOINT_VERSION = 1
_UNNAMED_COURSE = {"network": "ppf-pyramid", "scans": "generated"}  # what a checkpoint that names none holds
_FEEDS, _BATCHES_BETWEEN_FEEDS = 3, 40
_STEPS_PER_REPORT = 20
_SECONDS_PER_CHECKPOINT = 30


class Trainer:
    """Takes a network through its course in `folder`, from the checkpoint there if it has one."""

    def __init__(self, folder: Path, course: Course, device: str = "cpu") -> None:
        if device == "cuda" and not torch.cuda.is_available():
            raise InputError("device 'cuda': PyTorch finds no GPU on this machine")
        self.folder, self.course, self.device, self.step = folder, course, torch.device(device), 0
        self.network = course.network.to(self.device)
        self.optimizers = course.optimizers()
        self.model_file, self._checkpoint = folder / course.file_name, folder / "checkpoint.pt"
        self._log = folder / "log.jsonl"
        if self._checkpoint.exists():
            self._resume()
        elif taken := [path for path in (self.model_file, self._log, folder / RECONSTRUCTIONS) if path.exists()]:
            raise InputError(f"{taken[0]}: already exists, with no checkpoint to resume; choose another --out")
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"{folder}: cannot be made: {error.strerror}") from error

    def run(self) -> Iterator[dict[str, float]]:
        """Train to the recipe's last step. Every few steps, log and yield the mean figures since the last report."""
        if self.step >= self.course.recipe.steps:
            return
        on_gpu = self.device.type == "cuda"
        torch.backends.cuda.matmul.allow_tf32 = True
        loader: DataLoader[Any] = DataLoader(
            self.course.batches(self.step),
            batch_size=None,
            num_workers=max(usable_cores() - 2, 1) if on_gpu else 0,
            pin_memory=on_gpu,
        )
        self._save()  # marks the folder's other files as this run's
        self._forget_unsaved_reports()
        self.course.keep_record(self.folder, self.step)
        recent, saved = [], time.monotonic()
        for batch in _replayed(_moved(batch, self.device) for batch in loader) if on_gpu else loader:
            recent.append(self._learn(batch))
            self.course.keep_record(self.folder, self.step)
            finished = self.step == self.course.recipe.steps
            if finished or self.step % _STEPS_PER_REPORT == 0:
                report = {name: torch.stack([row[name] for row in recent]).mean().item() for name in recent[0]}
                recent.clear()
                with self._log.open("a") as log:
                    log.write(json.dumps({"step": self.step, "time": round(time.time(), 1), **report}) + "\n")
                if finished or time.monotonic() - saved > _SECONDS_PER_CHECKPOINT:
                    self._save()
                    saved = time.monotonic()
                yield report
            if finished:
                return

    def save_model(self) -> None:
        with atomic_write(self.model_file, overwrite=True) as temporary:
            temporary.write_bytes(self.course.export())

    def _learn(self, batch: Any) -> dict[str, torch.Tensor]:
        loss, figures = self.course.loss(batch, self.device)
        self.network.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self.network.parameters(), 1.0)
        for optimizer in self.optimizers:
            optimizer.param_groups[0]["lr"] = self.course.learning_rate(self.step)
            optimizer.step()
        self.step += 1
        return {name: figure.detach() for name, figure in {"loss": loss, **figures}.items()}

    def _forget_unsaved_reports(self) -> None:
        """A killed run has logged steps past its checkpoint, the last perhaps in part. They will be taken again."""
        if self._log.exists():
            lines = self._log.read_text().split("\n")[:-1]
            with atomic_write(self._log, overwrite=True) as temporary:
                temporary.write_text("".join(f"{line}\n" for line in lines if json.loads(line)["step"] <= self.step))

    def _save(self) -> None:
        state = {
            "version": CHECKPOINT_VERSION,
            "course": self.course.identity,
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
        course = state.get("course", _UNNAMED_COURSE)
        if changed := next((key for key, value in self.course.identity.items() if course.get(key) != value), None):
            raise InputError(f"{self.folder}: holds a run that differs in its {changed}; choose another --out")
        self.step = state["step"]
        self.network.load_state_dict(state["network"])
        for optimizer, saved in zip(self.optimizers, state["optimizers"], strict=True):
            optimizer.load_state_dict(saved)


def _moved(batch: Any, device: torch.device) -> Any:
    if isinstance(batch, torch.Tensor):
        return batch.to(device, non_blocking=True)
    if isinstance(batch, dict):
        return {name: _moved(part, device) for name, part in batch.items()}
    return type(batch)(*(_moved(part, device) for part in batch))


def _replayed(batches: Iterable[Any]) -> Iterator[Any]:
    """A GPU learns faster than the workers generate, so each batch comes back, many steps later."""
    recent: deque[Any] = deque(maxlen=(_FEEDS - 1) * _BATCHES_BETWEEN_FEEDS + 1)
    for batch in batches:
        recent.appendleft(batch)
        yield from islice(recent, 0, None, _BATCHES_BETWEEN_FEEDS)
