"""Requests against MLServer and a stock FastAPI endpoint, and the graph alone."""

import json
import statistics
import subprocess
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import grpc
import numpy as np
import onnxruntime
import torch
import tritonclient.http as triton
from geventhttpclient.errors import HTTPConnectionClosed
from tritonclient.utils import np_to_triton_dtype

from benchmarks.bench import (
    DAY,
    EARLIER,
    EARLIER_MODEL,
    NEW_DATES,
    PAPER_SIZE,
    PEERS,
    SPEC,
    UNIVERSES,
    Bench,
    post,
    rank_path,
)
from benchmarks.peers.plain_network import plain
from benchmarks.timing import Row, Work, faster, medians, relative, stages
from rankglu.features.cross_section import CrossSection
from rankglu.features.spec import FeatureSpec
from rankglu.scoring.tables import ARROW_STREAM
from rankglu.system.arrays import Inputs
from rankglu.system.cores import usable_cores
from tests.support.markets import json_body, scores_of
from tests.support.processes import Redis, Service

JSON = "application/json"
CLIENTS, LOAD_SECONDS = 8, 1.5


def graph(bench: Bench) -> Iterator[Row]:
    for universe in UNIVERSES:
        inputs = bench.scorer.inputs(bench.section(universe))
        peers = _graph_peers(bench, inputs)
        ours = partial(bench.scorer.session.run, inputs)
        for peer in peers.values():
            np.testing.assert_allclose(peer(), ours()["scores"], rtol=0, atol=1e-4)
        taken = medians({"ours": ours} | peers, 5, 8)
        for name in peers:
            yield faster(f"The graph alone, {universe}", taken["ours"], name, taken[name])


def shipped_graphs(bench: Bench) -> Iterator[Row]:
    """Each model's graph against that of the earlier release's default."""
    scorers = {each: bench.served(each).scorer for each in (EARLIER_MODEL, *bench.versions)}
    for universe in UNIVERSES:
        runs = {
            version: partial(
                scorer.session.run, scorer.inputs(bench.section(universe, scorer.spec))
            )
            for version, scorer in scorers.items()
        }
        taken = medians(runs, 8, 5)
        earlier = taken.pop(EARLIER_MODEL)
        for version, each in taken.items():
            yield relative(f"The graph of {version}, {universe}", each, EARLIER_MODEL, earlier)


def _graph_peers(bench: Bench, inputs: Inputs) -> dict[str, Callable[[], np.ndarray]]:
    device = "cuda" if bench.device == "cuda" else "cpu"
    network = plain(bench.network).to(device)

    @torch.inference_mode()
    def eager() -> np.ndarray:
        return (
            network(*(torch.from_numpy(x).to(device) for x in inputs.values())).scores.cpu().numpy()
        )

    def exported(*disabled: str) -> Callable[[], np.ndarray]:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = usable_cores()
        providers = (
            [("CUDAExecutionProvider", {"use_tf32": 0})]
            if device == "cuda"
            else ["CPUExecutionProvider"]
        )
        session = onnxruntime.InferenceSession(
            bench.plain_graph, options, providers, disabled_optimizers=disabled
        )
        return lambda: session.run(["scores"], inputs)[0]

    return {
        "plain export": exported(),
        "plain export, slow fusion off": exported("SkipLayerNormFusion"),
        f"eager PyTorch on {device}": eager,
    }


def latency(bench: Bench) -> Iterator[Row]:
    for version in bench.versions:
        served = bench.served(version)
        with (
            Redis(bench.scratch) as redis,
            bench.service(models=served.models, redis_url=redis.url) as service,
            bench.mlserver(served.peer_graph, workers=0, threads=usable_cores()) as ports,
            triton.InferenceServerClient(f"127.0.0.1:{service.port}") as triton_client,
        ):
            for universe in UNIVERSES:
                section = bench.section(universe, served.scorer.spec)
                inputs = served.scorer.inputs(section)
                calls = _our_requests(bench, service, universe, served.scorer.spec)
                calls["triton"] = _triton_request(triton_client, universe, section)
                calls |= _mlserver_requests(bench, *ports, inputs)
                calls["graph"] = partial(served.scorer.session.run, inputs)

                expected = scores_of(json.loads(calls["arrow"]()))
                in_order = [expected[name] for name in section.instruments]
                theirs = json.loads(calls["rest"]())["outputs"][0]["data"]
                np.testing.assert_allclose(theirs, in_order, rtol=0, atol=1e-4)
                np.testing.assert_array_equal(calls["triton"]().as_numpy("scores"), in_order)
                by_codecs = _by_mlserver_codecs(bench, service, universe, section)
                np.testing.assert_equal(by_codecs, expected)

                subject = f"{universe}, {version}"
                yield from _latency_rows(subject, medians(calls, 6, 3))
                for form in ("arrow", "json"):
                    yield stages(f"the {form} request, {subject}", service, calls[form])


