"""The model registry: bundles in `MODELS/<universe>/<version>/`, and which one is current."""

import hashlib
import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from rankglu.bundles.manifest import FORMATS, Manifest
from rankglu.errors import (
    BundleError,
    ConflictError,
    InputError,
    NotFoundError,
    first_fault,
    some_of,
)
from rankglu.features.spec import FeatureSpec
from rankglu.market.exchange import board_of, index_size
from rankglu.system.files import changed_ns, locked, staged, when_free, write_whole
from rankglu.system.values import is_safe_name, safe_name

GRAPH, MANIFEST = "model.onnx", "manifest.json"
Role = Literal["current", "challenger"]
PROMOTIONS = "promotions"  # the versions that were current before, oldest first
AMERICAN = ("nasdaq", "nyse", "sp500")  # universes, as Qlib names them

_PACKAGE = Path(__file__).parents[1]
SHIPPED = _PACKAGE / "models" if (_PACKAGE / "models").is_dir() else _PACKAGE.parent / "models"


@dataclass(frozen=True)
class Bundle:
    universe: str
    version: str
    manifest: Manifest
    graph: bytes


class ModelFolder:
    def __init__(self, path: Path | None = None) -> None:
        self.path = path or SHIPPED

    def universes(self) -> list[str]:
        return [each.name for each in _visible_folders(self.path) if any(_bundles_in(each))]

    def require_universes(self) -> list[str]:
        if universes := self.universes():
            return universes
        raise NotFoundError(f"There is no model in {self.path}. Train one, or check --models.")

    def features_of(self, universe: str) -> FeatureSpec:
        """What the universe's current model reads, or else what the default recipe would."""
        version = self.pointer(universe, "current")
        return self.manifest(universe, version).features if version else FeatureSpec()

    def versions(self, universe: str) -> list[str]:
        return [each.name for each in _bundles_in(self.path / safe_name(universe, "universe"))]

    def pointer(self, universe: str, role: Role) -> str | None:
        return "".join(self._lines(universe, role)) or None

    def current(self, universe: str) -> str:
        if version := self.pointer(universe, "current"):
            return version
        if self.versions(universe):
            raise NotFoundError(f"{universe} has no current model. Run `rankglu models promote`.")
        raise NotFoundError(
            f"There is no model for the universe {universe!r}; there are models for "
            f"{some_of(self.universes())}. Train one, or name another models folder."
        )

    def written_at(self, universe: str, version: str) -> int:
        """When its files last changed, so that a damaged or replaced version is loaded again."""
        folder = self._folder(universe, version)
        paths = (folder, folder / GRAPH, folder / MANIFEST)
        return max(changed_ns(path.stat()) for path in paths if path.exists())

    def challenged_at(self, universe: str) -> datetime:
        path = self.path / safe_name(universe, "universe") / "challenger"
        return datetime.fromtimestamp(path.stat().st_mtime, UTC)

    def manifest(self, universe: str, version: str) -> Manifest:
        path = self._folder(universe, version) / MANIFEST
        try:
            content = json.loads(path.read_bytes())
            if isinstance(content, dict) and content.get("format", 1) not in FORMATS:
                raise BundleError(
                    f"{universe}/{version} is in a newer bundle format. Upgrade rankglu."
                )
            return Manifest.model_validate(content)
        except (ValueError, OSError) as error:
            reason = first_fault(error) if isinstance(error, ValidationError) else "unreadable"
            raise _damaged(universe, version, f"{MANIFEST}: {reason}") from None

    def load(self, universe: str, version: str | None = None) -> Bundle:
        version = self.current(universe) if version is None else version
        manifest = self.manifest(universe, version)
        _require_same_market(universe, version, manifest)
        for path in _graph_files(self._folder(universe, version)):
            try:
                graph = path.read_bytes()
            except OSError:
                break
            if hashlib.sha256(graph).hexdigest() == manifest.graph_sha256:
                return Bundle(universe, version, manifest, graph)
        raise _damaged(universe, version, f"it has no {GRAPH} with the hash in its manifest")

    def require_unused(self, universe: str, version: str) -> Path:
        folder = self.path / safe_name(universe, "universe") / safe_name(version, "version")
        if version in ("current", "challenger", PROMOTIONS):
            raise InputError(f"{version!r} is reserved. Choose another --version.")
        if folder.exists():
            raise ConflictError(
                f"{universe}/{version} exists, and a version never changes. Give a new --version."
            )
        return folder

    def add(self, bundle: Bundle) -> None:
        """A universe's first bundle becomes current; later ones wait to be promoted."""
        self.require_unused(bundle.universe, bundle.version)
        manifest = bundle.manifest.model_dump_json(indent=1) + "\n"
        with locked(self.path / bundle.universe):
            with staged(self.require_unused(bundle.universe, bundle.version)) as draft:
                draft.mkdir()
                (draft / GRAPH).write_bytes(bundle.graph)
                (draft / MANIFEST).write_bytes(manifest.encode())
            if self.pointer(bundle.universe, "current") is None:
                self._write(bundle.universe, "current", [bundle.version])

    def promote(self, universe: str, version: str) -> None:
        with locked(self._folder(universe, version).parent):
            before = self.pointer(universe, "current")
            if before not in (None, version):
                self._write(universe, PROMOTIONS, [*self._lines(universe, PROMOTIONS), str(before)])
            self._make_current(universe, version)

    def previous(self, universe: str) -> str:
        """The last version that was current before this one, and has not been deleted."""
        current = self.current(universe)
        others = set(self.versions(universe)) - {current}
        earlier = [version for version in self._lines(universe, PROMOTIONS) if version in others]
        if not earlier:
            raise NotFoundError(f"{universe} had no model before {current}. Promote one by name.")
        return earlier[-1]

    def roll_back(self, universe: str) -> str:
        """Undoes the last promotion, and returns the version that is now current."""
        with locked(self.path / safe_name(universe, "universe")):
            version, earlier = self.previous(universe), self._lines(universe, PROMOTIONS)
            self._make_current(universe, version)
            self._write(universe, PROMOTIONS, earlier[: -1 - earlier[::-1].index(version)])
            return version

    def set_challenger(self, universe: str, version: str | None) -> None:
        current = self.current(universe)
        if version == current:
            raise InputError(f"{universe}/{version} is current. Challenge it with another version.")
        self._write(universe, "challenger", [version] if version else [])

    def _make_current(self, universe: str, version: str) -> None:
        if self.pointer(universe, "challenger") == version:
            self._write(universe, "challenger", [])
        self._write(universe, "current", [version])

    def _folder(self, universe: str, version: str) -> Path:
        folder = self.path / safe_name(universe, "universe") / safe_name(version, "version")
        if not folder.is_dir():
            raise NotFoundError(
                f"{universe} has no model version {version!r}; "
                f"it has {some_of(self.versions(universe))}."
            )
        return folder

    def _lines(self, universe: str, name: str) -> list[str]:
        path = self.path / safe_name(universe, "universe") / name
        try:  # not is_file(), which would take a denied permission for a missing file
            content = when_free(path.read_bytes)
        except FileNotFoundError, NotADirectoryError:
            return []
        return content.decode("utf-8-sig", errors="replace").split()

    def _write(self, universe: str, name: str, lines: list[str]) -> None:
        write_whole(self.path / universe / name, "".join(f"{line}\n" for line in lines).encode())


