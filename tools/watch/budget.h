/*
 * The watcher's account of the pins, and all its writing to them. It keeps their kernel
 * memory within a limit, by evicting the inodes that it has entered itself; a table
 * goes with its last inode. A budget owns the open pins, and holds only a few words for
 * each file. It reads the pins again when another command has had their lock.
 */
#ifndef WATCH_BUDGET_H
#define WATCH_BUDGET_H

#include "load/loader.h"
#include "pins/inodes.h"
#include "watch/hooks.h"

struct table_use {
	uint64_t key;	/* first, since it is the search key */
	uint64_t bytes; /* of its inner map and its record */
	uint32_t inodes;
	bool is_by_watch;
};

/* An inode that may be evicted; or with a key of zeros, a table that has no inode. */
struct candidate {
	uint64_t used_ns; /* first, since it is the key for sorting */
	struct deltac_inode_key key;
	uint64_t file;
	uint32_t owner;
};

struct budget {
	struct loader loader;
	const struct hooks *hooks;
	int changes_fd; /* inotify: it is readable once another command has let go of the lock */
	bool is_stale;
	bool needs_repair; /* a loader has died and left a record that is not whole */

	uint64_t max_bytes, fixed_bytes, bytes;
	bool is_default_limit;	/* max_bytes then grows by bytes_by_hand */
	uint64_t bytes_by_hand; /* with fixed_bytes, what no eviction can free */
	VEC(struct table_use) tables;
	size_t inodes;

	/* As of the last scan. An inode whose last use was before that began is not mapped. */
	VEC(struct candidate) candidates;
	size_t next_candidate;
	uint64_t scan_ns;

	u64_vec evicted, evicted_inner; /* keys whose records and tables are still to be deleted */
	uint64_t evictions;
	bool took_mapped; /* a file that is still mapped was evicted */
};

/*
 * Makes native pins if there are none, and leaves them locked. A max_bytes of 0 means the
 * default. A zeroed budget may be closed.
 */
bool budget_open(struct budget *budget, const struct pins_options *options, uint64_t max_bytes,
		 struct deltac_error *err);
void budget_close(struct budget *budget);

/* Brings the account up to date. Fails if the pins have been destroyed. */
bool budget_lock(struct budget *budget, struct deltac_error *err);
void budget_unlock(struct budget *budget);

/* The rest needs the lock. */
struct table_use *budget_table(const struct budget *budget, uint64_t key);
uint64_t budget_table_bytes(const struct budget *budget, uint64_t inner_bytes);
uint64_t budget_inode_bytes(const struct budget *budget);
/* Count a table or an inode before it is written. They fail only without memory. */
bool budget_count_table(struct budget *budget, uint64_t key, uint64_t inner_bytes,
			bool is_by_watch);
void budget_count_inode(struct budget *budget, uint64_t file, int change);

/* A scan that began at this time of the hooks' clock has ended. */
bool budget_note_scan(struct budget *budget, uint64_t began_ns, struct deltac_error *err);
/* Was an inode that this table serves mapped at the last scan, other than `except`? */
bool budget_is_mapped(const struct budget *budget, const struct loaded_file *file,
		      const struct deltac_inode_key *except);

enum room {
	ROOM_MADE,
	ROOM_UNKNOWN, /* only a new scan can tell */
	ROOM_NONE,
};

/*
 * Evicts until this many more bytes fit: first what no process maps, least recently used
 * first; and after a fresh scan, mapped files of a user who has more than `owner` would.
 * For 0 bytes, anyone's may go.
 */
enum room budget_make_room(struct budget *budget, uint64_t bytes, uid_t owner, bool is_scan_fresh);
/* Deletes the evicted tables. Call it before any table is written. */
void budget_finish_evictions(struct budget *budget);

#endif
