"""Usage: busy.py plain|greenlets. Keeps the interpreter and its JIT busy under known frames."""

import sys
import time


def leaf(number):
    return number * 3


def crunch(count):
    total, pairs = 0, {}
    for number in range(count):
        total = (total + leaf(number)) % 1000003
        pairs[number & 7] = max(total, number), abs(-total)
    return total


def outer(pause):
    end = time.process_time() + 0.3
    while time.process_time() < end:
        sorted([20000], key=crunch)
        pause()


def at_depth(depth, function):
    return list(map(at_depth, [depth - 1], [function])) if depth else function()


if sys.argv[1] == "plain":
    outer(int)
else:
    import greenlet
    hub = greenlet.getcurrent()
    children = [greenlet.greenlet(lambda: outer(hub.switch)) for _ in range(3)]
    while not any(child.dead for child in children):
        for depth, child in enumerate(children):
            at_depth(2 * depth, child.switch)
