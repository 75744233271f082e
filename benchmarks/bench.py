"""What the benchmarks share: real data, one paper-size network in every form, and servers."""

import io
import json
import subprocess
import sys
import tarfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from http.client import HTTPConnection
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from benchmarks.peers.plain_network import plain
from benchmarks.timing import Work
from rankglu.bundles.manifest import probe_input
from rankglu.bundles.registry import ModelFolder
from rankglu.bundles.runtime import Device
from rankglu.client import Windows
from rankglu.features.cross_section import CrossSection
from rankglu.features.panel import Panel
from rankglu.features.spec import FeatureSpec
from rankglu.ingest.folder import open_market
from rankglu.market.history import read_history
from rankglu.market.market import Market
from rankglu.scoring.scorer import Scorer
from rankglu_training.bundling import NewBundle, make_bundle
from rankglu_training.dataset import Split
from rankglu_training.export import to_onnx
from rankglu_training.networks.glu.network import RankGLU, RankGLUConfig
from rankglu_training.settings import Sample
from tests.support.processes import Server, Service, free_port, wait_until

SPEC = FeatureSpec()
DAY = date(2022, 12, 30)
UNIVERSES = ("csi300", "csi800")
PAPER_SIZE = "paper-size"  # a network of the size in the RankGLU paper, with seeded weights
EARLIER = "0c0e03b"  # release 0.1.0
EARLIER_MODEL = "blend-2023-01"  # its default
PEERS = Path(__file__).parent / "peers"


class Served(NamedTuple):
    """One model, for us and for a peer."""

    models: Path  # a folder in which it is current
    scorer: Scorer
    peer_graph: Path


