"""What profile and stack show of inlined functions and lines; children, hints and waits."""
# Needs: golang-go musl-tools rustc strace

import re
import subprocess
from xml.etree import ElementTree

from harness.inputs import LIBC
from harness.names import CXX_CHAIN, GO_CHAIN, RUST_CHAIN, cxx, go, rust, slow_places
from harness.programs import DEEP, SOURCES, ProfileTest, deep, named, scenes
from harness.recipes import addresses, make
from harness.targets import StackTest, functions, wait_until
from harness.traces import opened, traced


class Inlined(ProfileTest):
    def pprof(self, view):
        return subprocess.run(["go", "tool", "pprof", view, "out.pb.gz"], cwd=self.dir, check=True,
                              env=self.env, capture_output=True, text=True).stdout

    def test_slow_spot_is_the_hottest(self):
        for name, elf, chain in [("C++", cxx(), CXX_CHAIN), ("Rust", rust(), RUST_CHAIN),
                                 ("Go", go("-ldflags=-s"), GO_CHAIN)]:
            with self.subTest(name):
                summary, stacks = self.profile("--", elf, "200")
                self.assertEqual(summary["functions"][0]["function"], chain[0])
                self.assertEqual(stacks.most_common(1)[0][0].split(";")[-3:],
                                 [chain[2], f"{chain[1]}_[i]", f"{chain[0]}_[i]"])

    def test_no_inline(self):
        summary, stacks = self.profile("--no-inline", "--", cxx(), "100")
        self.assertEqual(summary["functions"][0]["function"], CXX_CHAIN[-1])
        self.assertNotIn("_[i]", "".join(stacks))

    def test_pprof(self):
        pid = self.deltac("profile", "-o", "out.pb.gz", "--", "sh", "-c",
                          f"echo $$; exec {cxx()} 200").stdout.split()[0]
        raw, (source, line) = self.pprof("-raw"), slow_places("cc")[0]
        self.assertRegex(raw, rf"Mappings\n1: \S+ {cxx()} \w+ \[FN\]\[FL\]\[LN\]\[IN\]\n")
        self.assertIn(f"pid:[{pid}] tid:[{pid}]", raw)
        self.assertRegex(raw, r"\s+".join(
            rf"{re.escape(name)} {re.escape(source)}:{number}(:0)? s=0\(_ZN\w+\)"
            for name, (_, number) in zip(CXX_CHAIN, slow_places("cc"))))
        self.assertRegex(self.pprof("-list=checksum"), rf"\dms +\d+\S*ms +{line}:.*// slow\n")

    def test_pprof_main_program_is_the_one_in_the_most_samples(self):
        """The wrapper has more call sites, and in all more frames."""
        def program(name, body):
            return named(name, "echo '#include <unistd.h>\nint down(int n) { return n ? "
                               f"down(n - 1) + 1 : getppid(); }} int main(int c, char **v) "
                               f"{{ {body} }}' | gcc -xc -")

        wrapper = program("wrapper", "down(30);" * 9 + "execv(v[1], v + 1);")
        worker = program("worker", "for (c = 0; c < 10; c++) getppid();")
        self.deltac("profile", "-o", "out.pb.gz", "--probe", f"{LIBC}:getppid", "--", wrapper,
                    worker)
        self.assertRegex(self.pprof("-raw"), rf"Mappings\n1: \S+ {worker} ")

    def test_inlined_names_stay_text(self):
        elf = make(r"LC_ALL=C sed -i 's|_ZNK4shop5Order8checksumEv|"
                   r"</title><script>;\n\x1b\xff\&abcde|' a.out", cxx())
        shown = r"</title><script>;\x0a\x1b\xff&abcde"
        self.assertIn(f"  {shown} (a.out)\n", self.deltac("profile", "--", elf, "100").stderr)
        summary, stacks = self.profile("-o", "out.svg", "--", elf, "100")
        self.assertEqual(summary["functions"][0]["function"], shown)
        self.assertEqual(stacks.most_common(1)[0][0].split(";")[-1],
                         shown.replace(";", r"\x3b") + "_[i]")
        titles = ElementTree.parse(self.dir / "out.svg").iterfind(".//{*}title")
        self.assertTrue([title for title in titles if title.text.startswith(shown)])


class Stack(StackTest):
    def test_frames_are_physical_and_inlined_ones_have_a_key(self):
        child = self.enterContext(subprocess.Popen([cxx(), "100000"]))
        self.addCleanup(child.kill)

        def in_slow_spot():
            [thread] = self.stacks(child.pid)
            return thread["frames"][0]["inlined"][1:] and thread["frames"][0]["inlined"][0][
                "line"] == slow_places("cc")[0][1] and thread
        thread = wait_until(in_slow_spot)
        self.assertEqual(functions(thread)[:2], [CXX_CHAIN[-1], "main"])
        leaf = thread["frames"][0]
        self.assertEqual([(frame["function"], (frame["source"], frame["line"]))
                          for frame in [*leaf["inlined"], leaf]],
                         list(zip(CXX_CHAIN, slow_places("cc"))))
        wait_until(lambda: re.search(
            r"checksum\(\) const at \S+ \[inlined\]\n.*charge.*\n"
            r"#0 \w+ shop::handle.*\n +at \S+\n#1",
            self.deltac("stack", str(child.pid)).stdout))
        self.assertNotIn("[inlined]", self.deltac("stack", "--no-inline", str(child.pid)).stdout)

    def test_nameless_frames_say_where_their_function_starts(self):
        pid = self.start(make("strip a.out", deep()), "sleep").pid
        name = f"a.out+{addresses(deep())['descend']:#x}"
        [thread] = self.stacks(pid)
        self.assertEqual([frame["function"] for frame in thread["frames"] if frame["name"] == name],
                         [None] * 100)
        self.assertEqual(self.deltac("stack", str(pid)).stdout.count(f"\n      in {name}\n"), 100)

    def test_thread_root_of_musl_borrows_no_name(self):
        source = self.write("t.c", b"#include <pthread.h>\n#include <unistd.h>\n"
                            b'void *run(void *a) { write(1, "ready\\n", 6); pause(); return a; }\n'
                            b"int main() { pthread_t t; pthread_create(&t, 0, run, 0); pause(); }")
        for flags, name in ("", r"\S+\+0x\w+"), ("-static", "__clone"):
            _, thread = self.whole_stacks(self.start(make(f"musl-gcc {flags} {source}")).pid)
            self.assertRegex(thread["frames"][-1]["name"], rf"\A(?:{name}|__clone)\Z")


