/*
 * The store is a folder of blobs, each named ID.deltac. Lookups search the host's sidecars
 * too. A blob in the store does not hold the path of its ELF file, so the store keeps a
 * separate list of those paths.
 *
 * The caller owns the struct store. The lists and names that it hands out are valid until the
 * next store_sync_paths or store_close.
 */
#ifndef STORE_STORE_H
#define STORE_STORE_H

#include <pthread.h>

#include "sidecars/sidecars.h"
#include "store/paths.h"
#include "watched/watched.h"

/* The keys that the list of permanent blobs has yet to hear of. See store/permanent.h. */
struct store_changes {
	u64_vec first_noted; /* they have got their first path */
	u64_vec created;     /* their blobs are new, and made for a file of this host */
	u64_vec exported;    /* they have paths, and their blobs were marked as permanent */
};

/* Any number of threads may use an open store. */
struct store {
	char dir[PATH_MAX]; /* "" if there is no store, and nothing can be saved */
	bool named;	    /* the user chose it explicitly, as with --store */
	bool trusted;	    /* named, or others_can_write is false; else its blobs are ignored */
	struct watched watched;
	sidecar_vec sidecars;
	warning_sink *warn;
	struct remote *remote; /* NULL unless store_use_servers has set it */

	/* Chosen by file ID. They serialise saves under one ID, so that a collision is seen. */
	pthread_mutex_t saving[32];
	pthread_mutex_t lock; /* guards the fields below */
	bool has_dir, has_paths;
	struct path_list paths;
	struct store_changes changes;
	struct path_list public_paths; /* is only added to */
};

/* dir may be NULL for the default store. Creates no store, but protects an existing one's lists. */
bool store_open(struct store *store, const char *dir, warning_sink *warn, struct deltac_error *err);
/* Lets blobs be fetched from DELTAC_URLS. The limit is that of remote_open. */
void store_use_servers(struct store *store, uint64_t daemon_limit_ns);
/* Writes out the paths that were noted, and frees the store. Safe on a zeroed one. */
void store_close(struct store *store);

/*
 * The paths of the ELF files that were built or loaded, by key; in another user's store, only
 * the public ones. Read on first use.
 */
const struct path_list *store_paths(struct store *store);

/*
 * Puts in *best the highest-ranked blob of the store, its watcher or the host's sidecars that
 * matches the input. False if there is none. Warns of damaged and untrusted blobs.
 */
bool store_find(struct store *store, struct input *input, struct stored *best);
/* Like store_find, but takes only the store's own ID.deltac. */
bool store_find_own(struct store *store, struct input *input, struct stored *best);

/* Creates the store if need be, and writes a key's blob path into a buffer of PATH_MAX bytes. */
bool store_prepare(struct store *store, uint64_t key, char *path, struct deltac_error *err);
/*
 * Two different files can have one ID. The blob of the first may be replaced only if that file
 * is known to be gone: it has recorded paths, none of them still leads to it, and it is not
 * permanent.
 */
bool store_may_replace(struct store *store, const struct stored *old, struct deltac_error *err);

/*
 * Saves an encoded blob, sets stored->path, and notes the input's path. If a different file's
 * blob has the same ID, fails with DELTAC_MISMATCH, unless that file is gone or force is set.
 * Others may read the blob only if they can reach and read the file.
 */
bool store_save(struct store *store, const struct input *input, struct stored *stored, bool force,
		struct deltac_error *err);
/* Can every user find and read the file? Only then may they read the blob that is saved. */
bool input_is_public(const struct input *input);

/* Records the input's path, so that `gc` keeps its blob and a rescan follows its upgrades. */
void store_note_path(struct store *store, const struct input *input);
/* Appends a key to one of store->changes. */
void store_record(struct store *store, u64_vec *keys, uint64_t key);
/* Writes out the noted paths and rereads the list. No other thread may be using the store. */
void store_sync_paths(struct store *store);
/* A path to show for this key, preferably not a symlink. NULL if none is recorded. */
const char *store_name_of(struct store *store, uint64_t key);

/* Writes the path that a key's blob has or would have into a buffer of PATH_MAX bytes. */
bool store_blob_path(const struct store *store, uint64_t key, char *path);
/* True if the store or a sidecar has a blob with this key. Its contents are not checked. */
bool store_has_key(const struct store *store, uint64_t key);

#endif