def _latency_rows(subject: str, taken: dict[str, float]) -> Iterator[Row]:
    by_grpc, by_rest = min(taken["typed"], taken["raw"]), taken["rest"]
    yield faster(f"Uncached Arrow request, {subject}", taken["arrow"], "MLServer gRPC", by_grpc)
    yield faster(f"Cached Arrow request, {subject}", taken["cached"], "MLServer gRPC", by_grpc)
    yield faster(
        f"Uncached from tritonclient, {subject}", taken["triton"], "MLServer gRPC", by_grpc
    )
    yield faster(f"Our graph alone, {subject}", taken["graph"], "MLServer gRPC", by_grpc)
    yield faster(f"Uncached JSON request, {subject}", taken["json"], "MLServer REST", by_rest)
    yield faster(f"The same with 2% nulls, {subject}", taken["nulls"], "MLServer REST", by_rest)


def _our_requests(
    bench: Bench, service: Service, universe: str, spec: FeatureSpec
) -> dict[str, Work]:
    """Each has raw values of every family that the model reads."""
    section, arrow = bench.section(universe, spec), bench.body(universe, spec)
    gaps = np.random.default_rng(0).random(section.features.shape) < 0.02
    gappy = replace(section, features=np.where(gaps, np.nan, section.features))
    # The peer's input has no nulls either.
    whole = replace(section, features=np.nan_to_num(section.features))
    uncached = partial(post, service.port, rank_path(universe))
    return {
        "arrow": uncached(arrow, ARROW_STREAM),
        "json": uncached(_json_of(whole), JSON),
        "nulls": uncached(_json_of(gappy), JSON),
        "cached": post(service.port, rank_path(universe, cached=True), arrow, ARROW_STREAM),
    }


def _json_of(section: CrossSection) -> bytes:
    extras = {name: np.nan_to_num(values).tolist() for name, values in section.extras.items()}
    return _encoded(json_body(section) | extras)


def _mlserver_requests(bench: Bench, rest: int, grpc: int, inputs: Inputs) -> dict[str, Work]:
    tensors = [
        {"name": name, "datatype": "FP32", "shape": x.shape, "data": x.ravel().tolist()}
        for name, x in inputs.items()
    ]
    by_rest = post(rest, lambda: "/v2/models/plain/infer", _encoded({"inputs": tensors}), JSON)
    by_grpc = {form: connect() for form, connect in _grpc_clients(bench, grpc, inputs).items()}
    return {"rest": by_rest, **by_grpc}


def stock_fastapi(bench: Bench) -> Iterator[Row]:
    with bench.service() as service, bench.stock_fastapi() as stock:
        for universe in UNIVERSES:
            section = bench.section(universe)
            normalized = _json_of(replace(section, **bench.scorer.inputs(section)))
            calls = {
                "ours": _our_requests(bench, service, universe, SPEC)["json"],
                "stock": post(stock.port, lambda: "/rank", normalized, JSON),
            }
            taken, work = medians(calls, 3, 4), f"Uncached JSON request, {universe}, {PAPER_SIZE}"
            yield faster(work, taken["ours"], "stock FastAPI", taken["stock"])


def _tensors(section: CrossSection) -> dict[str, np.ndarray]:
    return {"instruments": np.array(section.instruments), **section.inputs}


def _triton_request(
    client: triton.InferenceServerClient, universe: str, section: CrossSection
) -> Callable[[], triton.InferResult]:
    """The client puts each body together and parses each reply, within the time."""
    arrays = _tensors(section) | {"instruments": np.array(section.instruments, object)}
    inputs = [
        triton.InferInput(name, x.shape, np_to_triton_dtype(x.dtype)).set_data_from_numpy(x)
        for name, x in arrays.items()
    ]

    def call() -> triton.InferResult:
        try:
            return client.infer(universe, inputs, parameters={"date": next(NEW_DATES)})
        except HTTPConnectionClosed:  # as idle, while a slow peer had its turn
            return client.infer(universe, inputs, parameters={"date": next(NEW_DATES)})

    return call


