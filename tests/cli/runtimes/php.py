"""PHP's frames in `profile`, `stack` and deltac_trace are those of its own backtraces."""
# Needs: gdb golang-go libphp-embed php-cli php-fpm

import re
import struct
import subprocess
import time
from functools import cache
from pathlib import Path
from socket import AF_UNIX, socket as Socket

from harness.command import ROOT
from harness.programs import named, samples_in
from harness.runtimes import (AT_POINTS, RuntimeProfileTest, RuntimeStackTest, RuntimeTraceTest,
                              calls_in, for_each_build)

POINTS = ROOT / "tests/php/points.php"
BUSY = ROOT / "tests/php/busy.php"
LOOP = r"execute_ex[^;]*;(?:\w+_\[i\];)*"
for_each_php = for_each_build("/usr/bin/php")


@cache
def php(interpreter, jit=None):
    """The command, without the system's settings."""
    modules = subprocess.check_output([interpreter, "-nm"], text=True)
    settings = [] if "posix" in modules else ["extension=posix"]
    if jit:
        settings += [] if "OPcache" in modules else ["zend_extension=opcache"]
        settings += [f"opcache.{setting}" for setting in (
            "enable_cli=1", "file_update_protection=0", "jit_buffer_size=16M", f"jit={jit}",
            "jit_hot_func=2", "jit_hot_loop=2", "jit_hot_return=2", "jit_hot_side_exit=2")]
    return interpreter, "-n", *(f"-d{setting}" for setting in settings)


def frame(name):
    """A pattern for one of PHP's frames in a folded stack."""
    return rf"{re.escape(name)} \([^;]*\)_\[php\]"


def request(path, **variables):
    """What a FastCGI server prints for one request. Each name and value has under 128 bytes."""
    pairs = b"".join(bytes([len(name), len(value)]) + (name + value).encode()
                     for name, value in variables.items())
    # The request begins, for a responder; its variables and their end; the end of its input.
    records = (1, b"\0\1" + bytes(6)), (4, pairs), (4, b""), (5, b"")
    page = b""
    with Socket(AF_UNIX) as connection:
        connection.connect(str(path))
        connection.sendall(b"".join(struct.pack(">BBHH2x", 1, kind, 1, len(body)) + body
                                    for kind, body in records))
        with connection.makefile("rb") as answer:
            while (head := struct.unpack(">xB2xHBx", answer.read(8)))[0] != 3:
                page += answer.read(head[1] + head[2])[:head[1] * (head[0] == 6)]
    return page.decode()


class PhpProfileTest(RuntimeProfileTest):
    def start_held(self, interpreter, *arguments):
        """PHP opens its extensions later than the gate closes."""
        hold = self.write("hold.php", b'<?php echo "ready\\n"; fgets(STDIN);')
        return self.start(interpreter, f"-dauto_prepend_file={hold}", *arguments, env=self.env)

    def check_places(self, stacks, loop=LOOP):
        """Each function that C has called follows the native frames that called it."""
        for name, caller in [("{main}", "zend_execute"), ("Points\\compare", "zend_call_function"),
                             ("Points\\Magic->__get", "zend_call_function"),
                             ("Points\\Once->current", "zend_call_function"),
                             ("Points\\generate", "zend_generator_resume")]:
            mark = rf"^(?!.*Fiber->).*;{frame(name)}"
            self.assert_stacks(stacks, mark, rf".*;{caller};(?:\w+_\[i\];)*{loop}{frame(name)};.*")
        # A fiber's native stack ends at its own root, and the frames that resumed it follow.
        for stack in stacks:
            self.assertNotRegex(stack, r"_\[php\];(?:.*;)?_start;")
            self.assertNotRegex(stack, r"Fiber->[^;]*;(?:[^;(]*;)?execute_ex")


