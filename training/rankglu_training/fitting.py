"""The training loop: one network at a time, with a checkpoint after each epoch."""

import hashlib
import json
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.optim.swa_utils import AveragedModel

from rankglu.errors import InputError
from rankglu.scoring.statistics import Correlation, correlate
from rankglu.system.arrays import Floats
from rankglu.system.files import staged
from rankglu_training.dataset import Dataset, LabelledDay, Split
from rankglu_training.networks.output import Blend
from rankglu_training.recipe import Recipe

STEPS_BETWEEN_AVERAGES = 25
DAYS_A_YEAR = 365.25

Weights = dict[str, Tensor]


@dataclass(frozen=True)
class RunOptions:
    """The checkpoint folder, the device and the callbacks of a run. They are not in the recipe."""

    checkpoints: Path
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    on_progress: Callable[[float], None] = lambda share_of_recipe: None
    # Called after each epoch. Its result is only recorded, and never chooses the weights.
    observe: Callable[[nn.Module], float] | None = None


def fit(recipe: Recipe, split: Split, options: RunOptions) -> nn.Module:
    """Trains each network of the recipe, and returns their blend."""
    parts, members = list(recipe.networks().values()), []
    for done, part in enumerate(parts):
        report = partial(_report_share, options.on_progress, done, len(parts))
        members.append(Run(part, split, replace(options, on_progress=report)).finish())
    network = members[0] if len(parts) == 1 else Blend(members, [part.weight for part in parts])
    return network.eval()


def _report_share(report: Callable[[float], None], done: int, total: int, share: float) -> None:
    report((done + share) / total)


