"""deltac_trace gives libgcc's stacks from each kind of hook, and in each kind of process.

Kprobes and fentry are left to tests/guest/trace.sh, since not every host allows them.
"""
# Needs: lld

import json
import os
import subprocess
import time
from bisect import bisect
from functools import cache
from itertools import dropwhile
from pathlib import Path

from harness.consumers import EXACT, TraceTest, consumer_object, shared_page, witnessed
from harness.programs import FLAGS, SOURCES, named, pages_migrated, plugin
from harness.recipes import addresses
from witness.file_id import file_key

PROBED = "short_nop", "long_nop", "moves", "calls", "pushes", "pushes_r12", "calls_leaf"
# Each function of probes.c has one caller.
CALLERS = {**dict.fromkeys(PROBED, "one_round"), "empty": "calls", "leaf": "calls_leaf",
           "one_round": "rounds", "rounds": "enter", "enter": "main"}


def probes():
    return named("probes", f"gcc {FLAGS} {SOURCES}/probes.c")


@cache
def keeps_dropped_returns():
    """Does the kernel pool its records of probed returns, as Linux does from 6.14?"""
    return b"\0ri_pool\0" in Path("/sys/kernel/btf/vmlinux").read_bytes()


def readable(traces, migrated):
    """BPF cannot read a page while the kernel migrates it. `migrated` is the count beforehand."""
    is_disturbed = pages_migrated() > migrated
    return [trace for trace in traces if not (is_disturbed and trace.end == "unreadable")]


