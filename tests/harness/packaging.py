"""Build deltac as its packagers do, and install packages in a throw-away copy of this system."""

import json
import os
import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

from witness.file_id import file_id, file_key
from witness.ranges import Verdict, compare, within
from witness.readelf import expected_ranges

from .command import DELTAC, HANG_SECONDS, NotApplicable
from .inputs import PYTHON, TESTDATA, scratch, symbols
from .kernel import KernelTest

if "DELTAC_SANITIZED" in os.environ:
    raise NotApplicable("builds deltac afresh, without the sanitizers")

# Packages are built and kept here. It has the same path inside each scratch root.
WORK = Path(scratch.name)
JOBS = len(os.sched_getaffinity(0))
# Nothing of the make that runs the tests may reach the ones that they run. With dash in place of
# bash, libtool takes a quarter less of a build.
ENV = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "LC_ALL": "C.UTF-8", "HOME": str(WORK),
       "CONFIG_SHELL": "/bin/sh"}

TOY_FILES = [Path("/usr/lib/toy", name) for name in ("program", "libtoy.so", "debug-frame")]
PROGRAM, LIBRARY, DEBUG_FRAME = TOY_FILES


def compare_where_described(pins, key, expected):
    """Packages also carry inferred rules, for code on which readelf has no opinion."""
    return compare(expected, within(pins.ranges(key), expected))


def run(*command, status=0, cwd=WORK, **env):
    """Run a command, check its exit status, and return all that it printed."""
    done = subprocess.run(command, cwd=cwd, env={**ENV, **env}, text=True, timeout=4 * HANG_SECONDS,
                          stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                          stderr=subprocess.STDOUT)
    if done.returncode != status:
        raise AssertionError(f"{command} exited with {done.returncode}:\n{done.stdout[-6000:]}")
    return done.stdout


def once(build):
    """Like functools.cache, but a failure is remembered too."""
    @cache
    def attempt():
        try:
            return build(), None
        except AssertionError as error:
            return None, error

    def outcome():
        result, error = attempt()
        if error:
            raise error
        return result
    return outcome


def version():
    return run(DELTAC, "--version").split()[1]


def release_tree(parent):
    """What `make dist` packs, made in `parent` so that tests can do it side by side."""
    tree = parent / f"deltac-{version()}"
    parent.mkdir(exist_ok=True)
    run("make", "-C", DELTAC.parent, "distdir", f"distdir={tree}")
    return tree


def copy_toy(folder):
    shutil.copytree(TESTDATA / "toy", folder)
    run("chmod", "-R", "u+w", folder)
    return folder


class ScratchRootTest(KernelTest):
    """self.root is an overlay of this system, with a bpffs and a /run of its own."""

    def setUp(self):
        super().setUp()
        layer, self.root = self.dir / "layer", self.dir / "root"
        layer.mkdir()
        self.mount("tmpfs", layer)
        for folder in (layer / "upper", layer / "work", self.root):
            folder.mkdir()
        self.mount("overlay", self.root,
                   f"lowerdir=/,upperdir={layer}/upper,workdir={layer}/work")
        for kind, where in (("proc", "/proc"), ("tmpfs", "/run"), ("bpf", "/sys/fs/bpf")):
            self.path(where).mkdir(parents=True, exist_ok=True)
            run("mount", "-t", kind, "-o", "defaults" if kind == "proc" else "mode=755", kind,
                self.path(where))
        for shared in ("/dev", "/sys/kernel/btf", WORK):
            self.path(shared).mkdir(parents=True, exist_ok=True)
            run("mount", "--bind", shared, self.path(shared))
        # The last would have each installation index the manual pages.
        self.inside("rm", "-rf", "/usr/lib/deltac", "/var/cache/deltac",
                    "/var/lib/man-db/auto-update")
        self.layout, self.pin_dir = "native", self.path("/sys/fs/bpf/deltac/native")

    def path(self, inner):
        return self.root / Path(inner).relative_to("/")

    def inside(self, *command, cwd="/", wrapper=(), **options):
        return run(*wrapper, "chroot", self.root, "env", "-C", cwd, *command, **options)

    def loaded(self, *options):
        """The path of each loaded file, by key."""
        files = json.loads(self.inside("deltac", "list", "--json", *options))["files"]
        return {int(file["id"], 16): file["path"] for file in files}

    def keys_in_kernel(self):
        return self.pins().keys()

    def keys(self, files):
        return {file_key(self.path(file)) for file in files}

    def sidecar(self, file, package="toy"):
        return Path("/usr/lib/deltac", package, f"{file_id(self.path(file))[:16]}.deltac")

    def assert_builds_python(self):
        self.inside("deltac", "build", PYTHON)
        blob = f"/var/cache/deltac/{file_id(PYTHON)[:16]}.deltac"
        self.inside("deltac", "validate", blob, "--against", PYTHON)

    def assert_toy_sidecars(self, debug_root):
        """Each installed, stripped file has a valid sidecar. The debug files are in debug_root."""
        self.assertEqual(set(self.path("/usr/lib/deltac/toy").iterdir()),
                         {self.path(self.sidecar(file)) for file in TOY_FILES})
        for file in TOY_FILES:
            self.assertNotRegex(run("readelf", "-SW", self.path(file)), r"\.symtab|\.debug_frame")
            self.assertEqual(self.path(self.sidecar(file)).stat().st_mode & 0o7777, 0o644)
            self.inside("deltac", "validate", self.sidecar(file), "--against", file,
                        "--debug-dir", debug_root)

        build_id = run("readelf", "-n", self.path(DEBUG_FRAME)).split("Build ID: ")[1].split()[0]
        debug_file = debug_root / f"usr/lib/debug/.build-id/{build_id[:2]}/{build_id[2:]}.debug"
        main = hex(symbols(debug_file)["main"])
        with tempfile.TemporaryDirectory(dir=WORK) as folder:
            alone = f"{folder}/alone.deltac"
            self.inside("deltac", "build", "--no-infer", DEBUG_FRAME, "-o", alone)
            self.assertEqual(self.inside("deltac", "lookup", alone, main), f"{main} none\n")
        self.assertEqual(self.inside("deltac", "lookup", self.sidecar(DEBUG_FRAME), main),
                         f"{main} cfa=rsp+8 ra=[cfa-8] fp=same\n")

    def assert_toy_loaded(self):
        """The kernel has the rules that readelf finds, and they came from the sidecars."""
        pins = self.pins()
        for file in map(self.path, (PROGRAM, LIBRARY)):
            tally = compare_where_described(pins, file_key(file), expected_ranges(file))
            self.assertEqual(tally.counts[Verdict.WRONG] + tally.counts[Verdict.MISSING], 0, tally)
            self.assertGreater(tally.counts[Verdict.EXACT], 0, tally)
        self.inside("deltac", "validate", self.sidecar(DEBUG_FRAME),
                    "--pin-dir", f"/{self.pin_dir.relative_to(self.root)}")
        compiled = {blob.name for blob in self.path("/var/cache/deltac").glob("*.deltac")}
        self.assertFalse(compiled & {self.sidecar(file).name for file in TOY_FILES})
