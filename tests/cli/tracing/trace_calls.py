"""deltac_get_stack, deltac_get_stackid and deltac_trace_id, which are shaped as the kernel's."""
# Needs: bpftool

import platform
import subprocess

from harness.command import HANG_SECONDS, ROOT
from harness.consumers import TraceTest, bpf_object, consumer_object
from harness.programs import FLAGS, named, plugin

PROGRAMS = ROOT / "tests/guest/programs"


def run(*command):
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True,
                          timeout=HANG_SECONDS).stdout


class Calls(TraceTest):
    def check(self, calls_object):
        calls = named("calls", f"gcc {FLAGS} -D_GNU_SOURCE -I'{ROOT}/include' "
                               f"'{PROGRAMS}/calls.c' -lbpf")
        self.load_program(calls)
        self.assertEqual(run(calls, calls_object, self.pin_dir).split(),
                         ["depths", "sizes", "skips", "refusals", "kernel_stacks", "collisions",
                          "a_small_map", "trace_ids", "page_edges"])

    def test_flags_sizes_and_errors(self):
        self.check(bpf_object(PROGRAMS / "calls.bpf.c"))

    def test_less_optimisation(self):
        self.check(bpf_object(PROGRAMS / "calls.bpf.c", "-O1"))

    def test_no_warnings(self):
        self.check(bpf_object(PROGRAMS / "calls.bpf.c",
                              "-Wall -Wextra -Wno-unused-parameter -Werror"))

    def test_the_most_frames_for_an_id(self):
        def errors(source, frames):
            return subprocess.run(
                ["clang", "-target", "bpf", "-g", "-fsyntax-only", f"-I{ROOT}/include",
                 "-idirafter", f"/usr/include/{platform.machine()}-linux-gnu",
                 f"-DDELTAC_MAX_FRAMES={frames}", source],
                stderr=subprocess.PIPE, text=True, timeout=HANG_SECONDS).stderr

        self.assertEqual(errors(PROGRAMS / "calls.bpf.c", 2000), "")
        self.assertRegex(errors(PROGRAMS / "calls.bpf.c", 2001),
                         "error: 'deltac_trace_id' .*DELTAC_MAX_FRAMES of at most 2000")
        self.assertEqual(errors(ROOT / "examples/stacks.bpf.c", 2001), "")

    def test_two_objects_are_linked(self):
        """Both have bpf_tracing.h first, and one a vmlinux.h without the usual guard."""
        types = run("bpftool", "btf", "dump", "file", "/sys/kernel/btf/vmlinux", "format", "c")
        self.write("types.h", types.replace("__VMLINUX_H__", "TYPES_H").encode())
        second = self.write("second.bpf.c", b"""
            #include "types.h"
            #include <bpf/bpf_helpers.h>
            #include <bpf/bpf_tracing.h>
            #include <deltac/trace.bpf.h>
            __u64 words[8];
            SEC("raw_tp") int second(void *ctx)
            {
                return deltac_get_stack(ctx, words, sizeof(words), BPF_F_USER_STACK) < 0;
            }""")
        before = "-D__TARGET_ARCH_x86 -include linux/bpf.h -include bpf/bpf_tracing.h"
        run("bpftool", "gen", "object", self.dir / "both.o",
            bpf_object(PROGRAMS / "calls.bpf.c", before),
            bpf_object(second, "-D__TARGET_ARCH_x86"))
        self.check(self.dir / "both.o")

    def test_each_kind_of_hook(self):
        self.mount("tracefs", "/sys/kernel/tracing")
        self.load_program(plugin())
        by_id = consumer_object("-DBY_ID")
        for hook, action in (self.at_probed, "call"), ("tracepoint", "syscall"):
            consumer = self.consume(hook, bpf_object=by_id)
            stack = self.run_program("signal", "library", plugin(), "recurse", 40, action, 3)
            self.assert_whole(consumer.traces(), stack)
            consumer.stop()
        consumer = self.consume("perf:997", bpf_object=by_id)
        stack = self.run_program("signal", "spin", 100)
        self.assert_samples(consumer.traces(), stack)
