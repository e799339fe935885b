"""Makes Python import a job's own files where it would import the person's.

An editable install leaves the path of the checkout in the person's environment.
Python runs this at its start, since it is first on PYTHONPATH.
"""

from __future__ import annotations

import importlib.util
import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any

HERE = os.path.dirname(__file__)
CHECKOUT = os.readlink(os.path.join(HERE, "checkout"))
WORKTREE = os.readlink(os.path.join(HERE, "worktree"))


def moved(path: str) -> str:
    """The worktree's twin of a path in the checkout, unless it is the environment's."""
    real = os.path.realpath(path) + os.sep
    environments = {os.path.realpath(it) for it in (sys.prefix, sys.base_prefix)}
    is_installed = "/site-packages/" in real or any(
        it.startswith(CHECKOUT + os.sep) and real.startswith(it + os.sep)
        for it in environments
    )
    if is_installed or not real.startswith(CHECKOUT + os.sep):
        return path
    return os.path.normpath(WORKTREE + real[len(CHECKOUT) :])


def redirect(finder: Any) -> None:
    """Some installers add a finder that knows each package's place, and no path."""
    find = finder.find_spec

    def find_spec(name: str, *args: object, **more: object) -> ModuleSpec | None:
        spec: ModuleSpec | None = find(name, *args, **more)
        origin = spec.origin if spec and spec.has_location else None
        if origin is None or moved(origin) == origin:
            return spec
        if not os.path.exists(moved(origin)):
            return None
        return importlib.util.spec_from_file_location(name, moved(origin))

    finder.find_spec = find_spec


def run_the_next() -> None:
    """This file takes the place of any other of its name, such as Debian's."""
    spec = PathFinder.find_spec("sitecustomize", sys.path)
    if spec and spec.loader:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


sys.path[:] = [moved(path) for path in sys.path if path != HERE]
for added in sys.meta_path:
    home = getattr(added, "__module__", "")
    if "editable" in home.lower() and hasattr(added, "find_spec"):
        redirect(added)
run_the_next()
