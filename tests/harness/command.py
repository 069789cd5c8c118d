"""Run the built command as a user does, in a folder and with a store of the test's own."""

import os
import re
import subprocess
import tempfile
import unittest
from pathlib import Path

from witness.file_id import file_id

ROOT = Path(__file__).resolve().parents[2]
DELTAC = Path(os.environ.get("DELTAC", ROOT / "build/release/deltac")).resolve()

# Only so that a hang is reported under its own name; no test depends on speed.
HANG_SECONDS = 300

NETWORK_SETTING = re.compile(
    r"DEBUGINFOD_\w+|DELTAC_(URLS|TIMEOUT)|CURL_CA_BUNDLE|SSL_CERT_\w+|\w+_proxy", re.I)


class NotApplicable(unittest.SkipTest):
    """Raised while a test file is imported, this skips it in a way that even CI accepts."""


class CommandTest(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory(prefix="deltac-test-")
        self.addCleanup(folder.cleanup)
        self.dir = Path(folder.name)
        self.store = self.dir / "store"
        self.env = {**os.environ, "DELTAC_STORE": str(self.store), "LC_ALL": "C",
                    "HOME": str(self.dir / "home"), "XDG_CACHE_HOME": str(self.dir / "cache")}
        # No test may reach a server or a proxy that it has not started.
        for name in [name for name in self.env if NETWORK_SETTING.fullmatch(name)]:
            del self.env[name]

    def deltac(self, *args, status=0, stdin="", wrapper=(), **options):
        """Run deltac and check its exit status. `options` go to subprocess.run."""
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
        done = subprocess.run([*wrapper, DELTAC, *args], input=stdin, cwd=self.dir, env=self.env,
                              encoding="utf-8", errors="surrogateescape", timeout=HANG_SECONDS,
                              **options)
        self.assertEqual(done.returncode, status, f"deltac {args} said:\n{done.stderr}")
        return done

    def assert_refused(self, args, name, cause, **options):
        """Bad input gets exit status 1 and one line, with the file's name and the cause."""
        done = self.deltac(*args, status=1, **options)
        self.assertEqual(len(done.stderr.splitlines()), 1, done.stderr)
        self.assertIn(str(name), done.stderr)
        self.assertRegex(done.stderr.replace(str(name), ""), cause)
        return done

    def write(self, name, data):
        path = self.dir / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        return path

    def build(self, elf, name="out.deltac", options=()):
        """Compile a file to a blob outside the store."""
        self.deltac("build", *options, elf, "-o", name)
        return self.dir / name

    def stored_blob(self, elf):
        """Where the store keeps a file's blob."""
        return self.store / f"{file_id(elf)[:16]}.deltac"

    def stored_blobs(self):
        return set(self.store.glob("*.deltac"))