class Hooks(TraceTest):
    def setUp(self):
        super().setUp()
        self.load_program()

    def test_uprobe(self):
        consumer = self.consume(self.at_probed)
        stack = self.run_program("signal", "recurse", 30, "call", 3)
        traces = consumer.traces()
        self.assertEqual(len(traces), 3)
        self.assert_whole(traces, stack)
        self.assertEqual(traces[0].frames[0],
                         (file_key(self.program), addresses(self.program)["probed"]))
        # The leaf, the signal's return code, and the frame that the signal interrupted.
        self.assertEqual((traces[0].flags[0], traces[0].flags.count(EXACT)), (EXACT, 3))

    def test_tracepoint(self):
        self.mount("tracefs", "/sys/kernel/tracing")
        consumer = self.consume("tracepoint")
        stack = self.run_program("recurse", 5, "syscall", 3)
        traces = consumer.traces()
        self.assertEqual(len(traces), 3)
        self.assert_whole(traces, stack)

    def test_samples_in_the_vdso(self):
        consumer = self.consume("perf:997")
        stack = self.run_program("signal", "clock", 200)
        samples = self.assert_samples(consumer.traces(), stack)
        [vdso] = json.loads(self.deltac("build", "--json", "--vdso").stdout)["files"]
        self.assertIn(int(vdso["id"], 16), [sample.frames[0][0] for sample in samples])

    def test_too_deep(self):
        consumer = self.consume(self.at_probed)
        stack = self.run_program("recurse", 600, "call", 1)
        [trace] = consumer.traces()
        self.assertEqual((trace.end, trace.frames[2:]), ("too-deep", stack[:510]))

    def test_return_probes(self):
        words = "signal", "recurse", 5, "call", 1
        stack = self.run_program(*words)
        consumer = self.consume(self.at_probed, *(f"uretprobe:{self.program}:{name}"
                                                  for name in ("descend", "handler", "call")))
        # libgcc itself stops at the first trampoline.
        self.assertLess(len(self.run_program(*words)), len(stack))
        at_entry, *at_returns = consumer.traces()
        self.assert_whole([at_entry], stack)
        self.assertEqual(len(at_returns), 8)
        for trace in at_returns:
            self.assert_whole([trace], stack[-len(trace.frames):], 0)
        # All but that of the handler, which returns to the signal's code.
        self.assertEqual([trace.flags[0] for trace in at_returns], [0] * 7 + [EXACT])

    def test_an_entry_probe_just_after_a_probed_return(self):
        self.program = self.install_program("probes", probes())
        self.load_program()
        consumer = self.consume(f"uretprobe:{self.program}:moves", f"uprobe:{self.program}:after",
                                name="probes")
        subprocess.run([self.program, "3"], check=True)
        after = file_key(self.program), addresses(self.program)["after"]
        self.assertEqual([(trace.hook, trace.frames[0], trace.flags[0], trace.end)
                          for trace in consumer.traces()],
                         [("uretprobe", after, 0, "root"), ("uprobe", after, EXACT, "root")] * 3)

    def test_samples_in_the_kernels_code_for_probes(self):
        self.program = self.install_program("probes", probes())
        self.load_program()
        key, at = file_key(self.program), addresses(self.program)
        symbols = sorted((address, name) for name, address in at.items()
                         if name not in ("after", "in_main"))

        def name_of(frame, flags):
            if frame[0] != key:
                return "elsewhere" if frame[0] else "unknown"
            return symbols[bisect(symbols, (frame[1] + bool(flags & EXACT),)) - 1][1]

        sampler = self.consume("perf:9999", name="probes")
        for kind, name in (*(("uprobe", name) for name in PROBED), ("uretprobe", "moves"),
                           ("uretprobe", "pushes")):
            with self.subTest(f"{kind} {name}"):
                prober = self.consume(f"{kind}:{self.program}:{name}", name="nobody")
                migrated = pages_migrated()
                subprocess.run([self.program, "0"], check=True)
                traces = sampler.traces()
                prober.stop()
                first, *_, last = (i for i, trace in enumerate(traces)
                                   if (key, at["in_main"]) in trace.frames)
                traces, cut = readable(traces[first:last], migrated), 0
                for trace in traces:
                    names = list(map(name_of, trace.frames, trace.flags))
                    if (kind, trace.end) == ("uretprobe", "return-probe"):
                        # The kernel replaces the return address before it makes its record.
                        if names != ["unknown"] or keeps_dropped_returns():
                            self.assertEqual((trace.frames[0], names[1:]),
                                             ((key, at[name]), ["unknown"]))
                        cut += 1
                        continue
                    # Only rounds() calls anything else, which is the clock.
                    ours = list(dropwhile(lambda name: name not in CALLERS, names))
                    stack = ["rounds" if ours != names else names[0]]
                    while stack[-1] in CALLERS:
                        stack.append(CALLERS[stack[-1]])
                    self.assertEqual((trace.end, ours),
                                     ("root", [*stack, "elsewhere", "elsewhere", "_start"]), trace)
                self.assertLess(cut, len(traces) / 4)

    def interrupted_walks(self, **options):
        """Traces up to some samples that came amid a uprobe's walk, and libgcc's stack."""
        program = self.start_program("recurse", 100, "each", "call", 300)
        consumer = self.consume(self.at_probed, "perf:4999", **options)
        traces = []
        for _ in range(100):
            stack = program.act()
            traces += consumer.traces()
            if sum(trace.is_nested for trace in traces) > 20:
                break
        self.assert_whole([trace for trace in traces if trace.hook == "uprobe"], stack)
        return [trace for trace in traces if trace.is_nested], stack

    def test_a_sample_interrupts_a_walk(self):
        self.assert_whole(*self.interrupted_walks())

    def test_samples_just_after_a_breakpoint(self):
        self.consume(self.at_probed, name="nobody")
        consumer = self.consume("perf:1999")
        migrated = pages_migrated()
        stack = self.run_program("call", 100000)
        key, probed = file_key(self.program), addresses(self.program)["probed"]
        inside = [trace for trace in consumer.traces()
                  if trace.frames[:1] in ([(key, probed)], [(key, probed + 1)])]
        self.assert_whole(readable(inside, migrated), stack)

    def test_busy(self):
        nested, stack = self.interrupted_walks(bpf_object=consumer_object("-DDELTAC_LANES=1"))
        self.assertIn(("busy", []), [(trace.end, trace.frames) for trace in nested])
        for trace in nested:
            self.assertIn((trace.end, trace.frames[2:]), [("busy", []), ("root", stack)])


