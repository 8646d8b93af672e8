"""Execution providers as Strop's devices."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from .. import _native

ProviderOptions = Mapping[str, Any]
Provider = str | tuple[str, ProviderOptions]

CPU = "CPUExecutionProvider"
_DEVICES = {"TensorrtExecutionProvider": "cuda", "CUDAExecutionProvider": "cuda", CPU: "cpu"}


def device_of(provider: str, options: ProviderOptions) -> str:
    """The `device` of `strop.load`."""
    device = _DEVICES[provider]
    return device if provider == CPU else f"{device}:{options.get('device_id', 0)}"


def _obstacle(provider: str, options: ProviderOptions) -> str | None:
    """Why the provider cannot be used, if it cannot."""
    if provider not in _DEVICES:
        return f"Strop has only {', '.join(_DEVICES)}"
    try:
        _native.check_device(device_of(provider, options))
    except _native.Error as error:
        return str(error)
    return None


def choose_provider(
    providers: Sequence[Provider] | None, provider_options: Sequence[ProviderOptions] | None
) -> tuple[str, ProviderOptions]:
    """The first that can be used, or else the CPU, with a warning for each that is passed over."""
    if isinstance(providers, str):
        raise ValueError(f"providers is a list, such as ['{providers}']")
    candidates = [(entry, {}) if isinstance(entry, str) else entry for entry in providers or ()]
    if candidates and provider_options is not None:
        if len(provider_options) != len(candidates):
            raise ValueError("providers and provider_options must have the same length")
        candidates = [(name, given) for (name, _), given in zip(candidates, provider_options, strict=True)]

    for name, options in candidates:
        obstacle = _obstacle(name, options)
        if obstacle is None:
            return name, options
        warnings.warn(f"passing over {name}: {obstacle}", stacklevel=4)
    return CPU, {}


def get_all_providers() -> list[str]:
    """The providers that Strop knows, the quickest first."""
    return list(_DEVICES)


def get_available_providers() -> list[str]:
    """Those that work on this machine."""
    return [provider for provider in _DEVICES if _obstacle(provider, {}) is None]


def get_device() -> str:
    """The best kind of device on this machine: "GPU" or "CPU"."""
    return "CPU" if get_available_providers() == [CPU] else "GPU"
