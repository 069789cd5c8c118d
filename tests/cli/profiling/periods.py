"""`profile --every` and `--user`."""
# Needs: golang-go nodejs

import json
import os
import pwd
import re
import shutil
import signal
import subprocess
import time
from collections import Counter

from harness.command import DELTAC, ROOT
from harness.inputs import LIBC
from harness.pprof import pprof_samples
from harness.programs import ProfileTest, deep, named, samples_in
from harness.targets import wait_until

CALLS = "--probe", f"{LIBC}:getppid"


def counter():
    """Calls getppid until it gets a signal, and prints how often."""
    return named("counter", """echo '#include <signal.h>
        #include <stdio.h>
        #include <unistd.h>
        volatile int ends; void end(int n) { ends = 1; }
        int main(void) { long n = 0; signal(SIGUSR1, end); puts("ready"); fflush(0); getchar();
            for (; !ends; n++) getppid(), usleep(100);
            printf("%ld", n); }' | gcc -O2 -xc -""")


def folded(path):
    lines = (line.rpartition(" ") for line in path.read_text().splitlines())
    return Counter({stack: int(count) for stack, _, count in lines})


class Running:
    """A profile in periods, whose JSON is read as it comes."""

    def __init__(self, test, *args):
        self.process = subprocess.Popen([DELTAC, "profile", "--json", *map(str, args)], text=True,
                                        cwd=test.dir, env=test.env, stdout=subprocess.PIPE,
                                        stderr=subprocess.PIPE)
        test.addCleanup(self.process.wait)
        test.addCleanup(self.process.kill)
        self.printed = self.process.stdout.readline()
        test.await_sleep(self.process)

    def next(self):
        line = self.process.stdout.readline()
        self.printed += line
        return json.loads(line.lstrip(","))

    def finish(self):
        """The summary, and the warnings."""
        with self.process:
            summary = json.loads(self.printed + self.process.stdout.read())
            return summary, self.process.stderr.read()


