"""The exports of `python.wit`. All that is imported here is in memory when an instance starts."""

import marshal
from collections.abc import Callable

import wit_world  # type: ignore[import-not-found]
from componentize_py_types import Err  # type: ignore[import-not-found]
from skillbox import image, inspection, running, scripts, standard_library
from skillbox.errors import Failure

standard_library.load()


def answering[T](work: Callable[..., T], *arguments: object) -> T:
    try:
        return work(*arguments)
    except Failure as failure:
        raise Err((failure.code, running.sendable(failure.message), failure.hint)) from None


class WitWorld(wit_world.WitWorld):  # type: ignore[misc]
    def inspect(self, source: str, script: str | None) -> tuple[str, bytes]:
        return answering(inspection.inspect, source, script)

    def warm(self, request: str) -> bool:
        return answering(image.warm, request)

    def memory_image(self) -> bytes:
        raise NotImplementedError("the linker replaces this function")

    def definition(self, program: bytes) -> str:
        image.wake()
        return answering(running.definition, *marshal.loads(program))

    def execute(self, program: bytes, input: str) -> str:
        image.wake()
        code, source = marshal.loads(program)
        return answering(running.execute if code.co_filename == running.FILENAME else scripts.run, code, source, input)
