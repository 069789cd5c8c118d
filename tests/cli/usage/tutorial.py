"""The commands of docs/tutorial.md print what the page says."""

import os
import re
import subprocess

from harness.command import DELTAC, HANG_SECONDS, ROOT
from harness.inputs import symbols
from harness.kernel import KernelTest

PAGE = (ROOT / "docs/tutorial.md").read_text()
NAP = 0x401126
PROMPT = re.compile(r"(?m)^[$#] (.*)\n")

# What depends on the C library, the linker or the run.
VARYING = [
    (r"(?m)^(   .*\[inlined\]\n)*#\d+ .*libc\.so\.6\)\n(      .*\n)?", ""),
    (r"(?m)^#\d+ ", ""),
    (r"ID \w{16}", "ID"),
    (r"thread \d+", "thread"),
    (r"\d+ (rows|bytes|none|unchecked)|[\d.]+% (covered|inferred|none)", r"\1\2"),
    (r"\w+ (<pause@plt>|_start\+)", r"\1"),
    (r"\(/\S*/nap\)", "(nap)"),
]


def steady(text):
    for pattern, replacement in VARYING:
        text = re.sub(pattern, replacement, text)
    return text


class Tutorial(KernelTest):
    def shell(self, script):
        env = {**self.env, "PATH": f"{DELTAC.parent}:{os.environ['PATH']}"}
        return subprocess.check_output(["bash", "-ec", script], cwd=self.dir, env=env, text=True,
                                       timeout=HANG_SECONDS)

    def test_output(self):
        self.write("nap.c", re.search(r"(?s)```c\n(.*?)```", PAGE)[1].encode())
        session = "".join(re.findall(r"(?s)```console\n(.*?)```", PAGE))
        self.shell(PROMPT.match(session)[1])
        shift = symbols(self.dir / "nap")["nap"] - NAP
        session = re.sub(r"4011[23]\w\b", lambda found: f"{int(found[0], 16) + shift:x}", session)
        printed = self.shell("\n".join(PROMPT.findall(session)))
        self.maxDiff = None
        self.assertEqual(steady(printed), steady(PROMPT.sub("", session)))
