/*
 * Fills pid_page_to_mapping_info, the LPM trie in which OpenTelemetry's unwinder looks
 * up a process's address to get a file ID and a load bias. That unwinder owns the map.
 */
#ifndef LOAD_TRIE_H
#define LOAD_TRIE_H

#include <deltac/otel.h>
#include <sys/types.h>

#include "layout/bpfmap.h"
#include "process/space.h"

#define TRIE_NAME "pid_page_to_mapping_info"

/* The caller closes trie->fd in any case. */
bool trie_open(struct map *trie, const char *pin_path, struct deltac_error *err);

/*
 * Replaces the process's entries by the regions whose objects are loaded. If they do
 * not all fit, it is left with none. Entries for upstream's other unwinders stay.
 */
bool trie_enter(const struct map *trie, pid_t pid, const struct space *space,
		struct deltac_error *err);

#endif
