"""Runs `pip download` for the guest and not for the host. It relies on the insides of the pinned pip.

download.py FOLDER MAX_FILE_BYTES REQUIREMENT...
"""

import resource
import sys
from typing import Any

from pip._internal.cli import req_command
from pip._internal.cli.main import main
from pip._internal.exceptions import InstallationError
from pip._internal.index import collector
from pip._internal.models.target_python import TargetPython
from pip._vendor.packaging import markers

# `--python-version` chooses files, but pip still reads a package's markers as the host.
GUEST = {
    "implementation_name": "cpython",
    "implementation_version": "3.14.0",
    "os_name": "posix",
    "platform_machine": "wasm32",
    "platform_python_implementation": "CPython",
    "platform_release": "0",
    "platform_system": "wasi",
    "platform_version": "0",
    "python_full_version": "3.14.0",
    "python_version": "3.14",
    "sys_platform": "wasi",
}
# Where a package has no pure wheel, one for Linux may hold a fallback. Every host takes the same one.
PLATFORMS = ["manylinux2014_x86_64", *(f"manylinux_2_{minor}_x86_64" for minor in range(5, 42))]

sorted_tags = TargetPython.get_sorted_tags
from_metadata = req_command.install_req_from_req_string  # type: ignore[attr-defined]


def pure_first(target: TargetPython) -> list[Any]:
    return sorted(sorted_tags(target), key=lambda tag: tag.platform != "any")


def without_urls(*arguments: Any, **keywords: Any) -> Any:
    """`--only-binary` does not hold for what a package asks for by URL: pip would fetch and build it."""
    wanted = from_metadata(*arguments, **keywords)
    if wanted.link:
        raise InstallationError(f"a package needs `{wanted.name}` from a URL, which is not allowed")
    return wanted


def without_skipping(link: Any, reason: object, meth: object = None) -> None:
    """pip passes over an index that fails, and would take a package of the same name from the next."""
    if getattr(getattr(reason, "response", None), "status_code", None) not in (403, 404):
        raise InstallationError(f"the index at {link.netloc.rpartition('@')[2]} failed: {reason}")


def without_programs(event: str, _: object) -> None:
    if event in ("subprocess.Popen", "os.system", "os.exec", "os.posix_spawn"):
        raise PermissionError("nothing is run while packages are fetched")


folder, largest, *requirements = sys.argv[1:]
markers.default_environment = GUEST.copy  # type: ignore[assignment]
TargetPython.get_sorted_tags = pure_first  # type: ignore[method-assign,assignment]
req_command.install_req_from_req_string = without_urls  # type: ignore[attr-defined]
collector._handle_get_simple_fail = without_skipping
sys.addaudithook(without_programs)
resource.setrlimit(resource.RLIMIT_FSIZE, (int(largest), int(largest)))
options = ["--quiet", "--no-input", "--disable-pip-version-check", "--only-binary=:all:", "--dest", folder]
options += ["--python-version=3.14", "--implementation=cp", "--abi=cp314", *(f"--platform={one}" for one in PLATFORMS)]
sys.exit(main(["download", *options, "--", *requirements]))