class Periods(ProfileTest):
    def test_each_call_is_in_one_file(self):
        child = self.start(counter())
        profile = Running(self, "--every", 1, *CALLS, "--pid", child.pid, "-o", "%s.folded",
                          "-o", "%F_%T.pb.gz")
        child.stdin.write(b"\n")
        profile.next()
        # It has to catch up with two seams.
        profile.process.send_signal(signal.SIGSTOP)
        time.sleep(2)
        profile.process.send_signal(signal.SIGCONT)
        while not profile.next()["samples"]:
            pass
        child.send_signal(signal.SIGUSR1)
        summary, warnings = profile.finish()
        periods = summary["periods"]
        self.assertEqual((warnings, summary["samples"]), ("", int(child.stdout.read())))
        self.assertEqual(sum(period["samples"] for period in periods), summary["samples"])
        self.assertEqual({period["duration_ns"] for period in periods[:-1]}, {10**9})
        for index, period in enumerate(periods):
            start = int(periods[0]["start"]) + index
            self.assertEqual(period["files"], [
                f"{start}.folded", time.strftime("%F_%T.pb.gz", time.localtime(start))])
            stacks = folded(self.dir / period["files"][0])
            self.assertEqual(samples_in(stacks, r"^counter;_start;.*;main;getppid$"),
                             period["samples"])
            self.assertEqual(sum(sample.count for sample in pprof_samples(
                self.dir / period["files"][1], self.env)), period["samples"])

    def test_duration_leaves_no_sliver(self):
        done = self.deltac("profile", "--every", "1", "-d", "2", "-o", "%Y/%s/a.svg",
                           "--", deep(), "spin")
        self.assertEqual(len(re.findall(r"wrote [\d/]+a.svg: \d+ samples", done.stderr)), 2)
        self.assertEqual(len(list(self.dir.glob("*/*/a.svg"))), 2)

    def test_a_wait_is_split_at_the_seams_and_keeps_its_names(self):
        child = self.start("/usr/bin/python3", "-c",
                           "def rest(): print('ready', flush=True); input()\nrest()")
        profile = Running(self, "--every", 0.2, "--off-cpu", "--pid", child.pid, "-o", "a.folded")
        # It is woken once, to have its stack read.
        profile.next()
        for _ in range(5):
            profile.next()
            self.assertEqual(samples_in(folded(self.dir / "a.folded"), r";rest \(<string>"), 200000)
        child.kill()
        self.assertRegex(profile.finish()[1], r"\A.*a.folded: warning: .* will replace .*\n\Z")

    def test_names_and_labels_outlast_many_periods(self):
        child = self.start("node", "-e", "console.log('ready'); function point() { process.ppid; }"
                                         "process.stdin.on('data', () => setInterval(point, 2))")
        profile = Running(self, "--every", 0.2, *CALLS, "--pid", child.pid, "-o", "a.pb.gz")
        child.stdin.write(b"\n")
        for _ in range(6):
            while not profile.next()["samples"]:
                pass
            for sample in pprof_samples(self.dir / "a.pb.gz", self.env):
                self.assertIn("point", sample.functions)
                self.assertIn("cgroup", sample.labels)

    def test_a_full_disk_costs_its_periods_and_one_warning(self):
        disk = self.dir / "disk"
        disk.mkdir()
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=256k", "none", disk], check=True)
        self.addCleanup(subprocess.run, ["umount", "-l", disk])
        (disk / "filler").write_bytes(bytes(256 << 10))
        child = self.start(counter())
        profile = Running(self, "--every", 1, *CALLS, "--pid", child.pid, "-o", "disk/%s.pb.gz",
                          "-o", "disk/%s.svg")
        child.stdin.write(b"\n")
        self.assertEqual([profile.next()["files"] for _ in range(2)], [[], []])
        (disk / "filler").unlink()
        while not profile.next()["files"]:
            pass
        child.kill()
        summary, warnings = profile.finish()
        self.assertRegex(warnings, r"\A.*warning: cannot write .*No space left.*\n\Z")
        self.assertEqual((profile.process.returncode, summary["lost_periods"]),
                         (0, sum(not period["files"] for period in summary["periods"])))
        self.assertCountEqual([f"disk/{path.name}" for path in disk.iterdir()],
                              [name for period in summary["periods"] for name in period["files"]])

    def test_files_that_have_gone_are_forgotten(self):
        """Their numbers go to other files, which must get their own names."""
        programs = [named(name, f"gcc -O2 -DNAME={name} -DBYTES=200 "
                                f"{ROOT}/testdata/programs/one_function.c")
                    for name in ("ab", "cd")]
        shell = self.start("sh", "-c",
                           "echo ready; while read -r line; do $line >/dev/null; echo; done")
        profile = Running(self, "--every", 1, "--pid", shell.pid, "-o", "%s.folded")

        def descriptors():
            return subprocess.run(["ls", "-l", f"/proc/{profile.process.pid}/fd"], text=True,
                                  capture_output=True).stdout

        for source in programs:
            for number in range(4):
                copy = shutil.copy(source, self.dir / f"{source.name}-{number}")
                shell.stdin.write(f"{copy} 40\n".encode())
                shell.stdout.readline()
                wait_until(lambda: str(copy) in descriptors())
                os.unlink(copy)
            if source == programs[0]:
                wait_until(lambda: f"{self.dir}/ab-" not in descriptors())
                now = time.time()
                while profile.next()["start"] < now:
                    pass
        shell.kill()
        profile.finish()
        stacks = sum((folded(path) for path in self.dir.glob("*.folded")), Counter())
        for name in "ab", "cd":
            self.assert_stacks(stacks, f";{name}(;|$)", rf"{name}-\d;_start;.*")


class User(ProfileTest):
    def test_command_and_files_are_that_user_s(self):
        nobody = pwd.getpwnam("nobody")
        victim = self.write("victim", b"kept")
        (self.dir / "link.svg").symlink_to(victim)
        self.write("old.folded", b"")
        done = self.deltac("profile", "--user", "nobody", *CALLS, "-o", "link.svg",
                           "-o", "old.folded", "--",
                           "sh", "-c", "grep '^[UG]' /proc/self/status; echo $HOME $USER")
        self.assertRegex(done.stdout, rf"Uid:(\t{nobody.pw_uid}){{4}}\n"
                                      rf"Gid:(\t{nobody.pw_gid}){{4}}\n"
                                      rf"Groups:\t{nobody.pw_gid} \n{nobody.pw_dir} nobody\n\Z")
        self.assertIn(";getppid ", (self.dir / "old.folded").read_text())
        for name in "link.svg", "old.folded":
            status = (self.dir / name).lstat()
            self.assertEqual((status.st_uid, status.st_gid, status.st_mode),
                             (nobody.pw_uid, nobody.pw_gid, 0o100600))
        self.assertEqual(victim.read_bytes(), b"kept")

    def test_a_number_needs_no_name(self):
        self.assertEqual(self.deltac("profile", "--user", "54321", "--", "id", "-u").stdout,
                         "54321\n")