class Subjects(ProfileTest):
    def test_children_that_exist_and_no_other_process(self):
        self.start(scenes(), "100000", "late", "recurse", "0").stdin.write(b"!")
        # The end of the shell's input ends its grandchild too.
        master = self.start("sh", "-c", f"exec 3<&0; ({deep()} spin & read _ <&3; kill $!) & wait")
        _, stacks = self.profile("--pid", str(master.pid), "--duration", "0.3")
        self.assert_stacks(stacks, "spin$", f"deep;{DEEP};spin")
        self.assert_stacks(stacks, "", "deep;.*")

    def test_no_samples_come_with_a_reason(self):
        idle = self.start(deep(), "sleep")
        wait_until(lambda: "\tS" in open(f"/proc/{idle.pid}/status").read())
        for args, hint in [(["--pid", str(idle.pid), "-d", "0.1"], "--off-cpu shows where"),
                           (["-F", "1", "--", "true"], "raise -F"),
                           (["--probe", f"{deep()}:probed", "--", "true"], "nothing called")]:
            with self.subTest(hint):
                self.assertRegex(self.deltac("profile", *args).stderr, f"no samples: .*{hint}")


class Advice(ProfileTest):
    def test_files_without_names_are_named(self):
        stripped = make("strip a.out", deep())
        for elf, files in (stripped, [{"path": str(stripped), "self": 4}]), (deep(), []):
            with self.subTest(bool(files)):
                args = "--probe", f"{elf}:{addresses(deep())['probed']:#x}", "--", elf, "call", "4"
                self.assertEqual(self.profile(*args)[0]["unnamed_files"], files)
                advice = re.findall(r"  (\S+) is in functions without names: install debug packages"
                                    r".*DEBUGINFOD_URLS\n +\S+  (.*)\n",
                                    self.deltac("profile", *args).stderr)
                self.assertEqual(advice, [("100.00%", file["path"]) for file in files])


class InKernel(ProfileTest):
    def test_frames_have_the_names_of_kallsyms(self):
        """It is not read, since that takes longer than the rest of a short profile."""
        _, stacks = self.profile("--", deep(), "syscall", "200", wrapper=traced(self, "openat"))
        self.assertNotIn("/proc/kallsyms", opened(self))
        with open("/proc/kallsyms") as lines:
            known = {line.split()[2] for line in lines}
        names = {name for stack in stacks for name in re.findall(r"([^;]*)_\[k\]", stack)}
        self.assertIn("vfs_read", names)
        self.assertEqual({name for name in names - known if not name.startswith("bpf_prog_")},
                         set())


class OffCpu(ProfileTest):
    def test_each_wait_has_its_stack_and_no_more_than_its_time(self):
        elf = named("blocked", f"gcc -O2 -pthread {SOURCES}/blocked.c")
        done = self.deltac("profile", "--off-cpu", "--json", "-o", "out.folded", "--", elf, "60",
                           "140")
        summary, stacks = self.results(done.stdout)
        napped, contended = map(int, done.stderr.split()[:2])
        for name, call, least, most in (("nap", "nanosleep", 30, napped),
                                        ("contend", "futex", 70, contended)):
            weight = self.assert_stacks(stacks, f";{name};.*{call}",
                                        rf"blocked;_start;.*;main;{name};.*_\[k\]")
            self.assertTrue(1000 * least <= weight <= most, (name, weight, most))
        self.assertNotIn("bpf", "".join(stacks))
        self.assertNotIn("[kernel]", [item["path"] for item in summary["functions"]])
        self.assertEqual(summary["whole"], summary["samples"])

    def test_thread_that_is_blocked_throughout(self):
        child = self.start(deep(), "sleep")
        wait_until(lambda: "\tS" in open(f"/proc/{child.pid}/status").read())
        summary, stacks = self.profile("--off-cpu", "--pid", str(child.pid), "-d", "0.1",
                                       "-o", "out.pb.gz")
        self.assertAlmostEqual(self.assert_stacks(stacks, "", f"deep;{DEEP};rest;.*"),
                               summary["duration_ns"] / 1000, delta=1)
        self.assertIn("off_cpu/microseconds", subprocess.check_output(
            ["go", "tool", "pprof", "-raw", "out.pb.gz"], cwd=self.dir, env=self.env, text=True))
