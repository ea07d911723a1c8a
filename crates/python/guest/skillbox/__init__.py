"""What a Python skill may import from skillbox. `skillbox.pyi` describes it to authors."""

from skillbox.context import Context
from skillbox.errors import HostError

__all__ = ["Context", "HostError"]
