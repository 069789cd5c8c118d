/* Blobs on disk: reading them, matching them with a file, and whether to trust them. */
#ifndef STORE_STORED_H
#define STORE_STORED_H

#include "compile/compile.h"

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

enum provenance {
	VOUCHED_FOR,
	MUST_TRUST,
	IN_CONTAINER, /* the path lies under the input's own root */
};

/* Makes the blob at path the best if it matches the input and is better; warns if it is damaged. */
void stored_consider(const char *path, enum provenance provenance, struct input *input,
		     warning_sink *warn, struct stored *best);

/* The paths of the ID.deltac files in a folder, sorted. */
bool list_blobs(const char *dir, string_vec *paths, struct deltac_error *err);

/* False only if the file or blob at path is known to be another, or to be gone. */
bool file_may_have_identity(const char *path, const struct identity *identity);

/* Would the effective user be unwise to use what lies in or at this path? Only root can be. */
bool others_can_write(const char *path);

#endif
