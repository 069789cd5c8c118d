"""Programs with deltac/trace.bpf.h, under loaders that know nothing of deltac."""
# Needs: bpftool golang-github-cilium-ebpf-dev golang-go

import re
import shlex
import subprocess
from pathlib import Path

from harness.command import DELTAC, HANG_SECONDS, ROOT
from harness.consumers import EXACT, TraceTest, consumer_object
from harness.programs import FLAGS, SOURCES, await_epoll, named, plugin
from harness.recipes import addresses, make

EXAMPLES = DELTAC.parent / "examples"
KERNEL_BTF = "/sys/kernel/btf/vmlinux"


def run(*command, env=None):
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, env=env,
                          timeout=HANG_SECONDS).stdout


def parse_frames(lines):
    return [(int(file, 16), int(address, 16) % EXACT) for file, address in map(str.split, lines)]


class Examples(TraceTest):
    def setUp(self):
        super().setUp()
        self.mount("bpf", "/sys/fs/bpf")
        self.pin_dir = Path("/sys/fs/bpf/deltac/native")

    def test_stacks_links_only_libbpf(self):
        needed = re.findall(r"NEEDED.*\[(\w+)", run("readelf", "-d", EXAMPLES / "stacks"))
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

    def test_leaks(self):
        """Nothing is loaded beforehand. The command execs the program, which opens a library."""
        leaky = named("leaky", f"gcc {FLAGS} -pthread {SOURCES}/leaky.c")
        printed = run(EXAMPLES / "leaks", EXAMPLES / "leaks.bpf.o", "env", leaky, plugin(),
                      env=self.env)
        found = re.findall(r"(\d+) bytes in (\d+) blocks\n((?:\t.*\n)+)", printed)
        sizes = [int(size) for size, _, _ in found]
        self.assertEqual(sizes, sorted(sizes, reverse=True))
        self.assertTrue(printed.endswith(f"\n1 of {len(found)} stacks are not whole\n"), printed)

        own, paths = addresses(leaky), {}
        code = run("objdump", "-d", "--no-show-raw-insn", leaky)
        after_calls = {int(at, 16) for at in re.findall(r"\tcall .*\n +(\w+):", code)}
        for size, blocks, text in found:
            allocator, *callers = [line.partition("+") for line in text[1:-1].split("\n\t")]
            if callers and callers[0][0] in own:
                self.assertEqual(allocator[2], "0x0")
                for name, _, offset in callers:
                    if name in own and name != "_start":
                        self.assertIn(own[name] + int(offset, 16), after_calls, name)
                path = " ".join(name for name, _, _ in callers if name in own or name == "plugin"
                                or name.startswith("["))
                paths[int(size), int(blocks)] = path.removesuffix(" main _start")
        self.assertEqual(paths, {
            (3000, 3): "leak thrice",
            (5000, 1): "leak" + " descend" * 20,
            (9000, 1): "leak" + " descend" * 126 + " [incomplete: too-deep]",
            (1100, 1): "zeroed",
            (400000, 1): "grown",
            (1200, 1): "leak not_grown",
            (1300, 1): "aligned",
            (1400, 1): "aligned",
            (1536, 1): "aligned_by_c11",
            (6000, 1): "leak in_thread",
            (7000, 1): "leak in_plugin plugin",
        })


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
