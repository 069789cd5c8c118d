""".NET's frames are those of its own stack traces. Only conda-forge has builds of it."""

import json
import os
import re
import signal
import subprocess
from pathlib import Path

from harness.command import DELTAC, HANG_SECONDS, ROOT, NotApplicable
from harness.programs import named, samples_in
from harness.runtimes import RuntimeProfileTest, for_each_build
from harness.targets import wait_for_state, wait_until

if "DELTAC_INTERPRETERS" not in os.environ:
    raise NotApplicable("scripts/test-runtimes runs it, with conda-forge's builds")


def points(dotnet):
    """The compiler is called directly, since a project would ask for packages."""
    home = next(path.parent for path in dotnet.parents[1].glob("**/shared")
                if (path / "Microsoft.NETCore.App").exists())
    framework = max(home.glob("shared/Microsoft.NETCore.App/*"))
    compiler = max(home.glob("sdk/*/Roslyn/bincore/csc.dll"))
    references = " ".join(f"-r:{framework}/System.{name}.dll" for name in (
        "Private.CoreLib", "Runtime", "Console", "Linq", "Diagnostics.StackTrace", "Collections",
        "Reflection.Emit.Lightweight"))
    options = json.dumps({"runtimeOptions": {
        "framework": {"name": "Microsoft.NETCore.App", "version": framework.name},
        "configProperties": {"System.Globalization.Invariant": True}}})
    return home / "dotnet", named(
        "points.dll", f"echo '{options}' >points.runtimeconfig.json; "
                      f"csc() {{ DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1 {home}/dotnet {compiler} "
                      f"-nologo {references} -out:$2 {ROOT}/tests/dotnet/Points.cs; }}; csc")


@for_each_build("dotnet")
class Frames(RuntimeProfileTest):
    def start_points(self, mode):
        """In namespaces of its own, with its own /tmp. Returns it, and its process ID."""
        dotnet, program = points(self.interpreter)
        child = self.start("unshare", "-mpf", "--mount-proc", "--kill-child", "sh", "-c",
                           f'cd {program.parent} && mount -t tmpfs none /tmp && '
                           f'mkdir /tmp/app && cp points.* /tmp/app && exec "$@"', "sh",
                           dotnet, "/tmp/app/points.dll", mode, env={"LC_ALL": "C.UTF-8"})
        return child, int(Path(f"/proc/{child.pid}/task/{child.pid}/children").read_text())

    def test_known_points(self):
        child, _ = self.start_points("call")
        profiler = self.attach_at_points(child)
        child.stdin.write(b"\n")
        expected = child.stdout.read().decode().split()
        summary, stacks = self.finish(profiler)
        self.assertEqual((summary["whole"], summary["unnamed_jit"]), (3, 0), stacks)
        self.assertCountEqual([";".join(re.findall(r";((?:Shop|System)\.[^;]+)_\[j\]", stack))
                               .removesuffix(";Shop.Größe.Points.getppid")
                               for stack in stacks], expected)

    def test_methods_without_a_frame_keep_their_callers(self):
        child, _ = self.start_points("busy")
        profiler = self.attach(child, "-F", "4999")
        child.stdin.write(b"\n")
        _, stacks = self.finish(profiler)
        chain = ";".join(rf"Shop.Größe.Points.{name}_\[j\]" for name in ("Main", "Outer", "Inner"))
        self.assertGreater(samples_in(stacks, "Points.Leaf"), 100)
        self.assert_stacks(stacks, "Points.Inner", rf"[^[]*;{chain}(;.*)?")
        self.assert_stacks(stacks, "Points.Leaf", rf".*;{chain};Shop.Größe.Points.Leaf.*")

    def test_no_perf_map_is_advised_for_a_process_that_was_killed(self):
        """Its method was compiled before the profile, so only the list at the end would name it."""
        _, pid = self.start_points("spin")
        with subprocess.Popen([DELTAC, "profile", "--pid", str(pid)], env=self.env,
                              stdout=subprocess.PIPE, text=True) as profiler:
            try:
                self.await_sleep(profiler)
                stat = Path(f"/proc/{pid}/stat")
                ticks = int(stat.read_text().split()[13])
                wait_until(lambda: int(stat.read_text().split()[13]) > ticks + 50)
            finally:
                os.kill(pid, signal.SIGKILL)
            printed = profiler.communicate(timeout=HANG_SECONDS)[0]
        self.assertIn("is in JIT code without names\n", printed)

    def test_collected_methods_lend_no_names_also_in_periods(self):
        child, _ = self.start_points("generate")
        profiler = self.attach(child, "--every", "1", "-o", "%s.folded", stderr=subprocess.DEVNULL)
        child.stdin.write(b"\n")
        profiler.stdout.read()
        text = "".join(path.read_text() for path in self.dir.glob("[0-9]*.folded"))
        pairs = re.findall(r"Points.Main_.*Points.(Odd|Even)_\[j\];([^;]*);[^;]*Outer", text)
        self.assertGreater(len(set(pairs)), 100)
        for caller, callee in pairs:
            self.assertRegex(callee, rf"dynamicClass.{caller}\d")

    def test_symbolize_names_the_addresses_of_a_live_process(self):
        child, pid = self.start_points("wait")
        child.stdin.write(b"\n")
        expected = child.stdout.readline().decode().strip().split(";")
        wait_for_state(pid, "S")
        thread = json.loads(self.deltac("stack", "--json", str(pid)).stdout)["threads"][0]
        lines = "".join(f"0 {frame['address']}\n"
                        for frame in reversed(thread["frames"]) if frame["jit"])
        done = self.deltac("symbolize", "--frames", "--pid", str(pid), "-", stdin=lines)
        self.assertEqual(re.findall(r" (.*) \[j\]", done.stdout)[:len(expected)], expected)

    def test_stack_leaves_the_process_as_it_was(self):
        child, pid = self.start_points("wait")
        child.stdin.write(b"\n")
        expected = child.stdout.readline().decode().strip().split(";")
        wait_for_state(pid, "S")
        files = sorted(os.listdir(f"/proc/{pid}/root/tmp"))
        for _ in range(2):
            thread = json.loads(self.deltac("stack", "--json", str(pid)).stdout)["threads"][0]
            names = [frame["function"] for frame in reversed(thread["frames"]) if frame["jit"]]
            self.assertEqual((thread["whole"], names[:len(expected)]), (True, expected))
        self.assertEqual(sorted(os.listdir(f"/proc/{pid}/root/tmp")), files)
        os.kill(pid, signal.SIGSTOP)
        wait_for_state(pid, "T")
        self.assertIn("does not answer", self.deltac("stack", str(pid)).stderr)
