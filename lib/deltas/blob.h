/*
 * A blob in memory: the rows of one ELF file, and the header that identifies the file. A blob
 * owns its table, path and starts. write.c and read.c convert it to and from the bytes that
 * format-spec/blob.md specifies, and write.c explains the encoding.
 */
#ifndef DELTAS_BLOB_H
#define DELTAS_BLOB_H

#include "deltas/combine.h"
#include "deltas/coverage.h"
#include "fileid/fileid.h"

#define BLOB_VERSION 1
/* From this revision of the compiler on, CFI is checked, and blobs have the excerpt's digest. */
#define FIRST_REPAIRING_REVISION 4
#define BLOB_SUFFIX ".deltac"

/* The header's fields. */
struct blob_info {
	const struct arch *arch;
	struct identity identity;
	uint16_t version;
	uint16_t revision; /* the COMPILER_REVISION that made it */
	uint8_t sources;   /* SOURCE_BIT of each source that was read */
	uint32_t size;	   /* stored bytes; 0 for a blob that was never encoded */
	uint32_t rows, pages;
	uint64_t code_bytes, covered_bytes, inferred_bytes, unsupported_bytes;
	/* Not stored: some of the rules come from a container's sidecar or debug file. */
	bool is_untrusted;
	uint64_t author; /* not stored either; see blobfile/trust.h */
};

struct blob {
	struct blob_info info;
	struct table table;
	struct coverage details;
	char *path;		  /* where a sidecar's file is installed, or NULL; owned */
	bool has_starts;	  /* see deltas/starts.h */
	u64_vec start_exceptions; /* sorted */
};

/* Also accepts a zeroed blob, and one whose decoding or compilation has failed. */
void blob_free(struct blob *blob);

/* Sets `details` and the counts in `info` from the table. Call it after the table changes. */
bool blob_count(struct blob *blob, struct deltac_error *err);

/*
 * Removes the rules that come from machine code, and the code digest. Where CFI was repaired that
 * leaves no rule, since the blob does not have the false one.
 */
bool blob_drop_inferred(struct blob *blob, struct deltac_error *err);
/* The header's sources as they will be after that. */
void blob_info_drop_inferred(struct blob_info *info);

/*
 * Of two blobs for one file, the one with the higher rank is the better. Rules from a debug
 * file count most, then inferred rules, then the compiler's revision, and then a thorough check.
 */
uint32_t blob_rank(unsigned int sources, unsigned int revision);

/*
 * Replaces the contents of `bytes`, which the caller frees even after a failure, and sets
 * info.size. The bytes do not depend on the number of threads (0: all cores).
 */
bool blob_encode(struct blob *blob, unsigned int threads, byte_vec *bytes,
		 struct deltac_error *err);

/* Reads the header and verifies the checksum. It decompresses nothing, and so is cheap. */
bool blob_decode_info(const byte_vec *bytes, struct blob_info *info, struct deltac_error *err);
/*
 * Reads and checks the whole blob, so that every row and rule of its table is valid. A rule
 * that this release does not understand becomes "unsupported other". The blob does not point
 * into `bytes`, and the caller frees it even after a failure.
 */
bool blob_decode(const byte_vec *bytes, struct blob *blob, struct deltac_error *err);
/* Returns the path section as a string to free, or NULL. It works on many damaged blobs too. */
char *blob_decode_path(const byte_vec *bytes);

/* Does the file begin with a blob's magic number, or with as much of it as fits? */
bool file_is_blob(const struct file *file);
/* Reads the file after checking only its magic number and size. */
bool blob_read_bytes(const struct file *file, byte_vec *bytes, struct deltac_error *err);
/* blob_read_bytes and then blob_decode. */
bool blob_read(const struct file *file, struct blob *blob, struct deltac_error *err);

#endif
