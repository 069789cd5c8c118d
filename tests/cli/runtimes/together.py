"""Several runtimes in one process, and BPF programs that ask for only some."""
# Needs: golang-go libphp-embed php-cli

import re
import subprocess
from pathlib import Path

from harness.consumers import consumer_object
from harness.inputs import LIBC, PYTHON
from harness.runtimes import INTERPRETED, RuntimeProfileTest
from harness.watching import WatchTest

LIBPHP = max(Path("/usr/lib").glob("libphp8*.so"))
# Python calls PHP, which calls Python.
SCRIPT = f"""import ctypes, os, sys
open("php.ini", "w").write("ffi.enable=1")
os.environ["PHPRC"] = "."
php = ctypes.PyDLL("{LIBPHP}", os.RTLD_GLOBAL)
php.php_embed_init(0, None)
def inner(): os.getppid()
def outer():
    php.zend_eval_string(b"function middle() {{ FFI::cdef('int PyRun_SimpleString(char *);')"
                         b"->PyRun_SimpleString('inner()'); }} middle();", None, b"embedded")
print("ready", flush=True)
sys.stdin.readline()
outer()
"""


class Profiles(RuntimeProfileTest):
    def test_frames_of_each_stand_in_their_places(self):
        child = self.start(PYTHON, "-Ic", SCRIPT, cwd=self.dir)
        profiler = self.attach_at_points(child)
        child.stdin.write(b"\n")
        [stack] = self.finish(profiler)[1]
        self.assertEqual(re.findall(
            r";(<module>|outer|{main}|middle|inner) \([^;]*_\[(\w+)\]", stack),
            [("<module>", "py"), ("outer", "py"), ("{main}", "php"), ("middle", "php"),
             ("<module>", "py"), ("inner", "py")])
        self.assertRegex(stack, r"_start;.*;outer .*;zend_execute;.*;middle .*;ffi_call.*;inner ")


class Languages(WatchTest):
    def trace(self, command, *defines):
        """Its end, and how many of its frames are interpreted."""
        consumer = self.consume(f"uprobe:{LIBC}:getppid", name=Path(command[0]).name,
                                bpf_object=consumer_object(" ".join(defines)))
        subprocess.run([*self.inside, *command], check=True, input=b"\n", capture_output=True)
        [trace] = consumer.traces()
        consumer.stop()
        return trace.end, sum(bool(address & INTERPRETED) for _, address in trace.frames)

    def load(self, command):
        watcher = self.watch()
        subprocess.run([*self.inside, *command], check=True, input=b"\n", capture_output=True)
        watcher.settle()
        watcher.stop()

    def test_only_those_named_are_shown(self):
        command = PYTHON, "-Ic", SCRIPT
        self.load(command)
        self.assertEqual([self.trace(command, "-DFLAGS=DELTAC_INTERPRETED",
                                     f"-DDELTAC_LANGUAGES=DELTAC_{name}")
                          for name in ("PYTHON", "PHP", "RUBY")],
                         [("root", 4), ("root", 3), ("root", 0)])

    def test_a_named_languages_generated_code_is_crossed_without_the_flag(self):
        script = self.write("compiled.php", b"<?php function f() { posix_getppid(); } f();")
        command = ("php", "-dopcache.enable_cli=1", "-dopcache.file_update_protection=0",
                   "-dopcache.jit_buffer_size=8M", "-dopcache.jit=function", script)
        self.load(command)
        self.assertEqual([self.trace(command, "-DFLAGS=0", *defines)
                          for defines in ([], ["-DDELTAC_LANGUAGES=DELTAC_PHP"])],
                         [("not-loaded", 0), ("root", 0)])