def _by_mlserver_codecs(
    bench: Bench, service: Service, universe: str, section: CrossSection
) -> dict[str, float]:
    np.savez(arrays := bench.scratch / "tensors.npz", date=[str(DAY)], **_tensors(section))
    script = [bench.mlserver_python, PEERS / "mlserver_client.py", arrays]
    where = [str(service.port), f"/v2/models/{universe}/infer"]
    return json.loads(subprocess.check_output([*script, *where]))


def throughput(bench: Bench) -> Iterator[Row]:
    """We take turns with each layout of MLServer. Its best is set against our median."""
    for version in bench.versions:
        served, cores = bench.served(version), usable_cores()
        spec, ours, theirs = served.scorer.spec, defaultdict(list), defaultdict(dict)
        inputs = {each: served.scorer.inputs(bench.section(each, spec)) for each in UNIVERSES}
        with (
            Redis(bench.scratch) as redis,
            bench.service(models=served.models, redis_url=redis.url) as service,
        ):
            for workers, threads in ((0, cores), (0, 1), (cores, 1)):
                with bench.mlserver(served.peer_graph, workers, threads) as (_, port):
                    for universe in UNIVERSES:
                        request = rank_path(universe), bench.body(universe, spec), ARROW_STREAM
                        ours[universe].append(_per_second(partial(post, service.port, *request)))
                        clients = _grpc_clients(bench, port, inputs[universe]).values()
                        layout = f"{workers} workers, {threads} threads"
                        theirs[universe][layout] = max(map(_per_second, clients))
        for universe, rates in theirs.items():
            best = max(rates, key=rates.__getitem__)
            peer = f"MLServer gRPC ({best}), {rates[best]:.1f}/s"
            alone = partial(served.scorer.session.run, inputs[universe])
            for work, rate in (
                ("Eight clients, uncached", statistics.median(ours[universe])),
                ("Our graph alone on every core", _per_second(lambda run=alone: run, cores)),
            ):
                subject = f"{work}, {universe}, {version}"
                yield Row(subject, f"{rate:.1f}/s", peer, f"{rate / rates[best]:.2f}x")


def earlier_requests(bench: Bench) -> Iterator[Row]:
    """The paper-size network, side by side with commit EARLIER."""
    where = {"models": bench.models, "device": bench.device}
    with (
        Service(bench.scratch, **where) as ours,
        Service(bench.scratch, bench.earlier, **where) as theirs,
    ):
        for universe in UNIVERSES:
            calls = [_our_requests(bench, each, universe, SPEC) for each in (ours, theirs)]
            for form in ("arrow", "json"):
                taken = medians({"ours": calls[0][form], EARLIER: calls[1][form]}, 5, 3)
                work = f"Uncached {form} request, {universe}, {PAPER_SIZE}"
                yield faster(work, taken["ours"], EARLIER, taken[EARLIER])
            request = rank_path(universe), bench.body(universe), ARROW_STREAM
            clients = [partial(post, each.port, *request) for each in (ours, theirs)]
            rate, earlier = np.median([[*map(_per_second, clients)] for _ in range(3)], axis=0)
            work, peer = f"Eight clients, {universe}, {PAPER_SIZE}", f"{EARLIER}, {earlier:.1f}/s"
            yield Row(work, f"{rate:.1f}/s", peer, f"{rate / earlier:.2f}x")


def _per_second(new_client: Callable[[], Work], count: int = CLIENTS) -> float:
    def calls_made(call: Work) -> int:
        made = 0
        while time.perf_counter() < began + LOAD_SECONDS:
            call()
            made += 1
        return made

    clients = [new_client() for _ in range(count)]
    with ThreadPoolExecutor(count) as pool:
        list(pool.map(lambda call: call(), clients))
        began = time.perf_counter()
        return sum(pool.map(calls_made, clients)) / (time.perf_counter() - began)


def _grpc_clients(bench: Bench, port: int, inputs: Inputs) -> dict[str, Callable[[], Work]]:
    np.savez(arrays := bench.scratch / "inputs.npz", **inputs)
    subprocess.run([bench.mlserver_python, PEERS / "mlserver_model.py", arrays], check=True)

    def client(message: bytes) -> Work:
        channel = grpc.insecure_channel(f"127.0.0.1:{port}", [("grpc.enable_http_proxy", 0)])
        return partial(channel.unary_unary("/inference.GRPCInferenceService/ModelInfer"), message)

    forms = ("typed", "raw")
    return {form: partial(client, arrays.with_suffix(f".{form}").read_bytes()) for form in forms}


def _encoded(document: object) -> bytes:
    return json.dumps(document, separators=(",", ":")).encode()
