/* The store, a folder of ID.deltac files, and the sidecars that packages install. */
#ifndef STORE_STORE_H
#define STORE_STORE_H

#include <pthread.h>

#include "compile/compile.h"
#include "store/paths.h"

#define SIDECAR_DIR "/usr/lib/deltac"

struct sidecar {
	uint64_t key;
	char *path;
};

typedef VEC(struct sidecar) sidecar_vec;

/* Lists FOLDER/PACKAGE/ID.deltac, sorted by key. */
bool sidecars_find(const char *folder, sidecar_vec *sidecars, struct deltac_error *err);
void sidecars_free(sidecar_vec *sidecars);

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

/* The paths of the ID.deltac files in a folder, sorted. */
bool list_blobs(const char *dir, string_vec *paths, struct deltac_error *err);

/* Read on first use. */
const struct path_list *store_paths(struct store *store);

/* A blob as it lies on disk, with its checksum checked. */
struct stored {
	char path[PATH_MAX];
	byte_vec bytes; /* empty: none was found */
	struct blob_info info;
};

void stored_free(struct stored *stored);

/*
 * With must_trust, root refuses a blob that another user could have written.
 * The bytes of a damaged one are kept.
 */
bool stored_read(struct stored *stored, const char *path, bool must_trust,
		 struct deltac_error *err);

/* Finds the best blob that matches the input, and warns of those that are damaged. */
bool store_find(struct store *store, struct input *input, struct stored *best);
/* The same among some other sidecars; keeps *best unless it finds a better one. */
void sidecars_pick(const sidecar_vec *sidecars, bool must_trust, struct input *input,
		   warning_sink *warn, struct stored *best);

/*
 * Saves an encoded blob, and its path. A blob of another file with the same ID
 * stays, with DELTAC_MISMATCH, unless that file is gone or force is set.
 */
bool store_save(struct store *store, const struct input *input, struct stored *stored, bool force,
		struct deltac_error *err);

/* Notes that the file is one that a stored blob serves. */
void store_note_path(struct store *store, const struct input *input);

/* Forgets the paths of blobs that are gone, and removes what killed writers left. */
bool store_tidy(struct store *store, struct deltac_error *err);

/* False only if the file or blob at path is known to be another, or to be gone. */
bool file_may_have_identity(const char *path, const struct identity *identity);

/* Would the effective user be unwise to use what lies in or at this path? Only root can be. */
bool others_can_write(const char *path);
/* The same question about the folder that holds a sidecar. */
bool sidecar_is_exposed(const char *path);

#endif
