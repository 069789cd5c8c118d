/* The store, a folder of ID.deltac files, with the sidecars that are searched beside it. */
#ifndef STORE_STORE_H
#define STORE_STORE_H

#include <pthread.h>

#include "store/paths.h"
#include "store/sidecars.h"

/* Any number of threads may use an open store. */
struct store {
	char dir[PATH_MAX]; /* "": there is none, and nothing can be saved */
	bool named;	    /* by the user, who then vouches for it */
	bool trusted;
	sidecar_vec sidecars;
	warning_sink *warn;

	pthread_mutex_t saving[32]; /* by ID, so that two files with one ID meet */
	pthread_mutex_t lock;	    /* for what follows */
	bool has_dir, has_paths;
	struct path_list paths;
};

/* dir may be NULL for the default. Creates nothing. A zeroed store may be closed. */
bool store_open(struct store *store, const char *dir, warning_sink *warn, struct deltac_error *err);
void store_close(struct store *store);

/* The files that blobs are wanted for; blobs hold no path. Read on first use. */
const struct path_list *store_paths(struct store *store);

/* Finds the best blob that matches the input, and warns of those that are damaged. */
bool store_find(struct store *store, struct input *input, struct stored *best);

/*
 * Saves an encoded blob, and its path. A blob of another file with the same ID
 * stays, with DELTAC_MISMATCH, unless that file is gone or force is set.
 */
bool store_save(struct store *store, const struct input *input, struct stored *stored, bool force,
		struct deltac_error *err);

/* Notes that the file's rules are wanted, so that `gc` keeps them and `load` follows upgrades. */
void store_note_path(struct store *store, const struct input *input);
/* Writes what was noted, and reads the list again. No other thread may use the store. */
void store_sync_paths(struct store *store);
/* The best name for the file with this key, or NULL. */
const char *store_name_of(struct store *store, uint64_t key);

/* Fills a buffer of PATH_MAX bytes with the place of a key's blob, whether or not it exists. */
bool store_blob_path(const struct store *store, uint64_t key, char *path);
/* Does the store or a package have a blob with this key? It may be damaged, or another file's. */
bool store_has_key(const struct store *store, uint64_t key);

#endif
