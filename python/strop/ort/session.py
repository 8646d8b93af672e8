"""The session: ONNX Runtime's calls, passed on to an engine."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar

from numpy.typing import ArrayLike, NDArray

import strop

from .binding import IOBinding, OrtValue
from .description import Header, ModelMetadata, NodeArg
from .options import RunOptions, SessionOptions, load_arguments
from .providers import CPU, Provider, ProviderOptions, choose_provider, device_of

_UserData = TypeVar("_UserData")

# ONNX Runtime's keywords for parts that Strop does not have.
_IGNORED_KEYWORDS = {"disabled_optimizers", "enable_fallback", "read_config_from_model"}


class InferenceSession:
    """Stands in for `onnxruntime.InferenceSession`. Any number of threads may run it at once.

    Args:
        path_or_bytes: A model in any format that Strop reads, or an engine file.
        sess_options: Strop's SessionOptions, or ONNX Runtime's.
        providers: The first that works here is used, and otherwise the CPU.
        provider_options: One dict for each provider. Only `device_id` has an effect.
        **kwargs: Go to `strop.load`, and override what the others imply.

    Attributes:
        engine: The Engine that it runs.
    """

    def __init__(
        self,
        path_or_bytes: str | os.PathLike[str] | bytes,
        sess_options: SessionOptions | None = None,
        providers: Sequence[Provider] | None = None,
        provider_options: Sequence[ProviderOptions] | None = None,
        **kwargs: Any,
    ) -> None:
        self._model = path_or_bytes
        self._options = sess_options or SessionOptions()
        self._overrides = {name: value for name, value in kwargs.items() if name not in _IGNORED_KEYWORDS}
        self.set_providers(providers, provider_options)

    def set_providers(
        self,
        providers: Sequence[Provider] | None = None,
        provider_options: Sequence[ProviderOptions] | None = None,
    ) -> None:
        """Loads the model again, for these providers."""
        provider, options = choose_provider(providers, provider_options)
        header = Header(self._model)
        arguments = load_arguments(self._options)
        arguments["device"] = device_of(provider, options)
        if isinstance(self._options, SessionOptions):
            arguments["shapes"] = header.shapes_with(self._options.named_sizes)

        self.engine = strop.load(self._model, **arguments | self._overrides)
        self._header = header
        self._providers = {provider: {key: str(value) for key, value in options.items()}, CPU: {}}

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, ArrayLike],
        run_options: RunOptions | None = None,
    ) -> list[NDArray[Any]]:
        """The outputs of these names, or all of them, as new arrays."""
        if run_options is not None and run_options.terminate:
            raise strop.Error("the run was stopped by RunOptions.terminate")
        try:
            results = self.engine.run(input_feed)
        except strop.Error as error:
            if any(port.name not in input_feed for port in self.engine.inputs):
                raise ValueError(str(error)) from None
            raise
        if not output_names:
            return list(results.values())
        if isinstance(output_names, str):
            raise TypeError(f"output_names is a list, such as ['{output_names}']")
        try:
            return [results[name] for name in output_names]
        except KeyError as name:
            raise strop.Error(f"there is no output {name}; the model gives {list(results)}") from None

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, ArrayLike],
        callback: Callable[[list[NDArray[Any]], _UserData, str], None],
        user_data: _UserData,
        run_options: RunOptions | None = None,
    ) -> None:
        """Runs on another thread, which then calls `callback(results, user_data, error)`."""
        feeds = dict(input_feed)

        def work() -> None:
            try:
                results = self.run(output_names, feeds, run_options)
            except Exception as error:
                callback([], user_data, str(error))
            else:
                callback(results, user_data, "")

        threading.Thread(target=work).start()

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        feeds = {name: value.numpy() for name, value in input_dict_ort_values.items()}
        return [OrtValue(array) for array in self.run(output_names, feeds, run_options)]

    def io_binding(self) -> IOBinding:
        return IOBinding()

    def run_with_iobinding(self, iobinding: IOBinding, run_options: RunOptions | None = None) -> None:
        iobinding.run_through(partial(self.run_with_ort_values, run_options=run_options))

    def get_inputs(self) -> list[NodeArg]:
        return [self._header.describe(port) for port in self.engine.inputs]

    def get_outputs(self) -> list[NodeArg]:
        return [self._header.describe(port) for port in self.engine.outputs]

    def get_overridable_initializers(self) -> list[NodeArg]:
        """None is: Strop folds and packs every initialiser."""
        return []

    def get_modelmeta(self) -> ModelMetadata:
        return self._header.metadata

    def get_providers(self) -> list[str]:
        """The provider in use, and then the CPU's."""
        return list(self._providers)

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return self._providers

    def get_session_options(self) -> SessionOptions:
        return self._options

    def disable_fallback(self) -> None:
        """A run that fails is never tried again on another provider."""
