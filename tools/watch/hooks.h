/*
 * How the watcher learns of code: from its BPF hook on new mappings, from a scan of
 * those that exist, and from the misses that consumers report. A struct hooks owns the
 * BPF object and the two ring buffers.
 */
#ifndef WATCH_HOOKS_H
#define WATCH_HOOKS_H

#include <bpf/libbpf.h>

#include "pins/pins.h"
#include "watch/request.h"

#define QUIET_UNTIL_CHANGED UINT64_MAX

/* A zeroed value may be closed. */
struct hooks {
	struct bpf_object *object;
	struct bpf_link *mmaps, *scan;
	struct ring_buffer *rings;
	int seen_fd, globals_fd;
	uint32_t pid_namespace;
	/* It takes over the request's path. A key of zeros is a miss in the vDSO. */
	void (*take)(void *context, struct request *request);
	void *context;
	size_t taken; /* in this call of hooks_drain */
};

/* `take` and `context` must be set. */
bool hooks_open(struct hooks *hooks, const struct pins *pins, struct deltac_error *err);
void hooks_close(struct hooks *hooks);

/* It is readable while there is something to drain. */
int hooks_fd(const struct hooks *hooks);
void hooks_drain(struct hooks *hooks);
/* How many mmap events have been lost in all. */
uint64_t hooks_lost(const struct hooks *hooks);

/* Shows the hook every VMA of every process. It can block on a process that is stuck. */
bool hooks_scan_vmas(const struct hooks *hooks, struct deltac_error *err);

/* The clock of the hook, and when it last saw an inode mapped, or 0. */
uint64_t hooks_now_ns(const struct hooks *hooks);
uint64_t hooks_last_use_ns(const struct hooks *hooks, const struct deltac_inode_key *key);

/* Keeps an inode from being reported for this long, unless it changes. 0 ends that. */
void hooks_keep_quiet(const struct hooks *hooks, const struct inode_id *id, uint64_t duration_ns);
/* The same, and records how often it was refused. A scan reports no inode that ever was. */
void hooks_note_refusals(const struct hooks *hooks, const struct inode_id *id, uint32_t refusals,
			 uint64_t duration_ns);
uint32_t hooks_refusals(const struct hooks *hooks, const struct inode_id *id);
/* Is it kept quiet for longer than every inode is after its report? */
bool hooks_keeps_quiet(const struct hooks *hooks, const struct inode_id *id);
/* Has it been found to be no ELF file? */
bool hooks_ignores(const struct hooks *hooks, const struct inode_id *id);

#endif
