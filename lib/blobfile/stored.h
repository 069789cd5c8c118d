/*
 * Blob files on disk: reading one, matching it with an ELF file, and deciding whether to trust
 * it. A struct stored owns its bytes until stored_free.
 */
#ifndef BLOBFILE_STORED_H
#define BLOBFILE_STORED_H

#include "blobfile/trust.h"
#include "compile/compile.h"

static inline bool mode_is_permanent(mode_t mode)
{
	return !(mode & (S_IWUSR | S_IWGRP | S_IWOTH));
}

/* An encoded blob. Its header and checksum are checked, but its rows are not decoded. */
struct stored {
	char path[PATH_MAX];
	byte_vec bytes; /* empty if no blob was found */
	struct blob_info info;
	bool is_watched;   /* it lies in the subfolder of `deltac watch`, which may drop it */
	bool is_permanent; /* see store/permanent.h */
	bool is_public;	   /* every user may read it */
};

void stored_free(struct stored *stored);

/*
 * Reads a blob and decodes its header. With must_trust, root refuses a file that another user
 * can write to. If the blob is damaged this fails, but leaves its bytes in `stored`.
 */
bool stored_read(struct stored *stored, const char *path, bool must_trust,
		 struct deltac_error *err);

/* Where a candidate blob comes from, which decides how it is opened and checked. */
enum provenance {
	NAMED_BY_USER, /* used whoever owns it */
	MUST_TRUST,    /* root refuses it if another user can write to it */
	IN_CONTAINER,  /* opened under the root of the input's container, and untrusted */
};

/*
 * Replaces *best with the blob at `path` if that matches the input, and if *best is empty or
 * has a lower blob_rank. Warns of a blob that exists but cannot be used.
 */
void stored_consider(const char *path, enum provenance provenance, struct input *input,
		     warning_sink *warn, struct stored *best);

/* Appends the paths of the ID.deltac files in a folder, sorted. A missing folder has none. */
bool list_blobs(const char *dir, string_vec *paths, struct deltac_error *err);

/*
 * Is this the ELF file that had the identity? An identity without digests is judged by its ID
 * and its build ID.
 */
bool file_has_identity(const struct file *file, const struct identity *identity,
		       struct deltac_error *err);
/* The cheapest identity that tells the file from another build: digests only without a build ID. */
bool file_identify(const struct file *file, struct identity *identity, struct deltac_error *err);

/*
 * True if the ELF file or blob at `path` has this identity, or if a system error such as
 * EACCES leaves that unknown. False if it is missing or is another file.
 */
bool file_may_have_identity(const char *path, const struct identity *identity);

#endif
