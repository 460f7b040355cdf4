"""Take one self-contained module from a library that is slow to import."""

import importlib.util
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any


@cache
def import_alone(package: str, name: str) -> ModuleType:
    """`package.name`, without running the package's `__init__`."""
    home: Any = importlib.util.find_spec(package)
    spec: Any = importlib.util.spec_from_file_location(name, Path(home.origin).with_name(f"{name}.py"))
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def usable_cores() -> int:
    """Unlike torch's count and the system's, Dask's minds a container's CPU quota."""
    return import_alone("dask", "system").cpu_count()
