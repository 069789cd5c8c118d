"""The interpreters under test, and the scripts of tests/python/.

DELTAC_PYTHONS lists others in place of the system's, as scripts/test-pythons does.
"""

import os
import subprocess
from functools import cache
from pathlib import Path

from .command import ROOT
from .inputs import PYTHON
from .programs import named

SCRIPTS = ROOT / "tests/python"
PYTHONS = [Path(path).resolve() for path in os.environ.get("DELTAC_PYTHONS", str(PYTHON)).split()]


@cache
def ask(python, expression):
    return subprocess.check_output([python, "-Ic", f"import sys, sysconfig; print({expression})"],
                                   text=True).strip()


def minor_version(python):
    return int(ask(python, "sys.version_info.minor"))


def embedder(python):
    """A program that has this Python as a library, and its own copy of PyCode_Type."""
    folder = Path(ask(python, "sysconfig.get_config_var('LIBDIR')"))
    library = folder / f"libpython3.{minor_version(python)}.so.1.0"
    source = ("int Py_BytesMain(int, char **); extern char PyCode_Type[];"
              "int main(int n, char **v) { return PyCode_Type[99] + Py_BytesMain(n, v); }")
    return named("embedder", f"echo '{source}' | gcc -O2 -no-pie -fno-pie -xc - -xnone "
                             f"{library} -Wl,-rpath,{folder}")


def for_each_python(test_class):
    """A class decorator: each test becomes a subtest for each interpreter, as self.python."""
    def repeated(test):
        def run(self):
            for self.python in PYTHONS:
                with self.subTest(self.python.name):
                    test(self)
        return run

    for name, test in list(vars(test_class).items()):
        if name.startswith("test_"):
            setattr(test_class, name, repeated(test))
    return test_class
