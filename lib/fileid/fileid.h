/* What names a file: its ID, and the digests that tell two files with one ID apart. */
#ifndef FILEID_FILEID_H
#define FILEID_FILEID_H

#include <inttypes.h>

#include "elf/binary.h"

struct file_id {
	uint8_t bytes[16];
};

struct identity {
	struct file_id id;
	struct build_id build_id;
	uint64_t digest;      /* of the file's own unwind tables */
	uint64_t code_digest; /* of its executable bytes; 0: not taken */
};

/* OpenTelemetry's: SHA-256 of the first and last 4 KiB and the size. Any file has one. */
bool file_id_of(const struct file *file, struct file_id *id, struct deltac_error *err);

/* The 64-bit key: blobs are named by it, and maps are keyed by it. */
uint64_t file_key(const struct file_id *id);

#define KEY_FORMAT "%016" PRIx64

/* Reads 16 hex digits, or the first half of 32, with or without 0x. */
bool file_key_parse(const char *text, uint64_t *key);

/* Everything but the code digest, which means reading all the code. */
bool identity_of(const struct binary *binary, struct identity *identity, struct deltac_error *err);
/* Fills it in, unless it is there already. */
bool identity_add_code(const struct image *image, struct identity *identity,
		       struct deltac_error *err);

/* Is shown each piece of the code in turn, so that it need not be read twice. False without memory.
 */
typedef bool code_visitor(void *context, struct range piece, const uint8_t *bytes);

bool code_digest_of(const struct image *image, code_visitor *visit, void *context, uint64_t *result,
		    struct deltac_error *err);

/* The code digests count only if both sides have one. */
bool identity_matches(const struct identity *a, const struct identity *b);

#endif