class Processes(TraceTest):
    def check(self, *scenes, files=()):
        self.load_program(*files)
        consumer = self.consume(self.at_probed)
        stack = self.run_program(*scenes, "call", 1)
        self.assert_whole(consumer.traces(), stack)

    def test_main_thread_exited(self):
        self.check("orphan")

    def test_shared_page(self):
        self.check("library", shared_page(), files=[shared_page()])

    def test_700_libraries(self):
        for number in range(1, 701):
            self.install(f"many/{number}.so", plugin())
        self.check("libraries", "many/", 700, files=["many"])

    def test_another_library_at_the_same_address(self):
        libraries = plugin("one", 200), plugin("two", 600)
        self.load_program(*libraries)
        consumer = self.consume(self.at_probed)
        stacks = [self.run_program("library", path, "call", 1) for path in libraries]
        consumer.traces()
        self.run_program("library", libraries[0], "call", 1, "then",
                         "library", libraries[1], "call", 1)
        for trace, stack in zip(consumer.traces(), stacks, strict=True):
            self.assert_whole([trace], stack)

    def test_mappings_change_meanwhile(self):
        """A race may cut a walk short, but never gives a false frame."""
        self.load_program(plugin())
        consumer = self.consume(self.at_probed)
        stack = self.run_program("churn", "library", plugin(), "signal", "call", 1500)
        traces = consumer.traces()
        whole = [trace for trace in traces if trace.end == "root"]
        self.assertGreater(len(whole), 1400)
        self.assert_whole(whole, stack)
        for trace in traces:
            known = [frame for frame in trace.frames[2:] if frame[0]]
            self.assertEqual(known, stack[:len(known)])
            self.assertIn(trace.end, ("root", "no-mapping"))

    def test_a_writer_of_other_mappings_cuts_nothing(self):
        """Also where a VMA is only a part of a segment, or of two that are joined."""
        self.program = self.install_program("witnessed", witnessed("-no-pie", "-DDISTANT_CODE"))
        self.load_program()
        consumer = self.consume(self.at_probed)
        stack = self.run_program("churn", "call", 1500)
        traces = consumer.traces()
        self.assertGreater(sum(trace.frames[2:] == stack for trace in traces), 1480)

    def test_anonymous_text(self):
        self.load_program()
        consumer = self.consume(self.at_probed, "misses")
        stack = self.run_program("copied", "call", 1)
        [trace] = consumer.traces()
        self.assertEqual((trace.end, trace.frames[2:-1]), ("no-rule", stack[:2]))
        self.assertEqual((trace.frames[-1][0], trace.frames[-1][1] % 4096), (0, stack[2][1] % 4096))
        self.assertEqual(consumer.misses, [])


class Misses(TraceTest):
    def names(self, trace):
        lines = "".join(f"{file:x} {address:x}\n" for file, address in trace.raw)
        done = self.deltac("symbolize", "--frames", "--pin-dir", self.pin_dir, "-", stdin=lines)
        return [line.split()[1] for line in done.stdout.splitlines()]

    def test_a_frame_is_named_once_its_file_is_loaded(self):
        self.load_program()
        library = self.install("library.so", plugin("one", 200))
        consumer = self.consume(self.at_probed)
        self.run_program("library", library, "call", 1)
        [trace] = consumer.traces()
        self.assertEqual(self.names(trace), ["probed", "call", "act", "next", "[unknown]"])
        self.load(library)
        self.assertEqual(self.names(trace)[-1], "one")
        library.write_bytes(plugin("two", 200).read_bytes())
        self.load(library)
        self.assertEqual(self.names(trace)[-1], "[unknown]")

    def test_a_report_each_second(self):
        self.load_program()
        self.mount_new("tmpfs", "memory")
        library = self.install("memory/plugin.so", plugin())
        consumer = self.consume(self.at_probed, "misses")
        program = self.start_program("library", library, "each", "call", 50,
                                     wrapper=("unshare", "--pid", "--kill-child"))
        began = time.monotonic()
        while len(consumer.misses) < 2:
            stack = program.act()
            self.assert_cut(traces := consumer.traces(), stack, file_key(library))
            time.sleep(0.05)
        self.assertGreaterEqual(time.monotonic() - began, 1)
        self.assertEqual(len(consumer.misses), 2)

        miss, status, pid = consumer.misses[0], library.stat(), traces[0].pid
        device = os.major(status.st_dev) << 20 | os.minor(status.st_dev)
        # The address is that of the call.
        self.assertEqual(miss[:5],
                         (device, status.st_ino, 0, status.st_size, traces[0].frames[-1][1] - 1))
        self.assertEqual(list(miss.pids.items())[-2:],
                         [(os.stat("/proc/self/ns/pid").st_ino, pid),
                          (os.stat(f"/proc/{pid}/ns/pid").st_ino, 1)])

        self.load(library)
        self.assertEqual(program.act(), stack)
        self.assert_whole(consumer.traces(), stack)
