"""Folded stacks, the hottest functions, and pprof as `go tool pprof` reads it."""
# Needs: golang-go

import re
import subprocess

from harness.reports import ODD_NAMES, ODD_STACKS, STACKS, ReportTest

SUFFIXES = (".svg", ".folded", ".pb.gz")


class Formats(ReportTest):
    def test_other_suffixes_have_no_format(self):
        for name in ("svg", "a.gz", "a.pb", "a.svg.txt", ""):
            self.assertIn("no such format", self.run_writer(name, STACKS, status=2).stderr)

    def test_full_disk_is_an_error(self):
        for suffix in SUFFIXES:
            (self.dir / f"full{suffix}").symlink_to("/dev/full")
            self.assertIn("cannot write", self.run_writer(f"full{suffix}", STACKS, status=1).stderr)


class Folded(ReportTest):
    def folded(self, stacks):
        return self.report("a.folded", stacks).read_text("utf-8").splitlines()

    def test_lines_are_sorted_frame_by_frame(self):
        self.assertEqual(self.folded(STACKS), [
            "app;[incomplete: no rule];lex 5", "app;main;jitted_[fp] 15", "app;main;parse 10",
            "app;main;parse;parse;lex 30", "app;main;write;sys_write_[k] 20", "sh;main 20"])

    def test_equal_lines_are_merged(self):
        stacks = "a;f@/x@@10 1\na;f_[k] 2\na;f@/y@@20 4\na;f%5f[k] 8\na;g 0\n"
        self.assertEqual(self.folded(stacks), ["a;f 5", "a;f_[k] 10"])

    def test_names_add_no_line_or_frame(self):
        names = [name.replace(";", r"\x3b") for name in ODD_NAMES.values()]
        self.assertCountEqual(self.folded(ODD_STACKS), [f"{name};{name} 1" for name in names])

    def test_missing_parts(self):
        self.assertEqual(self.folded(""), [])
        self.assertEqual(self.folded("a 1\na;[incomplete: x] 2\n; 3\n"),
                         ["[unknown];[unknown] 3", "a 1", "a;[incomplete: x] 2"])


class Hottest(ReportTest):
    def hottest(self, stacks):
        return self.run_writer("hottest", stacks).stdout.splitlines()

    def test_order_and_recursion(self):
        self.assertEqual([row.rpartition(" ")[0] for row in self.hottest(STACKS)], [
            "35 35 lex", "20 95 main", "20 20 sys_write", "15 15 jitted", "10 40 parse",
            "0 20 write"])

    def test_function_is_a_name_in_a_file(self):
        self.assertEqual(self.hottest("a;f@/x@@1;f@/x@@2 3\na;f@/y 2\na 9\na;g 0\n"),
                         ["3 3 f /x", "2 2 f /y"])
        self.assertEqual(self.hottest(""), [])


class Pprof(ReportTest):
    def pprof(self, view, stacks, **options):
        path = self.report("a.pb.gz", stacks, **options)
        done = subprocess.run(["go", "tool", "pprof", view, path], env=self.env,
                              capture_output=True, encoding="utf-8")
        self.assertEqual(done.returncode, 0, done.stderr)
        return done.stdout

    def traces(self, stacks):
        """The words of each sample: its label, its value and its frames from the leaf."""
        parts = re.split(r"-+\+-+\n", self.pprof("-traces", stacks))[1:-1]
        return [" ".join(part.split()) for part in parts]

    def test_stacks(self):
        self.assertCountEqual(self.traces(STACKS), [
            "command: app 300ms lex parse parse main", "command: app 100ms parse main",
            "command: app 200ms sys_write write main", "command: app 150ms jitted main",
            "command: app 50ms lex [incomplete: no rule]", "command: sh 200ms main"])

    def test_mappings(self):
        raw = self.pprof("-raw", "a;main@/bin/a@aa11@1234;read@/lib/c.so@cc22@5678;"
                                 "entry@[kernel]@@ffffffff81000000_[k] 3\n")
        self.assertRegex(raw, r"(?m)^1: \S+ /bin/a aa11 \[FN\]")
        for address, name, file in (("1234", "main", "/bin/a aa11"),
                                    ("5678", "read", "/lib/c.so cc22"),
                                    ("0", "entry", "[kernel]")):
            mapping = re.search(rf"0x{address} M=(\d+) {name} ", raw)[1]
            self.assertRegex(raw, rf"(?m)^{mapping}: \S+ {re.escape(file)} ")
        for fact in ("Period: 10000000", "Time: 2023-11-1", "Duration: 2.5", "Comment: app"):
            self.assertIn(fact, raw)

    def test_no_address_of_the_kernel(self):
        raw = self.pprof("-raw", "a;main;[kernel]@[kernel]@@ffffffffc0123456_[k];"
                                 "bpf_prog_1@[kernel]@@ffffffffa0123456_[k] 3\n")
        self.assertEqual(re.findall(r"(0x\w+) M=\d+ (\S+)", raw),
                         [("0x0", "bpf_prog_1"), ("0x0", "[kernel]"), ("0x1000", "main")])

    def test_calls_are_not_time(self):
        top = self.pprof("-top", STACKS, period_ns=0)
        self.assertIn("Type: calls", top)
        self.assertIn("of 100 total", top)

    def test_odd_names(self):
        self.assertCountEqual(self.traces(ODD_STACKS),
                              [f"command: {name} 10ms {name}" for name in ODD_NAMES.values()])

    def test_large_and_empty(self):
        stacks = "".join(f"a;main;f{i * 7919:x} 1\n" for i in range(20_000))
        self.assertIn("of 20000 total", self.pprof("-top", stacks, period_ns=0))
        self.assertIn("samples/count cpu/nanoseconds", self.pprof("-raw", ""))
