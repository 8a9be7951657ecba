"""Tells a user's own files from those of this package, its libraries and the system."""

import sysconfig
from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
_OF_SYSTEM = "/proc", "/sys", "/etc", "/usr/share"
_OF_OTHERS = _PACKAGE, _PACKAGE.with_name("ns3_scenarios"), *map(Path, (sysconfig.get_path("stdlib"), *_OF_SYSTEM))


def is_a_users(path: Path) -> bool:
    is_installed = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    return not is_installed and not any(path.is_relative_to(folder) for folder in _OF_OTHERS)
