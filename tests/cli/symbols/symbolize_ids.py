"""deltac symbolize and libdeltac: their input, files by ID, and debuginfod."""
# Needs: debuginfod dwz strace

import json
import shutil
import socket
import subprocess
import threading
import time
import urllib.request
from pathlib import Path

from harness.command import DELTAC
from harness.inputs import patched, section_bounds
from harness.kernel import KernelTest
from harness.names import CXX_CHAIN, STRIP, NamesTest, cxx, in_handle, slow_places
from harness.programs import ProfileTest, deep
from harness.recipes import addresses, make
from harness.targets import wait_until
from harness.traces import trace_lines, traced
from witness.file_id import file_id

EXACT, GUESS = 1 << 62, 1 << 63


def id_of(elf):
    return file_id(elf)[:16]


class SlowSpot(NamesTest):
    def setUp(self):
        super().setUp()
        self.elf = Path(shutil.copy(cxx(), self.dir / "orders"))
        self.key, places = id_of(self.elf), in_handle(cxx())
        chain = [(name, *place) for name, place in zip(CXX_CHAIN, slow_places("cc"))]
        self.slow = places[self.frames(self.elf, places).index(chain)]
        self.lines = [f"{self.slow:#x} {name} at {source}:{line}{mark}\n"
                      for (name, source, line), mark in zip(chain, [" [inlined]"] * 2 + [""])]
        self.text = "".join(self.lines)

    def ask(self, target, *options, **more):
        return self.deltac("symbolize", *options, target, hex(self.slow), **more)

    def co_process(self, *args):
        """A function that sends a line, and reads that many. A late answer is a hang."""
        child = self.enterContext(subprocess.Popen(
            ["timeout", "100", DELTAC, "symbolize", *args], env=self.env, text=True, bufsize=1,
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL))

        def ask(line, count):
            print(line, file=child.stdin)
            return [child.stdout.readline() for _ in range(count)]
        return ask


class Input(SlowSpot):
    def test_spellings_of_a_list(self):
        self.assertEqual(self.ask(self.elf).stdout, self.text)
        self.deltac("build", self.elf)
        for form in ["{}0x{:x}\n", "{}0X{:X}\r\n", "\n \t{}{:016x} \n\r\n", "\ufeff{}{:x}"]:
            with self.subTest(ascii(form)):
                for args, prefix in ([self.elf], ""), ([], self.key.upper() + "\t"):
                    done = self.deltac("symbolize", *args, "-",
                                       stdin=form.format(prefix, self.slow))
                    self.assertEqual(done.stdout, self.text)

    def test_carriage_returns_alone_end_lines(self):
        self.deltac("build", self.elf)
        done = self.deltac("symbolize", "-", stdin=f"# a\r{self.key} {self.slow:x}\r" * 2)
        self.assertEqual(done.stdout, f"# a\n{self.text}" * 2)

    def test_run_time_addresses_cost_one_warning(self):
        places = [0x555555554000 + self.slow] * 2
        self.assertEqual(self.functions(self.elf, places, warning="segments.*load bias"),
                         [f"orders+{place:#x}" for place in places])

    def test_bad_line_spares_the_others(self):
        self.deltac("build", self.elf)
        for bad, cause in [("orders 10", "not a file ID"), (self.key, "no address"),
                           (f"{self.key} main", "not a 64-bit hex"), ("a\0", "NUL")]:
            done = self.assert_refused(["symbolize", "-"], "line 1", cause,
                                       stdin=f"{bad}\n{self.key} {self.slow:x}\n")
            self.assertEqual(done.stdout, self.text)

    def test_answers_each_line_at_once(self):
        text, items = self.co_process(self.elf, "-"), self.co_process("--json", self.elf, "-")
        self.assertEqual(items("", 1), ['{"addresses": [\n'])
        for _ in range(2):
            self.assertEqual(text(hex(self.slow), 3), self.lines)
            item = json.loads(items(hex(self.slow), 1)[0].lstrip(","))
            self.assertEqual([frame["function"] for frame in item["frames"]], CXX_CHAIN)

    def test_frames_lose_their_flags_and_step_back_from_a_return(self):
        start = addresses(cxx())["main"]
        before, at = self.frames(self.elf, [start - 1, start])
        self.assertNotEqual(before, at)
        self.assertEqual(self.frames(self.elf, [start, start | GUESS, start | EXACT], "--frames"),
                         [before, before, at])

    def test_names_stay_text(self):
        name = 'a\x1b[2J\n0x1 "b"\udcff'
        subprocess.run(["objcopy", f"--redefine-sym=main={name}", self.elf], check=True)
        main = addresses(cxx())["main"]
        escaped = r'a\x1b[2J\x0a0x1 "b"\xff'
        self.assertEqual(self.functions(self.elf, [main]), [escaped])
        self.assertEqual(self.deltac("symbolize", self.elf, hex(main)).stdout.split(" at ")[0],
                         f"{main:#x} {escaped}")