@dataclass
class Bench:
    reference: Path
    scratch: Path
    device: Device
    mlserver_python: Path
    versions: Sequence[str]  # of the models to serve
    converted: Path  # holds the Qlib folders

    @property
    def tables(self) -> Path:
        return self.reference / "data/cn"

    @property
    def qlib(self) -> Path:
        return self.as_qlib("cn")

    def as_qlib(self, name: str) -> Path:
        """The reference data of that name, as a Qlib folder."""
        if not (folder := self.converted / f"qlib-{name}").exists():
            converter = self.reference / "data/to_qlib.py"
            subprocess.run([sys.executable, converter, name, folder], check=True)
        return folder

    @cached_property
    def earlier(self) -> dict[str, str]:
        """The environment in which `python -m rankglu` is commit EARLIER."""
        archive = subprocess.check_output(["git", "archive", EARLIER], cwd=PEERS.parents[1])
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(root := self.scratch / EARLIER, filter="data")
        return {"PYTHONPATH": f"{root}:{root}/service", "PYTHONSAFEPATH": "1"}

    @cached_property
    def market(self) -> Market:
        return open_market(self.tables)

    @cached_property
    def split(self) -> Split:
        sample = Sample(start=date(2019, 1, 1), end=date(2020, 3, 31))
        return Split.load(self.market, "csi300", SPEC, sample)

    @cached_property
    def network(self) -> RankGLU:
        """Table 1's, with seeded weights. None is left at 0, which an exporter would drop."""
        torch.manual_seed(0)
        network = RankGLU(RankGLUConfig(), SPEC).eval()
        for weights in network.parameters():
            weights.data += 0.01 * torch.randn_like(weights)
        return network

    @cached_property
    def models(self) -> Path:
        folder = ModelFolder(self.scratch / "models")
        facts = {"recipe": {}, "seeds": (0,), "metrics": {}}
        bundle = make_bundle(NewBundle("csi300", PAPER_SIZE), self.network, self.split, **facts)
        for universe in UNIVERSES:
            folder.add(replace(bundle, universe=universe))
        return folder.path

    @cached_property
    def scorer(self) -> Scorer:
        return Scorer(ModelFolder(self.models).load("csi300"), self.device)

    @cached_property
    def plain_graph(self) -> Path:
        path = self.scratch / "plain.onnx"
        path.write_bytes(to_onnx(plain(self.network), probe_input(SPEC, 11, 0, None)))
        return path

    def served(self, version: str) -> Served:
        """A peer gets a shipped model's own ONNX file, and the paper-size one's plain export."""
        if version == PAPER_SIZE:
            return Served(self.models, self.scorer, self.plain_graph)
        folder, bundle = ModelFolder(self.scratch / version), ModelFolder().load("csi800", version)
        for universe in () if folder.path.exists() else UNIVERSES:
            folder.add(ModelFolder().load(universe, version))
        (graph := self.scratch / f"{version}.onnx").write_bytes(bundle.graph)
        return Served(folder.path, Scorer(bundle, self.device), graph)

    def days_back(self) -> Iterator[date]:
        """Trading days that no request has asked for, newest first."""
        return (day for day in self.market.calendar.days[::-1].tolist() if day < DAY)

    def section(self, universe: str, spec: FeatureSpec = SPEC) -> CrossSection:
        history = read_history(self.market, universe, spec, DAY, DAY)
        return Panel.compute(history, spec).cross_section(0)

    def body(self, universe: str, spec: FeatureSpec = SPEC) -> bytes:
        """The universe's real day, as Arrow."""
        return Windows.from_section(self.section(universe, spec), spec, DAY).to_arrow()

    def arrow(self, stocks: int) -> bytes:
        """Real CSI800 windows, repeated if more are asked for."""
        real = self.section("csi800")
        features = real.features[np.arange(stocks) % len(real.features)]
        return Windows([f"S{n}" for n in range(stocks)], features, real.market).to_arrow()

    def service(self, **options: object) -> Service:
        return Service(self.scratch, **{"models": self.models, "device": self.device} | options)

    def stock_fastapi(self) -> Server:
        port = free_port()
        command = [sys.executable, "-m", "uvicorn", "stock_fastapi:app", "--app-dir", PEERS]
        options = ["--port", str(port), "--no-access-log"]
        return Server(
            self.scratch, [*command, *options], port, {"PLAIN_GRAPH": str(self.plain_graph)}
        )

    @contextmanager
    def mlserver(self, graph: Path, workers: int, threads: int) -> Iterator[tuple[int, int]]:
        """Its REST and gRPC ports. Logging, metrics and compression are off."""
        (folder := self.scratch / f"mlserver-{free_port()}").mkdir()
        rest, grpc = free_port(), free_port()
        server = {
            "host": "127.0.0.1",
            "http_port": rest,
            "grpc_port": grpc,
            "debug": False,
            "parallel_workers": workers,
            "metrics_endpoint": None,
            "gzip_enabled": False,
            "grpc_max_message_length": 1 << 28,
            "metrics_dir": str(folder / "metrics"),
            "environments_dir": str(folder / "environments"),
        }
        parameters = {"uri": str(graph), "extra": {"threads": threads, "device": self.device}}
        model = {
            "name": "plain",
            "implementation": "mlserver_model.Plain",
            "parameters": parameters,
        }
        (folder / "settings.json").write_text(json.dumps(server))
        (folder / "model-settings.json").write_text(json.dumps(model))
        command = [self.mlserver_python.with_name("mlserver"), "start", folder]
        with Server(self.scratch, command, rest, {"PYTHONPATH": str(PEERS)}) as running:
            wait_until(lambda: _answers(rest, "/v2/models/plain/ready"), 90)
            try:
                yield rest, grpc
            finally:
                running.process.terminate()  # so that it ends its workers
                running.process.wait(60)


# Past the data and the exchange's calendar, so that none is a holiday.
NEW_DATES = map(str, np.busday_offset("2100-01-01", np.arange(200_000)))


def rank_path(universe: str = "csi300", *, cached: bool = False) -> Callable[[], str]:
    """The date is part of the cache's key, so a new one each time makes every request a miss."""
    return lambda: f"/v1/rank?universe={universe}&date={DAY if cached else next(NEW_DATES)}"


def on_next_day(call: Callable[[str, date], object], universe: str, days: Iterator[date]) -> Work:
    return lambda: call(universe, next(days))


def post(port: int, path: Callable[[], str], body: bytes, media_type: str) -> Work:
    """One client on one connection, with its body already encoded."""
    connection = HTTPConnection("127.0.0.1", port)
    last_used = time.monotonic()

    def call() -> bytes:
        nonlocal last_used
        if time.monotonic() - last_used > 2:  # before the server closes it as idle
            connection.close()
        connection.request("POST", path(), body, {"Content-Type": media_type})
        reply = connection.getresponse()
        content, last_used = reply.read(), time.monotonic()
        if reply.status != 200:
            raise RuntimeError(f"{reply.status}: {content[:300]!r}")
        return content

    return call


def _answers(port: int, path: str) -> bool:
    with closing(HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("GET", path)
        return connection.getresponse().status == 200
