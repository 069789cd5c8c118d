"""deltac profile: its subjects, its outputs and its refusals."""
# Needs: golang-go

import os
import re
import signal
import subprocess
from xml.etree import ElementTree

from harness.command import DELTAC, HANG_SECONDS, CommandTest
from harness.inputs import LIBC
from harness.kernel import AS_NOBODY
from harness.programs import ANY, DEEP, MAIN, QUIET_RATE, ProfileTest, deep, plugin, scenes
from harness.recipes import addresses
from harness.targets import await_cpu_time, program
from witness.file_id import file_key


def calls(count):
    return "--probe", f"{deep()}:probed", "--", deep(), "call", str(count)


class Running(ProfileTest):
    def test_follows_what_a_process_does_later_until_it_ends(self):
        for scene, callers, count in [
                (["fork"], f"{MAIN};in_child", 1), (["threads"], f"{ANY}{{2}}in_thread", 3),
                (["dlopen", plugin("first")], f"{MAIN};run_library;first", 1),
                (["exec", scenes(), "0", "recurse", "0"], f"{MAIN}(?:;recurse)?", 2)]:
            with self.subTest(scene[0]):
                child = self.start(scenes(), "0", "late", *scene)
                profiler = self.attach(child, "--probe", f"{scenes()}:probed")
                child.stdin.write(b"!")
                _, stacks = self.finish(profiler)
                self.assertEqual(self.assert_stacks(stacks, "", f"scenes;{callers};work;probed"),
                                 count)

    def test_several_processes_until_the_last_ends(self):
        first, second = (self.start(scenes(), "0", "late", scene) for scene in ("fork", "threads"))
        profiler = self.attach(first, "--pid", str(second.pid), "--pid", str(first.pid),
                               "--probe", f"{scenes()}:probed")
        first.stdin.write(b"!")
        first.wait()
        second.stdin.write(b"!")
        _, stacks = self.finish(profiler)
        self.assertEqual(self.assert_stacks(stacks, "in_child", f"scenes;{MAIN};in_child;.*"), 1)
        self.assertEqual(self.assert_stacks(stacks, "in_thread", ".*;work;probed"), 3)
        self.assertEqual(stacks.total(), 4)

    def test_samples_of_each_process_that_exists(self):
        spinning, reading = self.start(deep(), "spin"), self.start(deep(), "syscall")
        profiler = self.attach(spinning, *QUIET_RATE, "--pid", "2147483647", "--pid",
                               str(reading.pid), stderr=subprocess.PIPE)
        await_cpu_time(spinning, reading, ms=350)
        profiler.send_signal(signal.SIGINT)
        _, stacks = self.finish(profiler, status=1)
        self.assertRegex(profiler.stderr.read(), r"\A.*2147483647.*no such process.*\n\Z")
        self.assert_stacks(stacks, "spin$", f"deep;{DEEP};spin")
        self.assert_stacks(stacks, "read_zeros", f"deep;{DEEP};read_zeros.*")

    def test_two_threads_name_one_process(self):
        child = self.start(program("threads.cc"))
        pids = [f"--pid={tid}" for tid in os.listdir(f"/proc/{child.pid}/task")]
        self.deltac("profile", *pids, "--duration", "0.01", "-o", "out.svg")
        self.assertRegex((self.dir / "out.svg").read_text(), rf"process {child.pid}\b")

    def test_ends_when_its_only_reader_has_gone(self):
        reader, writer = os.pipe()
        os.close(reader)
        self.addCleanup(os.close, writer)
        self.assert_refused(["profile", "--pid", str(self.start(deep(), "sleep").pid)],
                            "standard output", "Broken pipe", stdout=writer, restore_signals=False)

    def test_interrupt_writes_the_profile_and_spares_the_process(self):
        child = self.start(deep(), "sleep")
        profiler = self.attach(child)
        profiler.send_signal(signal.SIGINT)
        self.assertEqual(self.finish(profiler)[0]["samples"], 0)
        self.assertIsNone(child.poll())

    def test_deleted_program(self):
        copy = self.write("deep", deep().read_bytes())
        copy.chmod(0o755)
        child = self.start(copy, "spin")
        copy.unlink()
        _, stacks = self.profile("--pid", str(child.pid), "--duration", "0.2")
        self.assert_stacks(stacks, "spin$", f"deep;{DEEP};spin")