def _bundles_in(universe: Path) -> Iterator[Path]:
    return (folder for folder in _visible_folders(universe) if MANIFEST in _names_in(folder))


def _visible_folders(parent: Path) -> Iterator[Path]:
    return filter(Path.is_dir, (parent / name for name in _names_in(parent) if is_safe_name(name)))


def _names_in(folder: Path) -> list[str]:
    """Raises OSError if it cannot be read, or its universe would silently borrow another model."""
    try:
        return sorted(os.listdir(folder))  # noqa: PTH208
    except FileNotFoundError, NotADirectoryError:
        return []


def _graph_files(bundle: Path) -> list[Path]:
    """Where a bundle's graph may be, the most likely place first.

    A shipped graph is stored once, however many universes use it. The others have only a manifest.
    """
    if (bundle / GRAPH).exists():
        return [bundle / GRAPH]
    return sorted(SHIPPED.glob(f"*/*/{GRAPH}"), key=lambda path: path.parent.name != bundle.name)


def _require_same_market(universe: str, version: str, manifest: Manifest) -> None:
    """Raises BundleError if the names show that it was trained on another country's stocks."""
    fitted = _market_of(manifest.trained_on, manifest.instruments or ())
    if fitted and (wanted := _market_of(universe, ())) and fitted != wanted:
        raise BundleError(
            f"{universe}/{version} was trained on {manifest.trained_on}, and {universe} is a "
            f"market of {wanted}. Use a bundle that was trained there."
        )


def _market_of(universe: str, instruments: Sequence[str]) -> str | None:
    if index_size(universe) or any(map(board_of, instruments)):
        return "A-shares"
    return "American shares" if universe.lower().startswith(AMERICAN) else None


def _damaged(universe: str, version: str, reason: str) -> BundleError:
    return BundleError(f"The bundle {universe}/{version} is damaged ({reason}). Copy it again.")
