/* The profiler's BPF object, as data. */
#include "base/embed.h"

EMBED(profile_object, "tools/profile/profile.bpf.o")