class Probe(ProfileTest):
    def test_every_call_and_no_other_process(self):
        self.start(deep(), "call")
        summary, stacks = self.profile(*calls(500))
        self.assertEqual(self.assert_stacks(stacks, "", f"deep;{DEEP};call;probed"), 500)
        self.assertEqual(summary["dropped"], 0)

    def test_records_are_whole_where_the_ring_buffer_wraps(self):
        summary, stacks = self.profile(*calls(60000))
        self.assertGreater(summary["ring_bytes"], 32 << 20)
        self.assertEqual(self.assert_stacks(stacks, "", f"deep;{DEEP};call;probed"),
                         60000 - summary["dropped"])

    def test_children_that_take_turns_and_end(self):
        script = f"for i in $(seq 8); do {scenes()} 10 dlopen {plugin()} {plugin()} & done; wait"
        _, stacks = self.profile("--probe", f"{scenes()}:probed", "--", "taskset", "--cpu-list",
                                 str(min(os.sched_getaffinity(0))), "sh", "-c", script)
        self.assertEqual(self.assert_stacks(stacks, "", f"scenes;{MAIN};run_library;.*"), 16)

    def test_descendants_outlive_their_children(self):
        """On one CPU the kernel would swap the events of a grandchild and its parent."""
        script = f"sh -c 'for i in $(seq 9); do /bin/true; done; sleep 0.1; exec {deep()} call 1'"
        _, stacks = self.profile("--probe", f"{deep()}:probed", "--", "taskset", "--cpu-list",
                                 str(min(os.sched_getaffinity(0))), "sh", "-c",
                                 f"for i in $(seq 8); do {script}; done")
        self.assertEqual(self.assert_stacks(stacks, "", f"deep;{DEEP};call;probed"), 8)

    def test_address_and_library_function(self):
        for probe, tail in [(f"{deep()}:{addresses(deep())['probed']:#x}", f"{DEEP};call;probed"),
                            (f"{LIBC}:qsort", f"{MAIN};(?:descend;){{100}}[^;]*qsort")]:
            with self.subTest(tail[-6:]):
                _, stacks = self.profile("--probe", probe, "--", deep(), "call", "1")
                self.assertEqual(self.assert_stacks(stacks, "", f"deep;{tail}"), 1)


class Surroundings(ProfileTest):
    def test_pins_are_made_used_and_kept(self):
        for self.layout in ("native", "otel-2026"):
            with self.subTest(self.layout):
                self.pin_dir = self.bpffs / self.layout
                self.load(LIBC)
                child = self.start(deep(), "spin")
                summary, stacks = self.profile("--pin-dir", self.pin_dir, "--pid", str(child.pid),
                                               "--duration", "0.2")
                child.kill()
                self.assert_stacks(stacks, "spin$", f"deep;{DEEP};spin")
                self.assertEqual(summary["finished_in_user_space"], 0)
                self.assertIn(file_key(deep()), self.pins().keys())

    def test_private_maps_leave_no_pins(self):
        self.profile(*calls(1))
        self.assertEqual(os.listdir("/sys/fs/bpf"), [])
        self.assertIn(self.stored_blob(deep()), self.stored_blobs())

    def test_pid_namespaces(self):
        unshare = ("unshare", "--pid", "--fork", "--mount-proc")
        for name, outside, inside in [("deltac", unshare, ()), ("the command", (), unshare),
                                      ("both", unshare, unshare)]:
            with self.subTest(name):
                summary, stacks = self.profile("--", *inside, deep(), "spin", "200",
                                               wrapper=outside)
                self.assert_stacks(stacks, "spin$", f"deep;{DEEP};spin")
                self.assertIn("root", summary["kernel_ends"])

    def test_no_privilege(self):
        self.dir.chmod(0o777)
        said = self.deltac("profile", "--", "touch", "ran", status=1, wrapper=AS_NOBODY).stderr
        self.assertRegex(said, r"\A.*(root|sudo|CAP_).*\n\Z")
        self.assertFalse((self.dir / "ran").exists())

    def test_refusals(self):
        self.write("text", b"not a program\n" * 10)
        for args, name, cause in [
                (["--pid", "2147483647"], "2147483647", "no such process"),
                (["-o", "absent/x.svg", "--", "true"], "absent/x.svg", "cannot write"),
                (["--probe", "absent:main", "--", "true"], "absent", "No such file"),
                (["--probe", "text:main", "--", "true"], "text", "not an ELF file"),
                (["--probe", f"{deep()}:absent", "--", "true"], deep(), "no function absent"),
                (["--pin-dir", self.dir / "plain", "--", "true"], self.dir / "plain", "bpf|BPF")]:
            with self.subTest(cause):
                self.assert_refused(["profile", *args], name, cause)


