"""Importing a vendor's SDK without the thousands of classes that no request here uses.

Each of an SDK's packages imports all that is in it. Here they import a name when it is first asked for,
from the module that their own source names, so callers still use only the public names.
"""

import ast
import importlib
import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import find_spec
from types import ModuleType

from harness.providers.endpoints import VENDORS


def import_sdk(vendor: str) -> ModuleType:
    # An SDK sets up its debug log only when it is imported whole.
    if _Finder not in sys.meta_path and not os.environ.get(f"{vendor.upper()}_LOG"):
        sys.meta_path.insert(0, _Finder)
    return importlib.import_module(vendor)


class _Finder:
    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, _: ModuleType | None = None, /) -> ModuleSpec | None:
        vendor, *inside = name.split(".")
        if vendor not in VENDORS or inside[:1] not in ([], ["types"], ["lib"]):
            return None
        spec = PathFinder.find_spec(name, path)
        if spec and spec.submodule_search_locations and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _OnDemand(name, spec.loader.path)
        return spec


class _OnDemand(SourceFileLoader):
    def exec_module(self, package: ModuleType) -> None:
        origins = {
            alias.asname or alias.name: ("." * line.level + line.module, alias.name)
            for line in ast.parse(self.get_data(self.path)).body
            if isinstance(line, ast.ImportFrom) and line.module
            for alias in line.names
        }

        def look_up(name: str) -> object:
            if name in origins:
                module, original = origins[name]
                setattr(package, name, getattr(importlib.import_module(module, self.name), original))
            elif find_spec(f"{self.name}.{name}"):
                importlib.import_module(f"{self.name}.{name}")
            else:
                # It is defined in the package's own code, if anywhere.
                vars(package).pop("__getattr__", None)
                SourceFileLoader.exec_module(self, package)
            return getattr(package, name)

        vars(package)["__getattr__"] = look_up
