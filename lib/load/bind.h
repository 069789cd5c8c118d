/* Connects a BPF object that includes deltac/unwind.bpf.h to a set of maps. */
#ifndef LOAD_BIND_H
#define LOAD_BIND_H

#include <bpf/libbpf.h>

#include "load/loader.h"

/*
 * The object is open but not yet loaded. The maps are made for the host if there are none.
 * `inodes` is a private map of inodes, or NULL for that of native pins.
 */
bool bind_object(struct bpf_object *object, struct loader *loader, const struct map *inodes,
		 struct deltac_error *err);

#endif
