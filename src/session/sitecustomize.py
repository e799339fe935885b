"""Makes Python import a job's own files where it would import the person's.

An install of the checkout leaves its path, or a copy of it, in the person's environment.
Python runs this at its start, since it is first on PYTHONPATH.
"""

from __future__ import annotations

import importlib.util
import os
import sys
from collections.abc import Iterator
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


def installs() -> Iterator[tuple[str, str]]:
    """The metadata directory of each install from the checkout, and the project's twin."""
    for site in filter(os.path.isdir, sys.path):
        for name in os.listdir(site) if site.endswith("-packages") else []:
            record = os.path.join(site, name, "direct_url.json")
            if name.endswith(".dist-info") and os.path.exists(record):
                import json
                from urllib.parse import unquote, urlparse

                with open(record, encoding="utf-8") as file:
                    project = unquote(urlparse(json.load(file)["url"]).path)
                if os.path.isdir(project) and moved(project) != project:
                    yield os.path.join(site, name), moved(project)


class Sources:
    """Finds a project's packages in the worktree, where the environment has a copy or none."""

    def __init__(self, metadata: str, project: str) -> None:
        self.site = os.path.dirname(metadata)
        self.places = [os.path.join(project, it) for it in ("src", "", "lib", "python")]
        self.names: set[str] = set()
        for listing in ("RECORD", "top_level.txt"):
            if os.path.exists(os.path.join(metadata, listing)):
                with open(os.path.join(metadata, listing), encoding="utf-8") as file:
                    self.names |= {it.strip().split("/")[0].split(".")[0] for it in file}

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        top, *inner = name.split(".")
        if top not in self.names:
            return None
        usual = PathFinder.find_spec(name, path)
        if inner:
            # What the install compiled is only in the copy.
            built = PathFinder.find_spec(name, [os.path.join(self.site, top, *inner[:-1])])
            return built if not usual and built and str(built.origin).endswith(".so") else None
        if usual and usual.origin and not usual.origin.startswith(self.site + os.sep):
            return None
        own = PathFinder.find_spec(name, self.places)
        return own if own and own.origin else None


def hand_on() -> None:
    """A test may start Python with an environment of its own, which would lack this file."""
    import subprocess

    start = subprocess.Popen.__init__

    def init(self: Any, args: Any, *rest: Any, **more: Any) -> None:
        env = more.get("env")
        program = str(args[0] if isinstance(args, (list, tuple)) and args else args)
        is_python = program.startswith((os.path.dirname(sys.executable) + os.sep, "python"))
        if is_python and env is not None and HERE not in str(env.get("PYTHONPATH")):
            dirs = filter(None, [HERE, os.fsdecode(env.get("PYTHONPATH", ""))])
            more["env"] = {**env, "PYTHONPATH": os.pathsep.join(dirs)}
        start(self, args, *rest, **more)

    subprocess.Popen.__init__ = init  # type: ignore[method-assign]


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
finders = [Sources(*install) for install in installs()]
if finders:
    sys.meta_path[:0] = finders
    hand_on()
run_the_next()
