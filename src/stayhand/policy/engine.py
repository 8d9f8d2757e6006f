"""The CEL library's native module, without the rest of its package."""

import sys
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from typing import Any

_NATIVE = "cel.cel"


@cache
def cel() -> Any:
    """`import cel` also imports the library's own command line, which takes about 100 ms."""
    if _NATIVE not in sys.modules:
        package: Any = find_spec("cel")
        spec: Any = PathFinder.find_spec(_NATIVE, package.submodule_search_locations)
        sys.modules[_NATIVE] = module = module_from_spec(spec)
        spec.loader.exec_module(module)
    return sys.modules[_NATIVE]
