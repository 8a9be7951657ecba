"""Where ns-3's headers and libraries are: in the official wheel, or under a prefix.

The build runs this file as a script, so it imports only the standard library.
"""

import importlib.metadata
import re
import sys
from dataclasses import dataclass
from pathlib import Path

LINKED_MODULES = ("core", "network", "mobility", "propagation", "traffic-control", "internet", "uan")
_CORE_LIBRARY = re.compile(r"libns3.*-core(-(?P<profile>debug|default|optimized|release|relwithdebinfo))?\.so")


@dataclass(frozen=True)
class Installation:
    prefix: Path
    core_library: Path

    @classmethod
    def find(cls, prefix: str) -> "Installation":
        """An empty `prefix` means the wheel."""
        root = Path(prefix or str(importlib.metadata.distribution("ns3").locate_file("ns3")))
        for library in sorted([*root.glob("lib*/libns3*.so"), *root.glob("lib/*-linux-gnu/libns3*.so")]):
            if _CORE_LIBRARY.fullmatch(library.name):
                return cls(root, library)
        raise FileNotFoundError(f"No ns-3 core library under {root}: SAGSIN_NS3_PREFIX must name an installed ns-3.")

    @property
    def include_dir(self) -> Path:
        return self.prefix / "include"

    @property
    def defines(self) -> list[str]:
        """Headers must be read as the libraries were compiled: with logging and assertions, or with neither."""
        checked = b"assert failed" in self.core_library.read_bytes().lower()
        return ["NS3_LOG_ENABLE", "NS3_ASSERT_ENABLE"] if checked else []

    def library(self, module: str) -> Path:
        return self.core_library.with_name(self.core_library.name.replace("-core", f"-{module}"))

    @property
    def compile_options(self) -> list[str]:
        return ["-std=c++20", *(f"-D{name}" for name in self.defines), "-I", str(self.include_dir)]

    @property
    def libraries(self) -> list[Path]:
        return sorted(self.core_library.parent.glob(self.library("*").name))


if __name__ == "__main__":
    found = Installation.find(sys.argv[1])
    for name, value in {
        "NS3_INCLUDE_DIR": found.include_dir,
        "NS3_DEFINES": ";".join(found.defines),
        "NS3_LIBRARIES": ";".join(str(found.library(module)) for module in LINKED_MODULES),
        "NS3_RPATH": found.core_library.parent if sys.argv[1] else "$ORIGIN/../../ns3/lib64",
    }.items():
        print(f"set({name} [[{value}]])")
