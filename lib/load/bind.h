/* Connects a BPF object that includes deltac/unwind.bpf.h to a set of maps. */
#ifndef LOAD_BIND_H
#define LOAD_BIND_H

#include <bpf/libbpf.h>
#include <deltac/stack.h>

#include "load/loader.h"
#include "process/space.h"

/* deltac_processes, which belongs to one unwinder and is never pinned. The caller closes its fd. */
bool processes_create(struct map *processes, struct deltac_error *err);

/*
 * Tells the unwinder where a process has its code, up to DELTAC_MAX_MAPPINGS regions.
 * A file that is not loaded is left out, so that a walk ends there.
 */
bool processes_put(const struct map *processes, pid_t pid, const struct space *space,
		   struct deltac_error *err);
void processes_remove(const struct map *processes, pid_t pid);

/*
 * The object is open but not yet loaded. The maps are made for the host if there are
 * none. `processes` is NULL for an object that includes only deltac/lookup.bpf.h.
 */
bool bind_object(struct bpf_object *object, struct loader *loader, const struct map *processes,
		 struct deltac_error *err);

#endif
