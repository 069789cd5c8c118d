"""What a command asks of the kernel, as strace sees it."""

import re


def traced(test, calls):
    """A wrapper for CommandTest.deltac. `trace_lines` then gives the successful calls."""
    # LeakSanitizer needs ptrace for itself.
    test.env["ASAN_OPTIONS"] = test.env.get("ASAN_OPTIONS", "") + ":detect_leaks=0"
    return "strace", "-fyz", "-o", test.dir / "trace", "-e", f"trace={calls}"


def trace_lines(test):
    return (test.dir / "trace").read_text(errors="replace").splitlines()


def opened(test):
    """The files that were opened for reading or writing. O_PATH only looks a name up."""
    return {match[1] for line in trace_lines(test)
            if "O_PATH" not in line and (match := re.search(r"open.* = \d+<([^<>]*)", line))}
