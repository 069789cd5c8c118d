"""For the guests, whose Python has few modules. It prints its own stack as folded frames.

Then it calls getppid under that stack, or with an argument reads from its standard input.
"""

import os
import sys
import threading


def point(_):
    frames, frame = [], sys._getframe()
    while frame:
        frames.insert(0, f"{frame.f_code.co_name} ({os.path.basename(frame.f_code.co_filename)})")
        frame = frame.f_back
    print("stack", ";".join(frames), flush=True)
    return os.read(0, 1) if sys.argv[1:] else os.getppid()


def generate():
    yield sorted([1], key=point)


def work():
    return list(generate())


thread = threading.Thread(target=work)
thread.start()
thread.join()
