"""The exports of `python.wit`. All that is imported here is in memory when an instance starts."""

from collections.abc import Callable

import wit_world  # type: ignore[import-not-found]
from componentize_py_types import Err  # type: ignore[import-not-found]
from skillbox import image, inspection, running, standard_library
from skillbox.errors import Failure

standard_library.load()


def answering[T](work: Callable[..., T], *arguments: object) -> T:
    try:
        return work(*arguments)
    except Failure as failure:
        raise Err((failure.code, running.sendable(failure.message), failure.hint)) from None


class WitWorld(wit_world.WitWorld):  # type: ignore[misc]
    def inspect(self, source: str) -> tuple[str, bytes]:
        return answering(inspection.inspect, source)

    def warm(self, request: str) -> bool:
        return answering(image.warm, request)

    def memory_image(self) -> bytes:
        raise NotImplementedError("the linker replaces this function")

    def definition(self, program: bytes) -> str:
        image.wake()
        return answering(running.definition, program)

    def execute(self, program: bytes, input: str) -> str:
        image.wake()
        return answering(running.execute, program, input)
