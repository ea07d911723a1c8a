"""Modules that import but cannot be used, for packages that import them whether or not they will need them.

One is installed only once a package has failed without it. The others go on seeing that it is missing.
"""

import struct
from types import ModuleType, SimpleNamespace
from typing import Any

from skillbox.missing import NO_COMPRESSOR, NO_NATIVE_CODE, raising

_REASONS = {"ctypes": NO_NATIVE_CODE, "bz2": NO_COMPRESSOR, "lzma": NO_COMPRESSOR}
_C_TYPES = {"c_short": "h", "c_int": "i", "c_long": "l", "c_longlong": "q", "c_size_t": "N", "c_void_p": "P"}


def make(name: str | None) -> ModuleType | None:
    if name not in _REASONS:
        return None

    def unusable(attribute: str) -> Any:
        if attribute.startswith("__"):
            raise AttributeError(attribute)
        return type(
            attribute,
            (Exception,) if attribute.endswith("Error") else (),
            {"__init__": raising(OSError, _REASONS[name])},
        )

    module = ModuleType(name)
    vars(module)["__getattr__"] = unusable
    if name == "ctypes":
        vars(module).update({kind: SimpleNamespace(code=code) for kind, code in _C_TYPES.items()})
        vars(module)["sizeof"] = lambda kind: struct.calcsize(kind.code)
    return module
