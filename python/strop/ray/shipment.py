"""A model on its way to workers, which need not share the driver's disk or its kind of processor."""

from __future__ import annotations

import inspect
import os
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import strop
from strop import _native


class Shipment:
    """The files of a model or an engine, with the arguments of `strop.load`.

    With `shared_disk`, only the path travels. Otherwise a damaged model is refused here, on the driver.
    """

    def __init__(
        self, model: str | os.PathLike[str], options: Mapping[str, Any], *, shared_disk: bool = False
    ) -> None:
        inspect.signature(strop.load).bind(
            model, **options
        )  # A wrong keyword fails before any worker starts.
        self._options = dict(options)
        self._path = Path(model).absolute()
        self._files: dict[Path, bytes] = {}
        if not shared_disk:
            self._files = _native.external_files(self._path)
            self._files[Path(self._path.name)] = self._path.read_bytes()

    def load(self, resources: Mapping[str, float]) -> strop.Engine:
        """Builds an engine for this machine, within the resources that Ray has assigned to this worker."""
        cores = max(1, int(resources.get("CPU", 0)))
        options = dict(self._options)
        options.setdefault("device", "cuda" if resources.get("GPU") else "cpu")
        options["threads"] = min(cores, options.get("threads") or cores)
        if not self._files:
            return strop.load(self._path, **options)
        if len(self._files) == 1:
            return strop.load(self._files[Path(self._path.name)], **options)

        # ONNX's external data is found only by a path.
        with tempfile.TemporaryDirectory(prefix="strop-") as folder:
            for name, content in self._files.items():
                file = folder / name
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(content)
            return strop.load(Path(folder, self._path.name), **options)