class Outputs(ProfileTest):
    def test_table(self):
        text = self.deltac("profile", *calls(4)).stderr
        self.assertRegex(text, r"SELF +TOTAL +FUNCTION\n +100\S*% +100\S*%  probed \(deep\)\n")
        self.assertRegex(text, r"4 samples in .*: 4 whole \(100\S*%\), 0 incomplete, 0 dropped\n")

    def test_summary_has_the_reasons(self):
        text = self.deltac("profile", "--probe", f"{scenes()}:probed", "--",
                           scenes(), "0", "bad-address").stderr
        self.assertIn("\n  1 incomplete: bad-address\n", text)

    def test_json(self):
        summary, _ = self.profile(*calls(4))
        self.assertEqual(summary["functions"][0],
                         {"function": "probed", "path": str(deep()), "self": 4, "total": 4})

    def test_flame_graph(self):
        self.assertIn("wrote out.svg", self.deltac("profile", "-o", "out.svg", *calls(4)).stderr)
        graph = ElementTree.parse(self.dir / "out.svg")
        titles = [title.text for title in graph.iterfind(".//{*}title")]
        self.assertEqual(sum(title.startswith("descend") for title in titles), 100)

    def test_every_output_is_written(self):
        names = ["a.folded", "b.svg", "c.pb.gz", "d.folded"]
        text = self.deltac("profile", *(f"-o{name}" for name in names * 2), *calls(4)).stderr
        self.assertEqual(re.findall("wrote (.*)", text), names)
        for name, start in zip(names, [b"deep;_start;", b"<", b"\x1f\x8b", b"deep;_start;"]):
            self.assertEqual((self.dir / name).read_bytes()[:len(start)], start)

    def test_new_files_are_private_to_who_ran_sudo(self):
        self.write("old.svg", b"").chmod(0o644)
        (self.dir / "link.svg").symlink_to("target.svg")
        self.env["SUDO_UID"] = "1234"
        self.deltac("profile", "-onew.svg", "-oold.svg", "-olink.svg", *calls(1), umask=0o022)
        new, old, target = ((self.dir / f"{name}.svg").stat() for name in ("new", "old", "target"))
        self.assertEqual([file.st_mode & 0o777 for file in (new, old, target)],
                         [0o600, 0o644, 0o600])
        self.assertEqual((new.st_uid, old.st_uid), (1234, 0))

    def test_one_output_that_fails_spares_the_others(self):
        (self.dir / "taken.svg").mkdir()
        self.assert_refused(["profile", "-qo", "taken.svg", "-o", "out.folded", *calls(4)],
                            "taken.svg", "directory")
        self.assertRegex((self.dir / "out.folded").read_text(), r";probed 4\n\Z")

    def test_pprof(self):
        self.deltac("profile", "-o", "out.pb.gz", *calls(4))
        traces = subprocess.run(["go", "tool", "pprof", "-symbolize=none", "-traces", "out.pb.gz"],
                                cwd=self.dir, env=self.env, stdout=subprocess.PIPE, text=True,
                                check=True).stdout
        # The compiler may have given the loop several call sites.
        counts = re.findall(r" (\d+) +probed\n +call\n +handler\n", traces)
        self.assertEqual(sum(map(int, counts)), 4)
        self.assertEqual(traces.count("descend\n"), 100 * len(counts))


class Example(ProfileTest):
    def test_stack_at_a_uprobe(self):
        child = self.start(deep(), "call")
        example = DELTAC.parent / "examples/unwind"
        *frames, end = subprocess.run(
            [example, f"{example}.bpf.o", str(child.pid), deep(), "probed"], env=self.env,
            stdout=subprocess.PIPE, text=True, check=True, timeout=HANG_SECONDS).stdout.splitlines()
        found = [int(frame.split()[1], 16) for frame in frames]
        bias = found[0] - addresses(deep())["probed"]
        starts = sorted((at + bias, name) for name, at in addresses(deep()).items())
        names = [max((start for start in starts if start[0] <= at), default=(0, "?"))[1]
                 for at in found]
        self.assertRegex(";".join(reversed(names)), rf"\A{DEEP};call;probed\Z")
        self.assertEqual(end, "root")


class WrongCalls(CommandTest):
    def test_each_is_refused_before_anything_runs(self):
        run = ["--", "touch", "ran"]
        for args in ([], ["--pid", "2147483647", *run], ["--pid", "x"], ["-F", "0", *run],
                     ["-F", "x", *run], ["--duration", "-1", *run], ["-o", "out.txt", *run],
                     ["-o", "-", *run],
                     ["--probe", "file", *run], ["--probe", "file:", *run],
                     ["--probe", ":main", *run], ["--probe", "a:b", "-F", "9", *run],
                     ["--layout", "other", *run], ["-o", "out.txt", "-o", "out.svg", *run]):
            with self.subTest(" ".join(args)):
                self.assertIn("--help", self.deltac("profile", *args, status=2).stderr)
                self.assertFalse((self.dir / "ran").exists())
