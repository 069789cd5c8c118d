"""Keep a test from using packages that it does not declare.

A test file names its packages from scripts/packages in a line "# Needs: PACKAGE...", and
scripts/test installs only those. A machine that has them all would hide a forgotten one, so the
commands and paths that scripts/packages gives for the others are made to fail.
"""

import os
import re
import sys
import tempfile
from pathlib import Path

from .command import ROOT

stubs = tempfile.TemporaryDirectory(prefix="deltac-needs-")


def declared(file):
    return set(" ".join(re.findall(r"(?m)^# Needs:(.*)", file.read_text())).split())


def undeclared(test):
    """The package behind each command or path that the test must do without."""
    needs = declared(test) | declared(Path(__file__).with_name("__init__.py"))
    lines = map(str.split, (ROOT / "scripts/packages").read_text().splitlines())
    provided = {line[1].partition("|")[0]: line[2:] for line in lines if line[:1] == ["test"]}
    if unknown := needs - provided.keys():
        raise LookupError(f"not in the test group of scripts/packages: {sorted(unknown)}")
    return {thing: package for package, things in provided.items() if package not in needs
            for thing in "|".join(things).split("|")}


def hide_undeclared(test):
    advice = {thing: f'{thing}: add {package} to "# Needs:" in {test.name}'
              for thing, package in undeclared(test).items()}
    paths = [thing for thing in advice if thing.startswith("/")]

    os.chmod(stubs.name, 0o755)
    for command in advice.keys() - paths:
        stub = Path(stubs.name, command)
        stub.write_text(f"#!/bin/sh\necho '{advice[command]}' >&2\nexit 127\n")
        stub.chmod(0o755)
    os.environ["PATH"] = f"{stubs.name}:{os.environ['PATH']}"

    # For what PATH has no say in: absolute paths, and commands with an environment of their own.
    def check(event, args):
        if event == "subprocess.Popen":
            used = [str(args[0]), *filter(str(args[1]).__contains__, paths)]
        elif event == "open":
            used = filter(str(args[0]).__eq__, paths)
        else:
            return
        for thing in used:
            if thing in advice:
                raise LookupError(advice[thing])
    sys.addaudithook(check)