class Store(SlowSpot):
    def test_id_outlives_the_build_and_not_the_file(self):
        self.assert_refused(["symbolize", self.key, "0"], self.key, "neither the store nor")
        self.deltac("build", self.elf)
        self.assertEqual(self.ask(self.key).stdout, self.text)
        shutil.copy(deep(), self.elf)
        self.assert_refused(["symbolize", self.key, "0"], self.key, "orders, has gone or changed")

    def test_other_file_with_the_same_id_lends_no_names(self):
        self.deltac("build", self.elf)
        start, size = section_bounds(self.elf, ".eh_frame")
        self.elf.write_bytes(patched(self.elf.read_bytes(), start + size - 5, b"\x41"))
        self.assertEqual(id_of(self.elf), self.key)
        self.assert_refused(["symbolize", self.key, "0"], self.key, "has gone or changed")

    def test_unknown_ids_get_answers_and_one_error(self):
        done = self.assert_refused(["symbolize", "-"], "00000000000000ab", "neither",
                                   stdin="ab 10\n0 7f00\n# root\nab 20\n")
        self.assertEqual(done.stdout, "0x10 [unknown]\n0x7f00 [unknown]\n# root\n0x20 [unknown]\n")

    def test_file_that_is_overwritten_under_a_co_process(self):
        ask = self.co_process(self.elf, "-")
        self.assertEqual(ask(hex(self.slow), 3), self.lines)
        self.elf.write_bytes(cxx().read_bytes())
        self.assertEqual(ask(hex(self.slow), 3), self.lines)
        self.elf.write_bytes(b"")
        self.assertEqual(ask(hex(self.slow), 1), [f"{self.slow:#x} [unknown]\n"])

    def test_library(self):
        def call(*words):
            return subprocess.check_output([DELTAC.parent / "tests/tools/library", *words],
                                           env=self.env, text=True)
        wanted = "".join(f"{name} {source} {line} {self.elf}\n"
                         for name, (source, line) in zip(CXX_CHAIN, slow_places("cc")))
        name, frame = f"{self.key}:{self.slow:x}", f"{self.key}:{self.slow + 1 | GUESS:x}"
        self.assertRegex(call("symbolizer", "0", "name", name), "name failed with code 8: neither")
        self.assertEqual(call("symbolizer", "0", "file", self.elf, "name", name),
                         f"{self.key}\n{wanted}")
        self.deltac("build", self.elf)
        self.assertEqual(call("symbolizer", "0", "frame", frame), wanted)
        self.assertEqual(call("symbolizer", "1", "name", name), wanted.splitlines(True)[-1])
        self.assertIn("newer than", call("symbolizer", "2"))


class Pins(SlowSpot, KernelTest):
    layout = "native"
    start = ProfileTest.start

    def forget_the_store(self):
        self.env["DELTAC_STORE"] = str(self.dir / "empty")
        return f"--pin-dir={self.pin_dir}"

    def test_copy_that_shares_the_table(self):
        self.load(self.elf)
        self.load(shutil.copy(self.elf, self.dir / "copy"))
        pins = self.forget_the_store()
        self.assertEqual(self.ask(self.key, pins).stdout, self.text)
        self.elf.unlink()
        self.assertEqual(self.ask(self.key, pins).stdout, self.text)

    def test_deleted_file_that_is_still_mapped(self):
        copy = Path(shutil.copy(deep(), self.dir))
        self.load(copy)
        self.start(copy, "sleep")
        copy.unlink()
        self.assertEqual(self.functions(id_of(deep()), [addresses(deep())["descend"]],
                                        self.forget_the_store()), ["descend"])

    def test_vdso(self):
        [line] = [line for line in Path("/proc/self/maps").read_text().splitlines()
                  if line.endswith("[vdso]")]
        start, end = (int(part, 16) for part in line.split()[0].split("-"))
        with open("/proc/self/mem", "rb", buffering=0) as memory:
            memory.seek(start)
            vdso = self.write("vdso", memory.read(end - start))
        [item] = json.loads(self.load("--json", "--vdso").stdout)["files"]
        self.assertRegex(self.functions(item["id"], [addresses(vdso, "-D")["__vdso_time"]])[0],
                         r"\A(__vdso_)?time\Z")


