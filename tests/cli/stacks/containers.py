"""A process with a root of its own: whose debug files and sidecars serve it, and what is kept."""
# Needs: strace

import json
import os
import subprocess

from harness.inputs import patched, section_bounds
from harness.loaded import LoaderTest, key_text
from harness.recipes import ONLY_DEBUG_FRAME, make
from harness.traces import opened, trace_lines, traced
from witness.file_id import file_key

WAITS = """
    echo '#include <unistd.h>
        __attribute__((noinline)) static int hidden(void) { char c; write(1, "!", 1);
                                                            return read(0, &c, 1) > 0; }
        int main(void) { return hidden() + 1 > 1; }' >waits.c
    gcc -static FLAGS -Wl,--build-id=0xabcdef0123 waits.c
    objcopy --only-keep-debug a.out app.debug
    objcopy --strip-all --add-gnu-debuglink=app.debug a.out
"""
APP = make(WAITS.replace("FLAGS", ONLY_DEBUG_FRAME))
DEBUG = APP.with_name("app.debug")

ENTRANCES = {
    "chroot": ["chroot", "root", "/bin/app"],
    "pivot_root": ["unshare", "--mount", "sh", "-ec",
                   "mount --bind root root; cd root; pivot_root . old; exec /bin/app"],
}


class Container(LoaderTest):
    def setUp(self):
        super().setUp()
        self.install("root/bin/app", APP).chmod(0o755)
        (self.dir / "root/old").mkdir()

    def start(self, entrance):
        child = subprocess.Popen(ENTRANCES[entrance], stdin=subprocess.PIPE,
                                 stdout=subprocess.PIPE, bufsize=0, cwd=self.dir)
        self.addCleanup(child.communicate)
        self.assertEqual(child.stdout.read(1), b"!")
        return str(child.pid)

    def loaded(self):
        return next(file for file in self.report("list")["files"]
                    if int(file["id"], 16) == file_key(APP))

    def functions(self, pid, **options):
        thread, = json.loads(self.deltac("stack", "--json", pid, **options).stdout)["threads"]
        return [frame["function"] for frame in thread["frames"]]

    def test_its_debug_files_are_found_under_its_root(self):
        self.install("root/elsewhere", DEBUG)
        for entrance in ENTRANCES:
            pid = self.start(entrance)
            for place in ("usr/lib/debug/.build-id/ab/cdef0123.debug", "bin/app.debug",
                          "bin/.debug/app.debug", "usr/lib/debug/bin/app.debug"):
                with self.subTest(entrance, place=place):
                    (link := self.dir / "root" / place).parent.mkdir(parents=True, exist_ok=True)
                    link.symlink_to("/elsewhere")
                    self.assertIn("hidden", self.functions(pid))
                    self.load("--pid", pid)
                    self.assertIn("debug_file", self.loaded()["sources"])
                    self.on_pins("unload", "--all")
                    link.unlink()
        self.assertFalse(self.stored_blob(APP).exists())

    def test_its_split_dwarf_is_found_under_its_root(self):
        app = make("""
            echo '#include <unistd.h>
                static inline int inner(void) { char c; write(1, "!", 1); return read(0, &c, 1); }
                int main(void) { return inner() > 1; }' >waits.c
            gcc -O2 -g -gsplit-dwarf -fdebug-prefix-map=$PWD=/src -c waits.c
            gcc -static waits.o""")
        self.install("root/bin/app", app).chmod(0o755)
        self.install("root/src/waits.dwo", app.with_name("waits.dwo"))
        for entrance in ENTRANCES:
            with self.subTest(entrance):
                self.assertRegex(self.deltac("stack", self.start(entrance)).stdout, r"\binner\b")

    def test_a_third_users_debug_file_or_sidecar_does_not_speak_for_its_files(self):
        debug = self.install("root/bin/app.debug", DEBUG)
        sidecar = self.write(f"root/usr/lib/deltac/app/{key_text(APP)}.deltac",
                             self.blob(self.dir / "root/bin/app"))
        pid = self.start("chroot")
        for file in debug, sidecar:
            os.chown(file, 1001, 1001)
        self.assertRegex(self.load("--pid", pid).stderr, "others can write to it")
        self.assertNotIn("debug_file", self.loaded()["sources"])

        with self.subTest("their owner's does"):
            os.chown(self.dir / "root/bin/app", 1001, 1001)
            self.on_pins("unload", "--all")
            self.load("--pid", pid)
            self.assertIn("debug_file", self.loaded()["sources"])

    def test_its_links_do_not_lead_to_the_host(self):
        for entrance in ENTRANCES:
            with self.subTest(entrance):
                pid = self.start(entrance)
                (link := self.dir / "root/bin/app.debug").symlink_to(DEBUG)
                names = self.functions(pid, wrapper=traced(self, "open,openat,openat2"))
                self.assertNotIn("hidden", names)
                self.assertNotIn(str(DEBUG), opened(self))
                link.unlink()

    def test_rules_from_its_debug_file_give_way_to_the_hosts(self):
        self.install("root/bin/app.debug", DEBUG)
        self.load("--pid", pid := self.start("chroot"))
        self.load(self.install("app", APP))
        self.load("--pid", pid)
        self.assertNotIn("debug_file", self.loaded()["sources"])

    def test_what_is_loaded_is_not_compiled_again(self):
        """A debug file is opened once to see that it is there, and once more by compiling."""
        self.install("root/bin/app.debug", DEBUG)
        pid, opens = self.start("pivot_root"), []
        for _ in range(2):
            report = self.report("load", "--pid", pid, wrapper=traced(self, "openat"))
            opens.append(sum(line.endswith("app.debug>") for line in trace_lines(self)))
        self.assertEqual((report["current"], report["loaded"]), (2, 0))
        self.assertEqual({file["rows"] for file in report["files"]},
                         {file["rows"] for file in self.report("list")["files"]})
        self.assertEqual(opens, [2, 1])

    def test_twin_with_other_code_is_not_taken_for_it(self):
        data = APP.read_bytes()
        middle = sum(section_bounds(APP, ".text")) - 64
        self.load(self.write("twin", patched(data, middle, bytes([data[middle] ^ 1]))))
        self.assertIn("digest differs", self.load("--pid", self.start("chroot"), status=1).stderr)
