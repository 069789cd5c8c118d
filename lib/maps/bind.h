/* Connects a BPF object that includes deltac/unwind.bpf.h to a set of maps. */
#ifndef MAPS_BIND_H
#define MAPS_BIND_H

#include <bpf/libbpf.h>
#include <deltac/stack.h>

#include "maps/pins.h"

/* deltac_processes, which belongs to one unwinder and is never pinned. The caller closes its fd. */
bool processes_create(struct map *processes, struct deltac_error *err);

/* Adds a range after the others. Those that do not fit stay unknown to the kernel. */
void process_add_range(struct deltac_process *process, uint64_t start, uint64_t end, uint64_t bias,
		       uint64_t file);
bool processes_put(const struct map *processes, pid_t pid, const struct deltac_process *process,
		   struct deltac_error *err);
void processes_remove(const struct map *processes, pid_t pid);

/* The object is open but not yet loaded; the maps exist, and are for the host. */
bool bind_object(struct bpf_object *object, const struct pins *pins, const struct map *processes,
		 struct deltac_error *err);

#endif
