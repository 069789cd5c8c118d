/* pid_page_to_mapping_info, the map that tells an unwinder which file lies at an address. */
#ifndef MAPS_TRIE_H
#define MAPS_TRIE_H

#include <deltac/otel.h>
#include <sys/types.h>

#include "maps/bpfmap.h"

#define TRIE_NAME "pid_page_to_mapping_info"

/* A run-time range of a loaded file. */
struct placement {
	uint64_t start, end;
	uint64_t key;
	uint64_t bias;
};

typedef VEC(struct placement) placement_vec;

/* The caller closes trie->fd in any case. */
bool trie_open(struct map *trie, const char *pin_path, struct deltac_error *err);

/* Both leave entries that lead to other programs than the native unwinder alone. */
bool trie_forget(const struct map *trie, pid_t pid, struct deltac_error *err);
/* Replaces the process's entries. If they do not all fit, it is left with none. */
bool trie_enter(const struct map *trie, pid_t pid, const placement_vec *placements,
		struct deltac_error *err);

#endif
