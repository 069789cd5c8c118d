/* The object of wrap.bpf.c, and the library that is made of preload/, as data. */
#include "base/embed.h"

EMBED(wrap_object, "tools/wrap/wrap.bpf.o")
EMBED(wrap_library, "tools/wrap/preload.so")
