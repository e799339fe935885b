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


def installs() -> Iterator[tuple[str, str, bool]]:
    """Of each install from the checkout: its metadata, its project, and whether it is editable."""
    for site in filter(os.path.isdir, sys.path):
        for name in os.listdir(site) if site.endswith("-packages") else []:
            record = os.path.join(site, name, "direct_url.json")
            if name.endswith(".dist-info") and os.path.exists(record):
                import json
                from urllib.parse import unquote, urlparse

                with open(record, encoding="utf-8") as file:
                    origin = json.load(file)
                project = unquote(urlparse(origin["url"]).path)
                if os.path.isdir(project) and moved(project) != project:
                    yield os.path.dirname(record), project, origin.get("dir_info", {}).get("editable")


class Copy:
    """An installed copy of a project. The worktree's sources go ahead of it, and it keeps only what the install made."""

    def __init__(self, metadata: str, project: str) -> None:
        self.site = os.path.dirname(metadata)
        self.places = [os.path.join(project, it) for it in ("src", "", "lib", "python")]
        self.files: set[str] = set()
        for listing in ("RECORD", "top_level.txt"):
            if os.path.exists(os.path.join(metadata, listing)):
                with open(os.path.join(metadata, listing), encoding="utf-8") as file:
                    self.files |= {it.strip().split(",")[0] for it in file}
        self.names = {it.split("/")[0].split(".")[0] for it in self.files} - {"", "__pycache__"}

    def is_linked(self) -> bool:
        """Some editable installs are a copy made of links, here or in a directory that the worktree lacks."""
        has_links = any(os.path.islink(os.path.join(self.site, it)) for it in self.files)
        return has_links or any("/build/__editable__." in path for path in sys.path)

    def supersede(self) -> None:
        for place in self.places:
            if any(PathFinder.find_spec(name, [moved(place), place]) for name in self.names):
                sys.path.insert(sys.path.index(self.site), moved(place))
        sys.meta_path.insert(0, self)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        parts = name.split(".")
        if parts[0] not in self.names:
            return None
        usual = PathFinder.find_spec(name, path)
        copy = PathFinder.find_spec(name, [os.path.join(self.site, *parts[:-1])])
        if not (copy and copy.origin) or usual and usual.origin not in (None, copy.origin):
            return None
        file = os.path.relpath(copy.origin, self.site)
        if not self.is_source(file):
            # Another project may have installed it into the same package.
            return copy if file in self.files else None
        if usual and usual.origin:
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)
        return None

    def is_source(self, file: str) -> bool:
        """Whether the checkout has this file of the copy, and git does not ignore it."""
        import subprocess

        sources = filter(os.path.exists, (os.path.join(it, file) for it in self.places))
        ask = ["git", "-C", WORKTREE, "check-ignore", "-q"]
        return any(subprocess.call([*ask, moved(it)]) != 0 for it in sources)


def hand_on() -> None:
    """A test may start Python with an environment of its own, which would lack this file."""
    import functools
    import subprocess

    start = subprocess.Popen.__init__

    @functools.wraps(start)
    def init(self: Any, args: Any, *rest: Any, **more: Any) -> None:
        program = str(args[0] if isinstance(args, (list, tuple)) and args else args)
        is_python = program.startswith((os.path.dirname(sys.executable) + os.sep, "python"))
        if is_python and more.get("env") is not None:
            env = {os.fsdecode(name): value for name, value in more["env"].items()}
            dirs = os.fsdecode(env.get("PYTHONPATH", ""))
            if HERE not in dirs:
                more["env"] = {**env, "PYTHONPATH": os.pathsep.join(filter(None, [HERE, dirs]))}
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
found = [(Copy(metadata, project), is_editable) for metadata, project, is_editable in installs()]
for installed, is_editable in found:
    if not is_editable or installed.is_linked():
        installed.supersede()
if found:
    hand_on()
run_the_next()
