"""Kill a command at a chosen system call."""

import os
import re
import signal
from collections import Counter

from .loaded import LoaderTest

CALLS = "bpf,membarrier,/^(mkdir|rmdir|unlink|rename|f?chmod|f?chown)"
CHANGES_NOTHING = re.compile(r"bpf\(BPF_\w*(LOOKUP|GET|CREATE|LOAD)")


class KillingTest(LoaderTest):
    def setUp(self):
        super().setUp()
        # The leak checker cannot run under a tracer.
        self.env["ASAN_OPTIONS"] = self.env.get("ASAN_OPTIONS", "") + ":detect_leaks=0"

    def killer(self, call, number):
        """Kills a command as it enters a system call for the given time."""
        return ("strace", "-o", os.devnull, "-e", f"trace={call}",
                "-e", f"inject={call}:signal=KILL:when={number}")

    def kill_everywhere(self, prepare, *command):
        """Yields after each death, at one call after another that changes something."""
        prepare()
        self.on_pins(*command, wrapper=("strace", "-o", "trace", "-e", f"trace={CALLS}"))
        seen, steps = Counter(), []
        for line in (self.dir / "trace").read_text().splitlines()[:-1]:
            seen[call := line.partition("(")[0]] += 1
            if not CHANGES_NOTHING.match(line):
                steps.append((call, seen[call]))
        self.assertGreater(len(steps), 2)
        for step in steps:
            prepare()
            self.on_pins(*command, wrapper=self.killer(*step), status=-signal.SIGKILL)
            yield step
