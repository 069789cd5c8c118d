"""A FUSE mount as `fusermount` makes it for a user: no one else may enter, not even root."""

import ctypes
import errno
import os
import struct
import threading

LOOKUP, FORGET, GETATTR, OPEN, READ, INIT, INTERRUPT, BATCH_FORGET = 1, 2, 3, 14, 15, 26, 36, 42
ROOT_NODE, MS_NOSUID_NODEV, MNT_FORCE_DETACH, VALID_SECONDS = 1, 6, 3, 1000

libc = ctypes.CDLL(None, use_errno=True)


class FuseMount:
    """Each name in its folder is a file of its own with these contents."""

    def __init__(self, test, contents, owner):
        self.contents, self.owner, self.refuses, self.nodes = contents, owner, False, {}
        self.folder = test.dir / "fuse"
        self.folder.mkdir()
        if not os.path.exists("/dev/fuse"):
            test.skipTest("this kernel has no FUSE")
        self.fd = os.open("/dev/fuse", os.O_RDWR)
        options = f"fd={self.fd},rootmode=40000,user_id={owner},group_id={owner}"
        test.assertEqual(libc.mount(b"test", bytes(self.folder), b"fuse", MS_NOSUID_NODEV,
                                    options.encode()), 0)
        test.addCleanup(libc.umount2, bytes(self.folder), MNT_FORCE_DETACH)
        threading.Thread(target=self.serve, daemon=True).start()

    def attributes(self, node):
        mode, size = (0o40755, 0) if node == ROOT_NODE else (0o100755, len(self.contents))
        return struct.pack("<2Q44x3I16x", node, size, mode, 1, self.owner)

    def answer(self, opcode, node, body):
        """The body of the reply, or an errno."""
        if opcode == INIT:
            return struct.pack("<2I12xI", 7, 22, 4096)
        if opcode == LOOKUP:
            node = self.nodes.setdefault(body, ROOT_NODE + 1 + len(self.nodes))
            return struct.pack("<Q8x2Q8x", node, *[VALID_SECONDS] * 2) + self.attributes(node)
        if opcode == GETATTR:
            return struct.pack("<Q8x", VALID_SECONDS) + self.attributes(node)
        if opcode == OPEN:
            return errno.EACCES if self.refuses else bytes(16)
        if opcode == READ:
            offset, size = struct.unpack_from("<8xQI", body)
            return self.contents[offset:offset + size]
        return errno.ENOSYS

    def serve(self):
        while True:
            try:
                request = os.read(self.fd, 1 << 20)
                opcode, unique, node = struct.unpack_from("<4xIQQ", request)
                if opcode not in (FORGET, INTERRUPT, BATCH_FORGET):
                    answer = self.answer(opcode, node, request[40:])
                    error, body = (answer, b"") if isinstance(answer, int) else (0, answer)
                    os.write(self.fd, struct.pack("<IiQ", 16 + len(body), -error, unique) + body)
            except FileNotFoundError:  # the request was interrupted
                pass
            except OSError:  # it has been unmounted
                return os.close(self.fd)
