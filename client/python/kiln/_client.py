"""Models from a server: kiln/client.h."""

import ctypes
import dataclasses
import os
import sys
from collections.abc import Mapping, Sequence
from ctypes import POINTER, c_char_p, c_double, c_float, c_int32, c_size_t, c_uint64, c_void_p
from typing import Any

import numpy as np
import numpy.typing as npt

from kiln._cancellation import Cancellation, Progress, run_interruptibly
from kiln._executor import DTYPES, INPUT, LAYOUTS, OUTPUT, Device, Model, Path
from kiln._library import Handle, check, create, number_of, seconds

USAGES = ("sustained", "single")
PRIORITIES = ("auto", "latency", "precision", "memory")
PRECISIONS = ("auto", "f32", "f16", "f16-fast")
STORAGE_TYPES = ("auto", "buffer", "image-buffer", "texture")
CACHE_TYPES = ("f16", "int8", "f32")
PLAN_CHOICES = ("offered", "last_good", "conservative")

_Progress = ctypes.CFUNCTYPE(None, c_void_p, c_uint64, c_uint64)
# A name or a position, alone or after the name of its signature.
TensorKey = int | str | tuple[str, int | str]


class _ClientOptions(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("server", c_char_p),
        ("cache_dir", c_char_p),
        ("cache_bytes", c_uint64),
        ("bundle", c_char_p),
        ("pinned_keys", c_char_p),
        ("token", c_char_p),
        ("ca_file", c_char_p),
        ("certificate_file", c_char_p),
        ("key_file", c_char_p),
        ("tls", c_int32),
        ("insecure", c_int32),
        ("device_id", c_char_p),
        ("sends_reports", c_int32),
        ("switches_manually", c_int32),
        ("refresh_interval", c_double),
        ("files_url", c_char_p),
    )


class _Release(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("version", ctypes.c_uint32),
        ("ready_version", ctypes.c_uint32),
        ("plan_choice", c_int32),
        ("is_proven", c_int32),
        ("plan", ctypes.c_char * 72),
        ("warning", ctypes.c_char * 512),
    )


class _Format(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("side", c_int32),
        ("index", ctypes.c_uint32),
        ("name", c_char_p),
        ("object_type", c_int32),
        ("dtype", c_int32),
        ("layout", c_int32),
        ("channels_first", c_int32),
        ("scale", POINTER(c_float)),
        ("scale_count", c_size_t),
        ("offset", POINTER(c_float)),
        ("offset_count", c_size_t),
        ("shape", POINTER(ctypes.c_int64)),
        ("rank", c_size_t),
        ("signature", c_char_p),
        ("frame", ctypes.c_uint32 * 2),
    )


class _LoadOptions(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("usage", c_int32),
        ("priorities", c_int32 * 3),
        ("precision", c_int32),
        ("storage", c_int32),
        ("formats", POINTER(_Format)),
        ("format_count", c_size_t),
        ("wants_latest", c_int32),
        ("attempts", c_int32),
        ("timeout", c_double),
        ("cancel", c_void_p),
        ("on_progress", _Progress),
        ("progress_context", c_void_p),
        ("outputs", POINTER(c_char_p)),
        ("output_count", c_size_t),
        ("takes_buckets", c_int32),
        ("cache", c_int32),
        ("context", c_uint64),
    )


def up_to(bound: int) -> int:
    """An extent of `Format.shape`, for a plan that takes every length from 1 to `bound`."""
    if bound < 1:
        raise ValueError("a bound must be positive")
    return -bound if bound > 1 else 1


@dataclasses.dataclass(frozen=True)
class Format:
    """The form in which to pass an input or receive an output; by default the model's own.

    Values become `value * scale + offset`, with one number or one per channel. `channels_first`
    says that the model's tensor has its channels second, while the array has them last. `shape`
    binds an input's dynamic dimensions, each to an extent or to `up_to(bound)`. With `frame`, a
    picture's input takes a `Frame` of up to that width and height.
    """

    dtype: npt.DTypeLike | None = None
    layout: str = "bhwc"
    channels_first: bool = False
    scale: npt.ArrayLike = ()
    offset: npt.ArrayLike = ()
    shape: Sequence[int] = ()
    frame: tuple[int, int] = (0, 0)

    def _to_struct(self, side: int, key: TensorKey) -> _Format:
        signature, tensor = key if isinstance(key, tuple) else ("", key)
        scale, offset = np.ravel(self.scale), np.ravel(self.offset)
        dtype = "auto" if self.dtype is None else np.dtype(self.dtype).name
        return _Format(
            struct_size=ctypes.sizeof(_Format),
            side=side,
            name=str(tensor).encode(),
            dtype=number_of("dtype", dtype, DTYPES),
            layout=number_of("layout", self.layout, LAYOUTS),
            channels_first=self.channels_first,
            scale=(c_float * len(scale))(*scale),
            scale_count=len(scale),
            offset=(c_float * len(offset))(*offset),
            offset_count=len(offset),
            shape=(ctypes.c_int64 * len(self.shape))(*self.shape),
            rank=len(self.shape),
            signature=signature.encode(),
            frame=self.frame,
        )


@dataclasses.dataclass(frozen=True)
class Release:
    """What a name runs. The fields are those of kiln_release."""

    version: int
    ready_version: int | None
    plan_choice: str
    is_proven: bool
    plan: str
    warning: str


def _default_cache_dir() -> str:
    home = os.environ.get("XDG_CACHE_HOME", "")
    return os.path.join(home if os.path.isabs(home) else os.path.expanduser("~/.cache"), "kiln")


def _text(given: Path | None) -> bytes | None:
    return None if given is None else os.fsencode(given)


