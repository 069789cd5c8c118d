/* The object of inode_probe.bpf.c, as data. */
#include "base/embed.h"

EMBED(inode_probe_object, "lib/load/inode_probe.bpf.o")