@for_each_php
class Profiles(PhpProfileTest):
    def test_known_points(self):
        stacks = self.check_points(*php(self.interpreter), POINTS)
        self.check_places(stacks)
        # Between array_map and a destructor lies the loop of the callback, which has no frame left.
        self.assert_stacks(stacks, rf"{frame('array_map')};[^(]*;Points.Mortal->__destruct",
                           rf".*;{frame('array_map')};[^(]*;{LOOP}[^(]*zend_objects_destroy_object"
                           rf"[^(]*;{LOOP}Points.Mortal->__destruct.*")
        self.assert_stacks(stacks, "", rf".*;{LOOP}(?:[^;]*_\[php\];)*{frame('posix_getppid')};"
                                       r"[^(]*getppid")

    def test_known_points_in_compiled_code(self):
        for jit, rounds in ("function", "1"), ("tracing", "5"):
            self.env["ROUNDS"] = rounds
            stacks = self.check_points(*php(self.interpreter, jit), POINTS)
            self.check_places(stacks, f"(?:{LOOP})?")
            self.assertTrue(samples_in(stacks, r"^(?!.*execute_ex)"), "the JIT has run")

    def test_samples_at_any_instruction(self):
        calls = calls_in(BUSY, " // ")
        for jit in None, "function", "tracing":
            summary, stacks = self.profile("-o", "out.pb.gz", "-F", "9999", "--",
                                           *php(self.interpreter, jit), BUSY, "250")
            self.assertGreater(summary["whole"], 0.95 * summary["samples"])
            self.assertEqual(summary["guessed"], 0)
            for stack in stacks:
                self.assertNotRegex(stack, r"_\[php\];(?:.*;)?_start;")
                self.assertNotRegex(stack, r";execute_ex;.*(?<!_\[i\]);\{main\}")
            for _, places in self.pprof_stacks():
                frames = [re.fullmatch(r"(\S+) (.*):(\d+)", place).groups() for place in places]
                self.assertEqual([name for name, _, _ in frames[-1:]], ["{main}"][:len(frames)])
                for (callee, _, _), (caller, _, line) in zip(frames, frames[1:]):
                    self.assertIn(callee, calls.get(int(line)) or
                                  {"callback", "holds", "Mortal->__destruct"}
                                  if line != "0" or caller == "array_map" else (), places)

    def test_compiled_regular_expressions(self):
        script = self.write("match.php", b"<?php $text = str_repeat('abc def 123,', 500);\n"
                                         b"for ($n = 9999; $n--;)"
                                         b"preg_match('/\\w+?\\s\\d+;/', $text . ' ;');")
        child = self.start_held(*php(self.interpreter), script)
        profiler = self.attach(child, "-F", "4999", "--no-inline")
        child.stdin.write(b"\n")
        _, stacks = self.finish(profiler)
        matching = samples_in(stacks, r"^[^;]+;_start;.*preg_match .*;\w*pcre2_jit_match\w*$")
        self.assertGreater(matching, 0.5 * stacks.total(), stacks.most_common(2))
        self.assertLess(samples_in(stacks, r"\[incomplete"), 0.02 * stacks.total())

    def test_a_forked_child_has_not_mapped_opcaches_pages(self):
        script = self.write("forks.php", b"<?php " + b"".join(
            b"function filler_%d() { return 'text %d'; }\n" % (i, i) for i in range(3000)) +
            b"function hot() { for ($i = 0; $i < 40000000; $i++); }"
            b"pcntl_fork() ? pcntl_wait($status) : hot();")
        if "pcntl" in subprocess.check_output([self.interpreter, "-nm"], text=True):
            _, stacks = self.profile("-F", "999", "--", *php(self.interpreter, "disable"), script)
            self.assertGreater(samples_in(stacks, frame("hot")),
                               0.5 * samples_in(stacks, "execute_ex"))

    def test_line_of_the_innermost_frame(self):
        script = self.write("slow.php", b"<?php function add($n) {\n"
                                        b"  for ($s = abs($n); $n; $n--)\n"
                                        b"    $s = " + b"$n + " * 99 + b"1;\n"
                                        b"} add(200000);")
        summary, _ = self.profile("-F", "4999", "--", *php(self.interpreter), script)
        hottest = summary["interpreted"][0]
        self.assertEqual((hottest["function"], hottest["path"], hottest["line"],
                          hottest["language"]), ("add", str(script), 3, "php"))


