"""Running the trials that have no result yet, in local processes or on a Ray cluster."""

import hashlib
import logging
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from multiprocessing import get_context
from pathlib import Path

from rankglu.errors import ConflictError, InputError, RankGLUError, UnavailableError
from rankglu.features.probe_data import probe_section
from rankglu.ingest.folder import open_market
from rankglu.market.history import read_history
from rankglu.system.cores import usable_cores
from rankglu.system.files import write_whole
from rankglu_training.experiment.plan import Plan, Trial
from rankglu_training.experiment.trial import Outcome, WorkerSetup, run_trial
from rankglu_training.settings import JOINED_BY

RAY_RETRIES = 5


def run_plan(
    plan: Plan,
    setup: WorkerSetup,
    results: Path,
    workers: int | None,
    ray_address: str | None,
    on_progress: Callable[[float], None],
) -> dict[str, Outcome]:
    """Outcomes by trial key. Each is stored as it arrives, so a restart loses none."""
    trials = {trial.key: trial for trial in plan.trials().values()}
    _require_same_data(setup, results, list(trials.values()))
    stored = {key: results / f"{key}.json" for key in trials}
    waiting = [
        trial for key, trial in trials.items() if key in setup.scores_of or not stored[key].exists()
    ]
    if waiting:
        arrivals = (
            _on_ray(waiting, setup, ray_address)
            if ray_address
            else _locally(waiting, setup, workers)
        )
        for done, outcome in enumerate(arrivals, start=len(trials) - len(waiting) + 1):
            write_whole(stored[outcome.trial.key], outcome.model_dump_json().encode())
            on_progress(done / len(trials))
    on_progress(1)
    return {key: Outcome.model_validate_json(path.read_bytes()) for key, path in stored.items()}


def _require_same_data(setup: WorkerSetup, results: Path, trials: Sequence[Trial]) -> None:
    """Raises ConflictError if stored results came from other bars or features."""
    market = open_market(setup.data, setup.encoding)
    needs = {
        (universe, trial.recipe.features, trial.fold.test_end)
        for trial in trials
        for universe in (
            *trial.universes,
            trial.recipe.sample.universe_in(market, trial.universes[0]),
            *(n for name in trial.recipe.sample.also_on_in(market) for n in name.split(JOINED_BY)),
        )
    }
    for universe, spec, end in needs:
        spec = spec.for_market(market)
        history = read_history(market, universe, spec, market.calendar[0], end)
        features = probe_section(spec, 0, None).inputs.values()  # they change with their code
        fingerprint = f"{spec.families} {history.fingerprint(*features)}"
        kind = hashlib.sha256(spec.model_dump_json().encode()).hexdigest()[:8]
        record = results / f"{universe}-{end}-{kind}.data"
        if not record.exists():
            write_whole(record, fingerprint.encode())
        elif record.read_text() != fingerprint:
            raise ConflictError(
                f"The results in {results} came from other bars, members or features of "
                f"{universe}. Choose another --out."
            )


def _locally(trials: Sequence[Trial], setup: WorkerSetup, workers: int | None) -> Iterator[Outcome]:
    workers = min(workers or usable_cores(), len(trials))
    if workers == 1:
        yield from (run_trial(trial, setup) for trial in trials)
        return
    pool = ProcessPoolExecutor(workers, get_context("spawn"))
    try:
        for future in as_completed([pool.submit(run_trial, trial, setup) for trial in trials]):
            yield future.result()
    except BrokenProcessPool:
        raise UnavailableError(
            "A worker died, perhaps for lack of memory. Run again with fewer --workers."
        ) from None
    finally:
        pool.shutdown(cancel_futures=True)


def _on_ray(trials: Sequence[Trial], setup: WorkerSetup, address: str) -> Iterator[Outcome]:
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    import ray

    try:
        ray.init(address=address, logging_level=logging.ERROR)
    except (ConnectionError, ValueError) as error:
        raise InputError(f"No Ray cluster answers at {address}: {error}") from None
    try:
        # A lost node's trial starts again elsewhere, from its last checkpoint.
        gpus = 1 if setup.device == "cuda" else 0
        remote = ray.remote(num_cpus=1, num_gpus=gpus, max_retries=RAY_RETRIES)(run_trial)
        pending = [remote.remote(trial, setup) for trial in trials]
        while pending:
            (finished,), pending = ray.wait(pending)
            yield ray.get(finished)
    except ray.exceptions.RayTaskError as error:
        raise (error.cause if isinstance(error.cause, RankGLUError) else error) from None
    finally:
        ray.shutdown()