class Run:
    """The training of one network."""

    def __init__(self, recipe: Recipe, split: Split, options: RunOptions) -> None:
        self.recipe, self.seed, self.split, self.options = recipe, recipe.seed, split, options
        self.schedule = schedule = recipe.schedule
        torch.manual_seed(self.seed)
        self.method = recipe.method(split.training, options.device).to(options.device)
        self.network, self.parameter_groups = self.method.network, self.method.parameter_groups()
        rate, decay = schedule.learning_rate, schedule.weight_decay
        self.optimizers = [
            torch.optim.AdamW(group, rate, weight_decay=decay, fused=True)
            for group in self.parameter_groups
        ]
        self.average = AveragedModel(self.network)
        self.best: Weights = {}
        self.epochs_done = 0
        self.validation_ics: list[float] = []
        self.observed: list[float] = []

    def finish(self) -> nn.Module:
        """Train what is left to train, and return the weights that the recipe keeps."""
        checkpoint = self.options.checkpoints / f"{self.identity()}.safetensors"
        if checkpoint.exists():
            self._restore(load_file(checkpoint))
        self._report(self.epochs_done)
        while self.epochs_done < self.schedule.epochs:
            self._train_epoch()
            self._review_epoch()
            with staged(checkpoint) as draft:
                save_file(self._state(), draft)
        average = self.average.module.state_dict()
        kept = {"last": self.network.state_dict(), "average": average, "best_validation": self.best}
        self.network.load_state_dict(kept[self.recipe.keep])
        return self.network.eval()

    def step(self, days: Sequence[LabelledDay], random: np.random.Generator, number: int) -> None:
        for group, loss in enumerate(self.method.losses(days, random, number)):
            self.optimizers[group].zero_grad()
            torch.autograd.backward(loss, inputs=self.parameter_groups[group])
            nn.utils.clip_grad_value_(
                self.parameter_groups[group], self.schedule.clip, foreach=True
            )
            self.optimizers[group].step()

    def _train_epoch(self) -> None:
        # Each epoch has its own seed, so a checkpoint needs no generator's state.
        random = np.random.default_rng([self.seed, self.epochs_done])
        torch.manual_seed(int(random.integers(2**62)))
        self.method.train()
        days, size = self._draw_days(random), self.schedule.days_per_step
        batches = [days[start : start + size] for start in range(0, len(days), size)]
        for step, batch in enumerate(batches, start=1):
            self.step(batch, random, self.epochs_done * len(batches) + step - 1)
            epochs = self.epochs_done + step / len(batches)
            due = step % STEPS_BETWEEN_AVERAGES == 0 or step == len(batches)
            if due and epochs > self.schedule.average_after * self.schedule.epochs:
                self.average.update_parameters(self.network)
            self._report(epochs)
        self.epochs_done += 1
        if not all(parameter.isfinite().all() for parameter in self.method.parameters()):
            raise InputError(f"Training diverged in epoch {self.epochs_done}. Lower learning_rate.")

    def _draw_days(self, random: np.random.Generator) -> list[LabelledDay]:
        days = self.split.training.days
        if self.schedule.half_life_years is None:
            return [days[day] for day in random.permutation(len(days))]
        years_old = np.array([(days[-1].date - day.date).days for day in days]) / DAYS_A_YEAR
        weights = 0.5 ** (years_old / self.schedule.half_life_years)
        return [days[day] for day in random.choice(len(days), len(days), p=weights / weights.sum())]

    def _review_epoch(self) -> None:
        self.method.eval()
        if self.options.observe:
            with self.method.autocast():
                self.observed.append(self.options.observe(self.network))
        if self.split.validation:
            self.validation_ics.append(mean_ic(self.network, self.split.validation))
            if self.validation_ics[-1] == max(self.validation_ics):
                self.best = {name: v.clone() for name, v in self.network.state_dict().items()}

    def _report(self, epochs: float) -> None:
        self.options.on_progress(epochs / self.schedule.epochs)

    def identity(self) -> str:
        """The checkpoint's name: a hash of the settings and data, so no other run resumes it."""
        settings = self.recipe.model_dump(
            mode="json", exclude={"keep", "members", "weight", "blend"}
        )
        training, validation = self.split.training, self.split.validation
        data = [each.fingerprint for each in (training, *training.others, validation) if each]
        described = json.dumps([settings, data, self.options.observe is None])
        return hashlib.sha256(described.encode()).hexdigest()[:24]

    def _state(self) -> Weights:
        groups = {
            "method": self.method.state_dict(),
            "average": self.average.state_dict(),
            "best": self.best,
            "progress": {
                "epochs": torch.tensor(self.epochs_done),
                "validation": torch.tensor(self.validation_ics, dtype=torch.float64),
                "observed": torch.tensor(self.observed, dtype=torch.float64),
            },
        }
        for number, optimizer in enumerate(self.optimizers):
            groups |= {f"{number}.{n}": each for n, each in optimizer.state_dict()["state"].items()}
        return {f"{g}/{name}": v for g, group in groups.items() for name, v in group.items()}

    def _restore(self, state: Weights) -> None:
        groups: dict[str, Weights] = {"best": {}}
        for key, value in state.items():
            group, name = key.split("/")
            groups.setdefault(group, {})[name] = value
        self.method.load_state_dict(groups["method"])
        self.average.load_state_dict(groups["average"])
        self.best, progress = groups["best"], groups["progress"]
        self.epochs_done = int(progress["epochs"])
        self.validation_ics = progress["validation"].tolist()
        self.observed = progress["observed"].tolist()
        for number, optimizer in enumerate(self.optimizers):
            numbers = range(len(self.parameter_groups[number]))
            moments = {n: groups[f"{number}.{n}"] for n in numbers if f"{number}.{n}" in groups}
            optimizer.load_state_dict(optimizer.state_dict() | {"state": moments})


@torch.no_grad()
def predict(network: nn.Module, data: Dataset, without: Container[str] = ()) -> Iterator[Floats]:
    device, days_read = next(network.parameters()).device, getattr(network, "days_read", None)
    for day in data.days:
        inputs = data.inputs(day, hidden=without, days_read=days_read)
        yield network(**{name: v.to(device) for name, v in inputs.items()}).scores.cpu().numpy()


def daily_correlations(scores: Iterable[Floats], data: Dataset) -> list[Correlation]:
    pairs = zip(scores, data.days, strict=True)
    return [correlate(each, day.labels) or Correlation(0.0, 0.0) for each, day in pairs]


def mean_ic(network: nn.Module, data: Dataset) -> float:
    return float(np.mean([day.ic for day in daily_correlations(predict(network, data), data)]))
