/*
 * Creating, opening, reading and writing BPF maps, over libbpf, with errors that
 * name the map and the remedy. Whoever creates or opens a map closes its fd.
 */
#ifndef LAYOUT_BPFMAP_H
#define LAYOUT_BPFMAP_H

#include <bpf/bpf.h>

#include "base/error.h"
#include "base/vec.h"
#include "layout/array_view.h"

struct map_shape {
	enum bpf_map_type type;
	uint32_t key_size, value_size, capacity, flags;
};

struct map {
	int fd;
	char name[32];
	struct map_shape shape;
	struct map_shape inner; /* for a map of maps, when it is created */
	const char *option;	/* the command-line option that sets its capacity, or NULL */
	bool is_public; /* deltac/trace.bpf.h declares it, so a consumer may have pinned it */
};

/* Like fail_errno, but it names the privilege that is missing or the map that is full. */
void bpf_error(struct deltac_error *err, const char *action, const struct map *map);
#define fail_bpf(err, action, map) (bpf_error(err, action, map), error_result())
bool fail_full(struct deltac_error *err, const struct map *map);

/* Creates the map that name, shape and inner describe, and sets fd. */
bool map_create(struct map *map, struct deltac_error *err);
/* Opens a pinned map, and sets fd and shape. */
bool map_open(struct map *map, const char *pin_path, bool read_only, struct deltac_error *err);

/* Would an outer map take the inner maps that outer->inner describes? It tries one. */
bool map_takes_inner(const struct map *outer);

/* Our own count of a map's memory: with no entries, and for each entry of a BPF_F_NO_PREALLOC. */
uint64_t map_empty_bytes(const struct map *map);
uint64_t map_entry_bytes(const struct map *map);
/*
 * A mappable array takes whole pages, and one more for its header.
 * Without entries there is none.
 */
static inline uint64_t inner_map_bytes(uint64_t entries, uint32_t value_size)
{
	uint64_t page = getpagesize();

	return entries ? roundup(entries * roundup(value_size, 8), page) + page : 0;
}

/* What the kernel charges for a map that holds `used` entries, without any inner maps. */
uint64_t map_kernel_bytes(const struct map *map, size_t used);

struct map_entries {
	byte_vec keys, values;
	size_t count;
};

void map_entries_free(struct map_entries *entries);

/* It returns false for lack of memory. */
typedef bool map_visitor(void *context, const void *key, void *value);

/* Passes on every entry, without holding them all in memory. */
bool map_visit(const struct map *map, map_visitor *visit, void *context, struct deltac_error *err);
/* Replaces `entries` by all of the map's. The values of a map of maps are map IDs. */
bool map_read(const struct map *map, struct map_entries *entries, struct deltac_error *err);
bool map_write(const struct map *map, const void *keys, const void *values, size_t count,
	       struct deltac_error *err);
/* Fails at the first key that is not in the map. */
bool map_delete(const struct map *map, const void *keys, size_t count, struct deltac_error *err);

/* Maps the first size bytes. A zeroed view may be closed. */
bool array_view_open(struct array_view *view, const struct map *array, size_t size, bool writable,
		     struct deltac_error *err);
void array_view_close(struct array_view *view);

/* Maps, read-only, the whole inner map that an outer map holds under a key. */
bool inner_view_open(struct array_view *view, const struct map *outer, uint64_t key,
		     struct deltac_error *err);

/* Returns once every BPF program that was running has finished. */
void wait_for_readers(void);

#endif
