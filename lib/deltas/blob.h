/* A blob: one file's rows, and what identifies them. format-spec/blob.md gives the bytes. */
#ifndef DELTAS_BLOB_H
#define DELTAS_BLOB_H

#include "deltas/combine.h"
#include "fileid/fileid.h"

#define BLOB_VERSION 1
#define BLOB_SUFFIX ".deltac"

/* What the header says. */
struct blob_info {
	const struct arch *arch;
	struct identity identity;
	uint16_t version;
	uint16_t revision; /* of the compiler */
	uint8_t sources;   /* SOURCE_BIT of each source that was read */
	uint32_t size;	   /* stored bytes; 0 for a blob that was never encoded */
	uint32_t rows, pages;
	uint64_t code_bytes, covered_bytes, inferred_bytes, unsupported_bytes;
	/* Not in the header: a container's sidecar or debug file gave some of the rules. */
	bool is_untrusted;
};

struct blob {
	struct blob_info info;
	struct table table;
	struct coverage details;
	char *path; /* where a sidecar's file is installed, or NULL; owned */
};

/* A zeroed blob may be freed, and one that failed to fill. */
void blob_free(struct blob *blob);

/* Sets the counts and the coverage from the table. */
bool blob_count(struct blob *blob, struct deltac_error *err);

/* Leaves what a compilation without inference would have given. */
bool blob_drop_inferred(struct blob *blob, struct deltac_error *err);

/* Of two blobs for one file, the one with the higher rank is the better. */
uint32_t blob_rank(unsigned int sources, unsigned int revision);

/* Sets info.size. The bytes do not depend on the number of threads (0: all cores). */
bool blob_encode(struct blob *blob, unsigned int threads, byte_vec *bytes,
		 struct deltac_error *err);

/* Checks the header and the checksum, and decompresses nothing. */
bool blob_decode_info(const byte_vec *bytes, struct blob_info *info, struct deltac_error *err);
/* Checks everything: a table that comes out of here is safe to use. */
bool blob_decode(const byte_vec *bytes, struct blob *blob, struct deltac_error *err);
/* The installed path as a new string, or NULL. It may be found even in a damaged blob. */
char *blob_decode_path(const byte_vec *bytes);

/* Does the file begin like a blob? */
bool file_is_blob(const struct file *file);
bool blob_read_bytes(const struct file *file, byte_vec *bytes, struct deltac_error *err);
bool blob_read(const struct file *file, struct blob *blob, struct deltac_error *err);

#endif
