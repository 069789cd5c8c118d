"""The programs of testdata/programs/, built without frame pointers, and their profiles."""

import json
import re
import shlex
import signal
import subprocess
import time
from collections import Counter
from pathlib import Path

from .command import DELTAC, HANG_SECONDS
from .inputs import TESTDATA
from .kernel import KernelTest
from .recipes import make

SOURCES = shlex.quote(str(TESTDATA / "programs"))
FLAGS = "-O2 -fomit-frame-pointer"

# For tests that check all of standard error. At this rate a short run has too few timer periods
# for the warning about missed ones, which a busy host would otherwise bring about.
QUIET_RATE = "-F", "49"

# Patterns for folded stacks. The C library's own frames have names only with its debug file.
ANY = "(?:[^;]+;)"
MAIN = f"_start;{ANY}{{2}}main"
DEEP = f"{MAIN};(?:descend;){{100}}{ANY}{{1,3}}compare;{ANY}{{2,4}}handler"
IN_KERNEL = r"(?:;[^;]+_\[k\])"

# Moments at which a thread has no stack to walk. Its kernel frames show that it was at one.
UNWALKABLE = (
    # execve has woken the parent of a vfork, which overwrites the stack that they still share.
    r"\[incomplete: [a-z-]+\];.*;begin_new_exec_\[k\]",
    # execve has replaced the memory, but not yet the registers.
    rf"\[incomplete: no-mapping\];\[unknown\]{IN_KERNEL}*;load_elf_binary_\[k\]",
    # The kernel changes sp and pc one after the other, to enter or leave a signal handler.
    r"\[incomplete: [a-z-]+\];.*(?:sys_rt_sigreturn|setup_rt_frame)_\[k\]",
    # A page of the stack is unmapped while a copy-on-write fault replaces it.
    r"\[incomplete: unreadable\];.*;(?:do_wp_page|wp_page_copy)_\[k\]",
)


def named(name, recipe):
    """A program whose file, and so whose processes, have this name."""
    return make(f"{recipe} -o {name}").with_name(name)


def deep(compiler="gcc"):
    return named("deep", f"{compiler} {FLAGS} {SOURCES}/deep.c")


def plugin(name="plugin", frame_bytes=200):
    return named(f"{name}.so", f"gcc {FLAGS} -shared -fPIC -DNAME={name} "
                               f"-DFRAME_BYTES={frame_bytes} {SOURCES}/plugin.c")


def scenes():
    return named("scenes", f"gcc {FLAGS} -pthread -Wl,-z,lazy {SOURCES}/scenes.c {plugin()}")


def words():
    return named("words", f"g++ {FLAGS} {SOURCES}/words.cc")


def trees():
    cache = shlex.quote(str(DELTAC.parent / "go-cache"))
    return make(f"GOCACHE={cache} GOFLAGS= GOENV=off GOTOOLCHAIN=local CGO_ENABLED=0 "
                f"go build -o trees {SOURCES}/trees.go").with_name("trees")


def await_epoll(process):
    """Returns once the process waits for events."""
    deadline = time.monotonic() + HANG_SECONDS
    while not re.search("ep_poll|epoll", Path(f"/proc/{process.pid}/wchan").read_text()):
        if process.poll() is not None or time.monotonic() > deadline:
            raise RuntimeError(f"{process.args} never came to wait")
        time.sleep(0.01)


def pages_migrated():
    counters = re.findall(r"(?m)^pgmigrate_\w+ (\d+)", Path("/proc/vmstat").read_text())
    return sum(map(int, counters))


def samples_in(stacks, mark):
    return sum(count for stack, count in stacks.items() if re.search(mark, stack))


def warnings_in(said):
    """deltac's own lines in standard error, which under --json also has the command's output."""
    return "".join(re.findall(r"(?m)^deltac: .*\n", said))


class ProfileTest(KernelTest):
    def start(self, *command, **options):
        """A process that has said that it is ready."""
        child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0,
                                 **options)
        self.addCleanup(child.communicate)
        self.addCleanup(child.kill)
        self.assertEqual(child.stdout.readline(), b"ready\n")
        return child

    def profile(self, *args, **options):
        """The JSON summary, and the counts of the folded stacks."""
        done = self.deltac("profile", "--json", "-o", "out.folded", *args, **options)
        return self.results(done.stdout)

    def whole_profile(self, *args, cut=()):
        """A profile with no sample dropped, and none cut short but for a known cause.

        `cut` has patterns for the program's own causes, as UNWALKABLE has for the kernel's.
        """
        known = re.compile(f"[^;]+;(?:{'|'.join((*UNWALKABLE, *cut))})")
        for _ in range(5):
            migrated = pages_migrated()
            summary, stacks = self.profile(*args)
            unexplained = [stack for stack in stacks
                           if "[incomplete" in stack and not known.match(stack)]
            # A stack page that the kernel is migrating cannot be read, and no frame shows that.
            # Such a run proves nothing, so another has to.
            if not (unexplained and pages_migrated() > migrated
                    and all("[incomplete: unreadable]" in stack for stack in unexplained)):
                break
        self.assertFalse(unexplained, "\n".join(unexplained[:10]))
        self.assertEqual(summary["dropped"], 0)
        self.assertEqual(summary["samples"] - summary["whole"], samples_in(stacks, r"\[incomplete"))
        return summary, stacks

    def attach(self, child, *args, **options):
        """Returns once the profiler waits for samples."""
        profiler = subprocess.Popen(
            [DELTAC, "profile", "--json", "-o", "out.folded", "--pid", str(child.pid), *args],
            cwd=self.dir, env=self.env, stdout=subprocess.PIPE, text=True, **options)
        self.addCleanup(profiler.communicate)
        self.addCleanup(profiler.send_signal, signal.SIGCONT)
        self.addCleanup(profiler.terminate)
        self.await_sleep(profiler)
        return profiler

    await_sleep = staticmethod(await_epoll)

    def finish(self, profiler, status=0):
        printed = profiler.stdout.read()
        self.assertEqual(profiler.wait(HANG_SECONDS), status)
        return self.results(printed)

    def results(self, printed):
        summary = json.loads(printed)
        folded = (self.dir / "out.folded").read_text()
        lines = (line.rpartition(" ") for line in folded.splitlines())
        stacks = Counter({stack: int(count) for stack, _, count in lines})
        self.assertEqual(stacks.total(), summary.get("off_cpu_us", summary["samples"]))
        return summary, stacks

    def assert_stacks(self, stacks, mark, pattern):
        """Some stacks contain `mark`, and all of those are `pattern`. Returns their samples."""
        marked = {stack: count for stack, count in stacks.items() if re.search(mark, stack)}
        self.assertTrue(marked, f"no {mark} in {list(stacks)[:5]}")
        for stack in marked:
            self.assertRegex(stack, rf"\A{pattern}\Z")
        return sum(marked.values())