class DebiansOtherBuilds(PhpProfileTest):
    def test_library_in_a_program_that_has_a_copy_of_its_globals(self):
        source = ("int php_embed_init(int, char **), zend_eval_string(char *, void *, char *);"
                  "void php_embed_shutdown(void); extern volatile char executor_globals[];"
                  "int main(int n, char **v) { php_embed_init(n - 1, v + 1);"
                  'zend_eval_string(v[1], 0, "embedded"); php_embed_shutdown();'
                  "return executor_globals[99] * 0; }")
        library = max(Path("/usr/lib").glob("libphp8*.so"))
        program = named("embedder",
                        f"echo '{source}' | gcc -no-pie -fno-pie -xc - -xnone {library}")
        _, stacks = self.profile(*AT_POINTS, "--", program,
                                 "function f() { posix_getppid(); } array_map('f', [1]);")
        self.assert_stacks(stacks, "", rf".*;main;.*;{LOOP}\{{main\}} \(embedded\)_\[php\];"
                                       rf"{frame('array_map')};[^(]*;{LOOP}{frame('f')};.*;getppid")

    def test_workers_of_fpm(self):
        socket = self.dir / "socket"
        settings = self.write("fpm.conf", f"[global]\nerror_log=/dev/null\n[test]\n"
                                          f"listen={socket}\npm=static\n"
                                          "pm.max_children=2\n".encode())
        script = self.write("page.php", f"<?php $argv = ['', 'call']; require '{POINTS}';".encode())
        server = max(Path("/usr/sbin").glob("php-fpm8*"))
        master = subprocess.Popen([server, "-FRy", settings])
        self.addCleanup(master.wait)
        self.addCleanup(master.terminate)
        while master.poll() is None and not socket.exists():
            time.sleep(0.01)
        profiler = self.attach_at_points(master)
        page = request(socket, SCRIPT_FILENAME=str(script), REQUEST_METHOD="GET")
        master.terminate()
        self.check_printed(profiler, page.splitlines()[-1])


@for_each_php
class Stacks(RuntimeStackTest):
    def test_live_and_in_a_core(self):
        for jit in None, "function":
            self.check_threads(*php(self.interpreter, jit), POINTS)


@for_each_php
class Traces(RuntimeTraceTest):
    def test_flag_with_a_watcher(self):
        self.check_traces("php", *php(self.interpreter), POINTS)


def impostor(data):
    source = (f"{data} int getppid(void), zend_execute; long executor_globals[256];"
              "int execute_ex(void) { return getppid() + getppid(); } int main(void) {"
              "for (int i = 0; i < 256; i++) executor_globals[i] = (long)executor_globals;"
              "return !execute_ex(); }")
    return named("impostor", f"echo '{source}' | gcc -rdynamic -xc -")


class OtherBuilds(RuntimeProfileTest):
    """Programs that export PHP's symbols. Their every pointer leads back to itself."""

    def check(self, api):
        program = impostor(f'const char id[] = "API{api},NTS";')
        done = self.deltac("profile", "--json", "-o", "out.folded", *AT_POINTS, "--", program)
        _, stacks = self.results(done.stdout)
        self.assertEqual(
            self.assert_stacks(stacks, "", r"impostor;_start;[^(]*;execute_ex;getppid"), 2)
        return done.stderr

    def test_one_warning_and_native_stacks(self):
        for api in 320190902, 420990101:
            self.assertRegex(self.check(api),
                             r"\A.*impostor: warning: its PHP frames .*8\.0 to.*\n\Z")

    def test_no_frame_is_made_up(self):
        self.assertEqual(self.check(420220829), "")
