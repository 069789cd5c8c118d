"""Running programs from testdata/programs/, and their stacks as deltac and eu-stack see them."""

import json
import re
import subprocess
import time
from pathlib import Path

from .command import HANG_SECONDS, CommandTest
from .inputs import TESTDATA
from .recipes import make


def program(source, flags=""):
    compiler = "g++" if source.endswith(".cc") else "gcc -D_GNU_SOURCE"
    return make(f"{compiler} -O2 -fomit-frame-pointer -pthread {flags} "
                f"'{TESTDATA}/programs/{source}'")


def status_of(tid, field):
    return re.search(rf"^{field}:\s*(\S+)", Path(f"/proc/{tid}/status").read_text(), re.M)[1]


def wait_until(condition):
    deadline = time.monotonic() + HANG_SECONDS
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError("the awaited state never came")
        time.sleep(0.005)
    return result


def await_cpu_time(*children, ms=150):
    """Returns once each process has run for that much longer, however busy the machine is."""
    def used_ms(child):
        fields = Path(f"/proc/{child.pid}/stat").read_text().rpartition(")")[2].split()
        return 10 * (int(fields[11]) + int(fields[12]))

    goals = {child: used_ms(child) + ms for child in children}
    wait_until(lambda: all(used_ms(child) >= goal for child, goal in goals.items()))


def wait_for_state(pid, states):
    wait_until(lambda: all(status_of(task.name, "State") in states
                           for task in Path(f"/proc/{pid}/task").iterdir()))


def functions(thread):
    return [frame["function"] for frame in thread["frames"]]


def addresses(threads):
    return {thread["tid"]: [int(frame["address"], 16) for frame in thread["frames"]]
            for thread in threads}


def eu_stack(*args):
    """Addresses by thread. With an empty environment it asks no server for debug files."""
    listing = subprocess.run(["eu-stack", "-q", "-n0", *args], env={"PATH": "/usr/bin"},
                             stdout=subprocess.PIPE, text=True, check=True).stdout
    parts = re.split(r"^TID (\d+):", listing, flags=re.M)
    return {int(tid): [int(address, 16) for address in re.findall(r"^#\d+ +(\w+)", frames, re.M)]
            for tid, frames in zip(parts[1::2], parts[2::2])}


class StackTest(CommandTest):
    def start(self, *command, states="S", **options):
        """A process that has said "ready", and whose threads have come to one of the states."""
        child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                                 cwd=self.dir, **options)
        self.addCleanup(child.communicate)
        self.addCleanup(child.kill)
        self.assertEqual(child.stdout.readline(), b"ready\n")
        wait_for_state(child.pid, states)
        return child

    def start_python(self):
        return self.start("/usr/bin/python3", "-ISc",
                          "import os; os.write(1, b'ready\\n'); "
                          "sorted([0], key=lambda n: os.read(n, 1))")

    def stacks(self, *args, **options):
        done = self.deltac("stack", "--json", *map(str, args), **options)
        return json.loads(done.stdout)["threads"]

    def whole_stacks(self, *args, **options):
        threads = self.stacks(*args, **options)
        for thread in threads:
            self.assertEqual((thread["whole"], thread["end"]), (True, "root"), thread)
            self.assertFalse([frame for frame in thread["frames"] if frame["guessed"]])
        return threads

    def assert_deep(self, *args, **options):
        """There is one thread, with all the frames of deep.c."""
        [thread] = self.whole_stacks(*args, **options)
        self.assertRegex(" ".join(map(str, functions(thread))),
                         r"handler .* compare .* (descend ){100}main .*_start$")
        return thread
