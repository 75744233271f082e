"""A training step against eager fp32 PyTorch, and training's memory."""

import itertools
import subprocess
import time
from collections.abc import Iterator

import numpy as np
import torch

from benchmarks.bench import Bench
from benchmarks.peers.plain_network import plain
from benchmarks.timing import Row, amount, faster, medians, megabytes
from rankglu_training.dataset import targets
from rankglu_training.fitting import Run, RunOptions
from rankglu_training.hardware import choose_device
from rankglu_training.networks.day_by_day import ranking_loss
from rankglu_training.recipe import load_recipe
from tests.support.processes import COMMAND, as_options


def step(bench: Bench) -> Iterator[Row]:
    recipe, data, device = load_recipe("paper"), bench.split.training, choose_device(bench.device)
    days, random = itertools.cycle(data.days), np.random.default_rng(0)
    run = Run(recipe, bench.split, RunOptions(bench.scratch, device))
    network = plain(bench.network).to(device).train()
    optimizer = torch.optim.Adam(network.parameters(), recipe.schedule.learning_rate, fused=True)

    def ours() -> float:
        run.step([next(days)], random, 0)
        return run.parameter_groups[0][0].sum().item()  # waits for a GPU

    def eager() -> float:
        day = next(days)
        scores = network(**{name: v.to(device) for name, v in data.inputs(day).items()}).scores
        target = torch.from_numpy(targets(day.labels, recipe.sample)).to(device)
        optimizer.zero_grad()
        ranking_loss(scores, target, recipe.schedule).backward()
        torch.nn.utils.clip_grad_value_(network.parameters(), recipe.schedule.clip)
        optimizer.step()
        return network.embed.bias.sum().item()

    taken = medians({"ours": ours, "eager": eager}, 4, 10)
    yield faster(
        "A training step, csi300", taken["ours"], f"eager fp32 on {device}", taken["eager"]
    )


def training_memory(bench: Bench) -> Iterator[Row]:
    recipe = bench.scratch / "one-epoch.toml"
    tables = ["", *(f"blend.{name}." for name in load_recipe("default").blend)]
    lines = (f"{table}members = 1\n{table}schedule.epochs = 1\n" for table in tables)
    recipe.write_text('extends = "default"\n' + "".join(lines))
    options = {
        "data": bench.tables,
        "universe": "csi800",
        "models": bench.scratch / "trained",
        "recipe": recipe,
    }
    process = subprocess.Popen([*COMMAND, "train", *as_options(options)], stdout=subprocess.DEVNULL)
    peak = 0.0
    while process.poll() is None:
        peak = max(peak, megabytes(process.pid, "VmHWM"))
        time.sleep(0.1)
    if process.returncode:
        raise RuntimeError("training failed")
    yield amount("Peak memory of `rankglu train` on all of csi800, one epoch", peak, "MB")
