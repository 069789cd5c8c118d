/* The object of watch.bpf.c, as data. */
#include "base/embed.h"

EMBED(hooks_object, "tools/watch/watch.bpf.o")
