"""Reads pprof's files with `go tool pprof`."""

import re
import subprocess
from collections import namedtuple

# `functions` are from the leaf to the root, and `labels` a dictionary of texts.
Sample = namedtuple("Sample", "count functions labels")


def pprof_samples(path, env):
    raw = subprocess.run(["go", "tool", "pprof", "-symbolize=none", "-raw", path], env=env,
                         check=True, capture_output=True, text=True).stdout
    listed, _, places = raw.partition("\nLocations\n")
    names = dict(re.findall(r"(?m)^ *(\d+): 0x\w+ (?:M=\d+ )?(\S+)", places))
    return [Sample(int(count), [names[number] for number in numbers.split()],
                   dict(re.findall(r"([^\s:]+):\[(.*?)\]", labels)))
            for count, numbers, labels in
            re.findall(r"(?m)^ +(\d+)[ \d]*: ([\d ]*)\n((?: +[^\d\s].*\n?)*)", listed)]
