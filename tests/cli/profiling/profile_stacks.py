"""deltac profile finds the right stacks, and says why where it cannot."""
# Needs: golang-go luajit

import re

from harness.inputs import LIBSTDCXX, PYTHON
from harness.programs import (ANY, DEEP, IN_KERNEL, MAIN, ProfileTest, deep, plugin, samples_in,
                              scenes, trees, words)

LAYOUTS = ("native", "otel-2024", "otel-2026")
SPINNING = rf";spin(?:_\[fp\])?{IN_KERNEL}*$"
# What perf record --call-graph dwarf writes for each sample.
PERF_SAMPLE_BYTES = 8443

SCRIPT = """
import json, re, time
while time.process_time() < 0.8:
    re.findall(r"[0-9]+", json.dumps(sorted(map(str, range(5000)))))
"""


class RealPrograms(ProfileTest):
    def check(self, *command, cut=()):
        summary, stacks = self.whole_profile("-F", "4999", "--", *command, cut=cut)
        self.assertGreater(summary["samples"], 500)
        # Of all system calls, only exec and exit leave a thread with kernel frames alone.
        in_other_call = rf"^[^;]+{IN_KERNEL}*;__\w+_sys_(?!exec|exit)\w+_\[k\]"
        self.assertEqual(samples_in(stacks, in_other_call), 0)
        return summary, stacks

    def test_python(self):
        _, stacks = self.check(PYTHON, "-c", SCRIPT)
        self.assert_stacks(stacks, "^python3;[^[].*_PyEval_", "python3;_start;.*;Py_BytesMain;.*")

    def test_luajit(self):
        """One FDE covers its interpreter, and the helpers for % and floor that it calls."""
        self.check("luajit", "-joff", "-e", "local sum = 0 while os.clock() < 0.5 do "
                   "for i = 1, 1e5 do sum = (sum + i) % 97 + math.floor(i / 3) end end")

    def test_cxx(self):
        # libgcc overwrites its own frame as it installs a handler, so a walk may end in any way.
        installing = (rf"\[incomplete: [a-z-]+\];{ANY}{{0,3}}_Unwind_(?:RaiseException|Resume)"
                      rf"(?:;[^;]+){{0,2}}{IN_KERNEL}*$")
        _, stacks = self.check(words(), "800", cut=[installing])
        self.assert_stacks(stacks, "^words;[^[].*words::", rf"words;{MAIN};words::count\(int\).*")

    def test_cxx_exception(self):
        _, stacks = self.profile("--probe", f"{LIBSTDCXX}:__cxa_throw", "--", words(), "20")
        self.assert_stacks(stacks, "", rf"words;{MAIN};words::count\(int\);words::check.*throw")

    def test_go(self):
        at_switch = r"\[incomplete: unsupported\];runtime\.(?:morestack|systemstack)\b"
        summary, stacks = self.check(trees(), "800", cut=[at_switch])
        # A preempted goroutine has left its thread. Any other walk may end there only if it had
        # a copy of the stack to go by, which lacks the runtime's records.
        self.assertLessEqual(
            samples_in(stacks, rf"{at_switch}(?!.*;runtime\.(?:gopreempt_m|preemptPark))"),
            summary["finished_in_user_space"])
        self.assertEqual([stack for stack in stacks if "trees;runtime.morestack" in stack], [])
        self.assert_stacks(stacks, r"^trees;[^[].*main\.grow$",
                           r"trees;runtime\.goexit[^;]*;main\.main\.func1(;main\.grow){1,16}")

    def test_large_frames_callback_and_signal(self):
        _, stacks = self.check(deep(), "spin", "500")
        self.assert_stacks(stacks, SPINNING, f"deep;{DEEP};spin{IN_KERNEL}*")

    def test_short_lived_processes(self):
        _, stacks = self.check("sh", "-c", "for i in $(seq 300); do ls -l /; done >/dev/null")
        self.assertGreater(samples_in(stacks, "^ls;"), 100)

    def test_bytes_per_sample_at_45_frames(self):
        child = self.start(scenes(), "100000", "late", "recurse", "38")
        child.stdin.write(b"!")
        summary, stacks = self.profile("--pid", str(child.pid), "--duration", "0.3")
        self.assertEqual(stacks.most_common(1)[0][0].count(";"), 45)
        self.assertLessEqual(summary["ring_bytes"] / summary["samples"], PERF_SAMPLE_BYTES / 20)


