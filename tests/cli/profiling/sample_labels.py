"""pprof's labels: a sample's cgroup and container, the user's own, and its trace and span."""
# Needs: golang-go musl-tools

import os
import struct
import subprocess
from pathlib import Path

from harness.consumers import consumer_object
from harness.pprof import pprof_samples
from harness.programs import FLAGS, SOURCES, ProfileTest, named
from harness.targets import wait_until
from harness.watching import WatchTest

ID = "0123456789abcdef" * 4
IDS = "trace_id", "span_id", "transaction_id"
MODELS = {"general dynamic": "-ftls-model=global-dynamic", "descriptor": "-mtls-dialect=gnu2",
          "descriptor, not static": "-mtls-dialect=gnu2 -DPAD",
          "local dynamic": "-Wl,-Bsymbolic -ftls-model=local-dynamic",
          "initial exec": "-ftls-model=initial-exec"}


def tracer(compiler, flags):
    return named("tracer.so",
                 f"{compiler} {FLAGS} -shared -fPIC -DTRACER {flags} {SOURCES}/spans.c")


def program(compiler, flags):
    return named("spans", f"{compiler} {FLAGS} -pthread -DPROGRAM {SOURCES}/spans.c {flags}")


def expected_states():
    """What spans.c does, in its order."""
    for first in 0xa0, 0x10:
        ids = bytes(range(first, first + 32))
        parts = ids[:16].hex(), ids[16:24].hex(), ids[24:].hex()
        yield from [("untouched", ()), ("in_otel", parts[:2]), ("changing_otel", ()),
                    ("in_elastic", parts), ("changing_elastic", ()), ("no_trace", ()),
                    ("detached", ())]


class Spans(ProfileTest):
    def check(self, path, *library):
        child = self.start(path, *library)
        profiler = self.attach(child, "-o", "out.pb.gz", "--probe", f"{path}:point")
        if library:
            child.stdin.write(b"\n")
            child.stdout.readline()
            wait_until(lambda: "tracer.so" in subprocess.run(
                ["ls", "-l", f"/proc/{profiler.pid}/fd"], capture_output=True, text=True).stdout)
            self.await_sleep(profiler)
        child.stdin.write(b"\n")
        self.finish(profiler)
        self.assertCountEqual(
            [(sample.functions[1], tuple(sample.labels[key] for key in IDS if key in sample.labels))
             for sample in pprof_samples(self.dir / "out.pb.gz", self.env)], expected_states())

    def test_linked_library(self):
        for compiler in "gcc", "musl-gcc":
            for model, flags in MODELS.items():
                with self.subTest(f"{compiler}, {model}"):
                    self.check(program(compiler, tracer(compiler, flags)))

    def test_library_that_is_opened_later(self):
        for compiler in "gcc", "musl-gcc":
            for model, flags in MODELS.items():
                # musl refuses to open such a library.
                if (compiler, model) != ("musl-gcc", "initial exec"):
                    with self.subTest(f"{compiler}, {model}"):
                        self.check(program(compiler, "-DOPENS"), tracer(compiler, flags))

    def test_pointer_in_the_program(self):
        for compiler in "gcc", "musl-gcc":
            for flags in ("-DTRACER -rdynamic", "-DTRACER -DPAD -no-pie", "-DTRACER -static",
                          f"-DIMPORTED {tracer(compiler, '-DIMPORTED')}"):
                with self.subTest(f"{compiler} {flags}"):
                    self.check(program(compiler, flags))


class SpansInBpf(WatchTest):
    def test_with_a_watcher(self):
        self.enter_namespaces()
        watcher = self.watch()
        path = self.install_program("spans", program("gcc", "-DOPENS"))
        command = [*self.inside, path, tracer("gcc", MODELS["descriptor, not static"])]
        subprocess.run(command, input=b"", check=True, capture_output=True)
        watcher.settle()
        consumer = self.consume(f"uprobe:{path}:point", name="spans",
                                bpf_object=consumer_object("-DSPAN"))
        subprocess.run(command, input=b"", check=True, capture_output=True)
        self.assertEqual([b"".join(struct.pack("<QQ", *frame) for frame in trace.raw).hex()
                          for trace in consumer.traces()],
                         [ids and "".join(ids).ljust(64, "0") or ""
                          for _, ids in expected_states()])
        consumer.stop()
        watcher.stop()


class Labels(ProfileTest):
    def labels_of(self, *args):
        self.deltac("profile", "-o", "out.pb.gz", "--probe", "/bin/bash:echo_builtin", *args)
        return [sample.labels for sample in pprof_samples(self.dir / "out.pb.gz", self.env)]

    def test_cgroups_that_are_gone_at_once(self):
        top = self.dir / "cgroups"
        top.mkdir()
        subprocess.run(["mount", "-t", "cgroup2", "none", top], check=True)
        self.addCleanup(subprocess.run, ["umount", top])
        own = f"deltac-test-{os.getpid()}"
        containers = {"web.service": None, f"docker-{ID}.scope": ID, f"pod/{ID}": ID,
                      f"libpod-{ID}.scope/container": ID, f"crio-conmon-{ID}.scope": None,
                      f"a.slice:cri-containerd:{ID}": ID, "lxc.payload.box/init.scope": "box",
                      "systemd-nspawn@box.service/payload": "box", "größe/" + "x" * 255: None,
                      "machine.slice/machine-box.scope": "box", "machine-qemu1.scope": None}
        script = ('kill -STOP $PPID; for name; do mkdir -p $0/$name; '
                  '(printf 0 >$0/$name/cgroup.procs; echo); find $0 -depth -type d -delete; done; '
                  'kill -CONT $PPID')
        found = self.labels_of("--", "bash", "-c", script, top / own, *containers)
        home = Path("/proc/self/cgroup").read_text().partition("0::")[2].strip()
        self.assertEqual({labels["cgroup"].partition(f"/{own}/")[2]: labels.get("container")
                          for labels in found}, containers)
        self.assertTrue(self.labels_of("--", "bash", "-c", "echo")[0]["cgroup"].endswith(home))

    def test_labels_of_the_user(self):
        labels, = self.labels_of("--label", "region=eu=1", "--label=größe=7", "bash", "-c", "echo")
        self.assertEqual((labels["region"], labels["größe"], labels["command"]),
                         ("eu=1", "7", "bash"))