class Client(Handle):
    """Gets plans from HOST:PORT or a URL, and keeps them where the `kiln` program does.

    The options are those of kiln_client_options. Without a bundle, the server is by default that
    of the environment variable KILN_SERVER.
    """

    def __init__(
        self,
        server: str | None = None,
        cache_dir: Path | None = None,
        cache_bytes: int = 0,
        *,
        bundle: Path | None = None,
        pinned_keys: str | Sequence[str] | None = None,
        token: str | None = None,
        ca_file: Path | None = None,
        certificate_file: Path | None = None,
        key_file: Path | None = None,
        tls: bool = False,
        insecure: bool = False,
        device_id: str | None = None,
        sends_reports: bool = False,
        switches_manually: bool = False,
        refresh_interval: float = 0,
        files_url: str | None = None,
    ) -> None:
        if pinned_keys is not None and not isinstance(pinned_keys, str):
            pinned_keys = ",".join(pinned_keys)
        if server is None and bundle is None:
            server = os.environ.get("KILN_SERVER")
        options = _ClientOptions(
            struct_size=ctypes.sizeof(_ClientOptions),
            server=_text(server),
            cache_dir=_text(cache_dir or _default_cache_dir()),
            cache_bytes=cache_bytes,
            bundle=_text(bundle),
            pinned_keys=_text(pinned_keys),
            token=_text(token),
            ca_file=_text(ca_file),
            certificate_file=_text(certificate_file),
            key_file=_text(key_file),
            tls=tls,
            insecure=insecure,
            device_id=_text(device_id),
            sends_reports=sends_reports,
            switches_manually=switches_manually,
            refresh_interval=refresh_interval,
            files_url=_text(files_url),
        )
        super().__init__("client", create("client_open", ctypes.byref(options)))

    def load(
        self,
        name: str,
        device: Device | None = None,
        *,
        usage: str = "sustained",
        priorities: str | Sequence[str] = (),
        precision: str = "auto",
        storage: str = "auto",
        context: int = 0,
        cache: str = "f16",
        inputs: Mapping[Any, Format] | None = None,
        outputs: Mapping[Any, Format] | None = None,
        output_names: Sequence[str] = (),
        buckets: bool = False,
        latest: bool = False,
        attempts: int = 0,
        timeout: float | None = None,
        cancellation: Cancellation | None = None,
        on_progress: Progress = lambda done, total: None,
    ) -> Model:
        """Loads "name[/member][:tag]". The options are those of kiln_load_options.

        A cached plan is used at once and refreshed in the background, unless `latest` is set.
        `inputs` and `outputs` are keyed by name or position for the first entry point, and by a
        pair such as ("decode", 0) for a signature. `output_names` cuts the graph at those tensors.
        Ctrl-C, or an exception from `on_progress`, cancels the load and is raised.
        """
        ranked = priorities.split(",") if isinstance(priorities, str) else priorities
        if len(ranked) > 3:
            raise ValueError("there are at most three priorities")
        formats = [
            form._to_struct(side, tensor)
            for side, forms in ((INPUT, inputs), (OUTPUT, outputs))
            for tensor, form in (forms or {}).items()
        ]
        cuts = [output_names] if isinstance(output_names, str) else output_names
        options = _LoadOptions(
            struct_size=ctypes.sizeof(_LoadOptions),
            usage=number_of("usage", usage, USAGES),
            priorities=tuple(number_of("priority", each, PRIORITIES) for each in ranked),
            precision=number_of("precision", precision, PRECISIONS),
            storage=number_of("storage type", storage, STORAGE_TYPES),
            context=context if 0 <= context < 2**32 else 2**32 - 1,
            cache=number_of("cache type", cache, CACHE_TYPES),
            formats=(_Format * len(formats))(*formats),
            format_count=len(formats),
            outputs=(c_char_p * len(cuts))(*(cut.encode() for cut in cuts)),
            output_count=len(cuts),
            takes_buckets=buckets,
            wants_latest=latest,
            attempts=attempts,
            # Zero would mean no end.
            timeout=0 if timeout is None else max(timeout, sys.float_info.min),
        )

        def load(cancel: c_void_p, report: Progress) -> Model:
            options.cancel = cancel
            options.on_progress = _Progress(lambda _, done, total: report(done, total))
            arguments = (self._pointer, name.encode(), device and device._pointer)
            return Model(create("client_load", *arguments, ctypes.byref(options)))

        return run_interruptibly(load, cancellation or Cancellation(), on_progress)

    def refresh(self) -> None:
        """Looks for news now, in the background."""
        check("client_refresh", self._pointer)

    def await_refresh(self, timeout: float | None = None) -> bool:
        """Waits for the background, and says whether it has kept a new plan or version."""
        is_newer = ctypes.c_int()
        check("client_await_refresh", self._pointer, seconds(timeout), ctypes.byref(is_newer))
        return bool(is_newer)

    def switch(self, name: str) -> bool:
        """Makes later loads take the version that is ready, and says whether there was one."""
        has_switched = ctypes.c_int()
        check("client_switch", self._pointer, name.encode(), ctypes.byref(has_switched))
        return bool(has_switched)

    def release(self, name: str) -> Release:
        """What the latest load of the name gave."""
        found = _Release(ctypes.sizeof(_Release))
        check("client_release", self._pointer, name.encode(), ctypes.byref(found))
        return Release(
            found.version,
            found.ready_version or None,
            PLAN_CHOICES[found.plan_choice],
            bool(found.is_proven),
            found.plan.decode(),
            found.warning.decode(errors="replace"),
        )

    def report(self, name: str, latency_us: float = 0) -> None:
        """Tells the server that, with the time that a run takes."""
        check("client_report", self._pointer, name.encode(), c_double(latency_us))