class Deep(ProfileTest):
    def test_kernel_alone_in_each_layout(self):
        for stack in ((), ("alternate",)):
            child = self.start(deep(), "spin", "0", *stack)
            for layout in LAYOUTS:
                with self.subTest(" ".join([layout, *stack])):
                    summary, stacks = self.whole_profile("--layout", layout, "--duration", "0.2",
                                                         "--pid", str(child.pid))
                    self.assert_stacks(stacks, SPINNING, f"deep;{DEEP};spin{IN_KERNEL}*")
                    self.assertEqual(summary["kernel_ends"], {"root": summary["samples"]})
                    self.assertEqual(summary["guessed"], 0)
            child.kill()

    def test_system_call(self):
        _, stacks = self.whole_profile("--", deep(), "syscall", "150")
        # From glibc 2.41, read makes its system call in a helper, with or without a name.
        read = r"[^;]*read(?:;(?:\w*syscall_cancel\w*|libc\.so\.6\+\w+)){0,2}"
        # The dynamic loader reads too, before main.
        loader = r"(?:_start|ld-linux[^;]*);(?!.*;main;).*"
        self.assert_stacks(stacks, r"sys_read_\[k\]",
                           f"deep;(?:{DEEP};read_zeros;{read}|{loader}){IN_KERNEL}+")
        self.assert_stacks(stacks, r"read_zeros;.*sys_read_\[k\]", ".*")

    def test_alternate_stack_of_a_new_process(self):
        _, stacks = self.profile("--probe", f"{deep()}:probed", "--",
                                 deep(), "call", "3", "alternate")
        self.assertEqual(self.assert_stacks(stacks, "", f"deep;{DEEP};call;probed"), 3)


class Scenes(ProfileTest):
    def check(self, scene, callers, calls=1, options=()):
        """Both a process's first moments, by a probe, and what the kernel does once it knows it."""
        _, stacks = self.profile(*options, "--probe", f"{scenes()}:probed", "--",
                                 scenes(), "0", *scene)
        self.assertEqual(self.assert_stacks(stacks, "", f"scenes;{callers};work;probed"), calls)
        summary, stacks = self.profile(*options, "--", scenes(), "100", *scene)
        self.assert_stacks(stacks, SPINNING, f"scenes;{callers};work;spin{IN_KERNEL}*")
        return summary, stacks

    def test_fork(self):
        self.check(["fork"], f"{MAIN};in_child")

    def test_threads(self):
        self.check(["threads"], f"{ANY}{{2}}in_thread", calls=3)

    def test_exec(self):
        _, stacks = self.whole_profile("--", scenes(), "100", "exec", deep(), "spin", "100")
        self.assert_stacks(stacks, f"^scenes.*{SPINNING}", f"scenes;{MAIN};work;spin{IN_KERNEL}*")
        self.assert_stacks(stacks, f"^deep.*{SPINNING}", f"deep;{DEEP};spin{IN_KERNEL}*")

    def test_dlopen(self):
        self.check(["dlopen", plugin("first")], f"{MAIN};run_library;first")

    def test_another_library_at_the_same_address(self):
        done = self.deltac("profile", "--json", "-o", "out.folded", "--", scenes(), "100", "dlopen",
                           *[plugin("first"), plugin("other", 600)] * 2)
        self.assertEqual(len(set(re.findall(r"(?m)^0x\w+$", done.stderr))), 1)
        summary, stacks = self.results(done.stdout)
        # Only a walk that waited for user space can find its library gone.
        self.assertLessEqual(samples_in(stacks, "remapped"), summary["finished_in_user_space"])
        for name in ("first", "other"):
            self.assert_stacks(stacks, rf"^scenes;[^[].*{name};.*spin$",
                               f"scenes;{MAIN};run_library;{name};work;spin")
        self.assert_stacks(stacks, "spin$",
                           rf"scenes;(?:{MAIN};run_library|\[incomplete: remapped\])"
                           ";(?:first|other);work;spin")

    def test_jit_code_with_frame_pointers(self):
        summary, _ = self.check(["jit"], rf"{MAIN};run_jit_\[fp\];\[unknown\]")
        self.assertGreater(summary["guessed"], 0)

    def test_lazy_binding(self):
        summary, _ = self.check(["lazy"], f"{MAIN};run_lazy;{ANY}{{2,3}}(?:choose|chosen)")
        self.assertEqual(summary["guessed"], 0)

    def test_broken_stacks_name_their_reason(self):
        for reason in ("no-rule", "bad-address", "no-progress", "unreadable", "no-register",
                       "unsupported", "no-mapping"):
            with self.subTest(reason):
                beyond = r"\[unknown\];" if reason == "no-mapping" else ""
                summary, stacks = self.check(
                    [reason], rf"\[incomplete: {reason}\];{beyond}{reason.replace('-', '_')}",
                    options=["--no-infer"])
                self.assertEqual(summary["ends"][reason], samples_in(stacks, f": {reason}]"))

    def test_walk_is_bounded(self):
        self.check(["recurse", "1000"], f"{MAIN}(?:;recurse){{1001}}")
        self.check(["recurse", "2000"], r"\[incomplete: too-deep\](?:;recurse){1022}")
