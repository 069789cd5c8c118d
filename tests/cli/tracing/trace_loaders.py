"""Programs with deltac/trace.bpf.h, under loaders that know nothing of deltac."""
# Needs: bpftool golang-github-cilium-ebpf-dev golang-go

import re
import shlex
import subprocess
from pathlib import Path

from harness.command import DELTAC, HANG_SECONDS, ROOT
from harness.consumers import EXACT, TraceTest, consumer_object
from harness.inputs import LIBC
from harness.programs import await_epoll, plugin
from harness.recipes import make
from witness.file_id import file_key

EXAMPLES = DELTAC.parent / "examples"
KERNEL_BTF = "/sys/kernel/btf/vmlinux"


def run(*command):
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True,
                          timeout=HANG_SECONDS).stdout


def parse_frames(lines):
    return [(int(file, 16), int(address, 16) % EXACT) for file, address in map(str.split, lines)]


class Examples(TraceTest):
    def setUp(self):
        super().setUp()
        self.mount("bpf", "/sys/fs/bpf")
        self.pin_dir = Path("/sys/fs/bpf/deltac/native")

    def test_they_link_only_libbpf(self):
        for name in ("stacks", "mallocs"):
            needed = re.findall(r"NEEDED.*\[(\w+)", run("readelf", "-d", EXAMPLES / name))
            self.assertIn("libbpf", needed)
            self.assertNotIn("libdeltac", needed)

    def test_stacks_before_and_after_the_first_load(self):
        program = self.start_program("signal", "each", "call", 1)
        example = subprocess.Popen([EXAMPLES / "stacks", EXAMPLES / "stacks.bpf.o",
                                    str(program.pid), self.program, "probed"],
                                   stdout=subprocess.PIPE, text=True)
        self.addCleanup(example.communicate)
        self.addCleanup(example.kill)
        await_epoll(example)

        def read_trace():
            lines = [example.stdout.readline()]
            while lines[-1][0] != "#":
                lines.append(example.stdout.readline())
            return lines[-1], parse_frames(lines[2:-1])

        program.act()
        self.assertEqual(read_trace(), ("# not-loaded\n", []))
        self.load_program()
        stack = program.act()
        self.assertEqual(read_trace(), ("# root\n", stack))

    def test_mallocs(self):
        """The first printf allocates a buffer, and dlopen much more."""
        self.load_program(plugin())
        printed = run(EXAMPLES / "mallocs", EXAMPLES / "mallocs.bpf.o", self.program,
                      "library", plugin(), "call", "1")
        callers = [parse_frames(part.splitlines())
                   for part in re.split(r"# [1-9]\d* calls\n", printed)[1:]]
        self.assertGreater(len(callers), 3)
        self.assertNotIn(0, [file for frames in callers for file, _ in frames])
        [buffer] = [frames for frames in callers if frames[0][0] == file_key(LIBC)]
        self.assertEqual(len(buffer), 5)
        # Each address follows a call instruction.
        for _, address in buffer:
            self.assertRegex(run("objdump", "-d", f"--start-address={address - 64}",
                                 f"--stop-address={address}", LIBC).splitlines()[-1], r"\tcall ")


class Loaders(TraceTest):
    def assert_samples_right(self, bpf_object):
        consumer = self.consume("perf:997", bpf_object=bpf_object)
        stack = self.run_program("signal", "clock", 100)
        self.assert_samples(consumer.traces(), stack)

    def test_plain_clang_after_vmlinux_h(self):
        text = run("bpftool", "btf", "dump", "file", KERNEL_BTF, "format", "c")
        types = self.write("vmlinux.h", text.encode())
        self.load_program()
        self.assert_samples_right(consumer_object(f"-DWITH_VMLINUX_H -I{types.parent}"))

    def test_bpftool(self):
        self.load_program()
        handed = [word for name in ("tables", "inodes", "vdso", "misses") for word in
                  ("map", "name", f"deltac_{name}", "pinned", self.pin_dir / f"deltac_{name}")]
        run("bpftool", "prog", "loadall", consumer_object("-DONLY_PERF -DDELTAC_NO_PINNING"),
            self.bpffs / "own", *handed, "pinmaps", self.bpffs / "own")
        self.assert_samples_right(self.bpffs / "own")

    def test_cilium_before_and_after_the_first_load(self):
        cache = shlex.quote(str(DELTAC.parent / "go-cache"))
        loader = make(f"GOCACHE={cache} GOPATH=/usr/share/gocode GO111MODULE=off GOFLAGS= "
                      f"GOENV=off CGO_ENABLED=0 go build -o a.out '{ROOT}/tests/tools/cilium.go'")
        bpf_object = consumer_object("-DONLY_PERF -DDELTAC_NO_WEAK")
        types = self.dir / "types.btf"
        run("bpftool", "gen", "min_core_btf", KERNEL_BTF, types, bpf_object)
        self.pin_dir.mkdir()
        for name in ("before", "after"):
            run(loader, bpf_object, self.pin_dir, self.bpffs / name, types)
            self.load_program()
            self.assert_samples_right(self.bpffs / name)