class Debuginfod(SlowSpot):
    def setUp(self):
        super().setUp()
        self.files = make(f"cp a.out twin; dwz -M /absent/common -m common a.out twin; rm twin; "
                          f"{STRIP}", cxx()).parent
        self.elf = Path(shutil.copy(self.files / "a.out", self.elf))
        self.env["DEBUGINFOD_CACHE_PATH"] = str(self.dir / "fetched")
        self.listener = self.enterContext(socket.create_server(("127.0.0.1", 0)))
        self.port = self.listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"

    def is_ready(self):
        try:
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
                    f"{self.url}/metrics") as answer:
                metrics = answer.read().decode()
        except OSError:
            return False
        return all(line in metrics for line in ['thread_work_total{role="traverse"} 1',
                                                'thread_work_pending{role="scan"} 0',
                                                'thread_busy{role="scan"} 0'])

    def test_real_server_has_the_debug_file_its_common_part_and_the_program(self):
        self.listener.close()
        server = self.enterContext(subprocess.Popen(
            ["debuginfod", "-F", "-d", ":memory:", "-p", str(self.port), self.files],
            env=self.env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL))
        self.addCleanup(server.kill)
        wait_until(self.is_ready)
        self.env.update(DEBUGINFOD_URLS=self.url, no_proxy="127.0.0.1")
        done = self.ask(self.elf)
        self.assertEqual((done.stdout, done.stderr), (self.text, ""))
        self.deltac("build", self.elf)
        self.elf.unlink()
        self.assertEqual(self.ask(id_of(self.files / "a.out")).stdout, self.text)
        self.assertEqual(self.functions(deep(), [addresses(deep())["main"]]), ["main"])

    def test_answer_that_keeps_coming_or_has_no_time_limit(self):
        def serve(pause):
            with self.listener.accept()[0] as client:
                client.recv(4096)
                time.sleep(pause)
                client.sendall(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
                # libdebuginfod has a limit of its own, of 100 KiB a second.
                for part in [debug, *[bytes(1 << 17)] * (0 if pause else 40), b""]:
                    client.sendall(b"%x\r\n%s\r\n" % (len(part), part))
                    time.sleep(0.1)

        built = make("gcc -g -Wl,--build-id hello.c; cp a.out full; strip a.out")
        debug = built.with_name("full").read_bytes()
        main = addresses(built.with_name("full"))["main"]
        self.env.update(DEBUGINFOD_URLS=self.url, no_proxy="127.0.0.1")
        for self.env["DEBUGINFOD_TIMEOUT"], pause in (("3", 0), ("0", 6.5)):
            with self.subTest(pause=pause):
                shutil.rmtree(self.dir / "fetched", ignore_errors=True)
                threading.Thread(target=serve, args=(pause,), daemon=True).start()
                self.assertEqual(self.functions(built, [main]), ["main"])

    def test_server_that_is_slow_or_down_costs_one_warning(self):
        self.env.update(DEBUGINFOD_URLS=self.url, no_proxy="127.0.0.1", DEBUGINFOD_TIMEOUT="1")
        self.deltac("build", self.elf, deep())
        for cause in "too slow", "refused":
            with self.subTest(cause):
                shutil.rmtree(self.dir / "fetched", ignore_errors=True)
                done = self.deltac("symbolize", "-", stdin=f"{id_of(self.elf)} {self.slow:x}\n"
                                   f"{id_of(deep())} {addresses(deep())['main']:x}\n")
                self.assertRegex(done.stderr, rf"\A.*debuginfod.*{cause}.*\n\Z")
                self.assertRegex(done.stdout, rf" orders\+{in_handle(cxx())[0]:#x}\n\w+ main\n")
            self.listener.close()

    def test_nothing_is_asked_without_the_variable(self):
        self.ask(self.elf, wrapper=traced(self, "%network,openat"))
        self.assertEqual([line for line in trace_lines(self)
                          if "socket(" in line or "debuginfod" in line], [])
