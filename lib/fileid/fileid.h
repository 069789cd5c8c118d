/*
 * Identifying a file. Its ID hashes only its two ends, so two different files can share one;
 * digests of the unwind tables and of the code tell those apart. All of these are plain values
 * that own nothing.
 */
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
	uint64_t code_digest; /* of its executable bytes; 0: not computed */
};

/* OpenTelemetry's file ID: half the SHA-256 of the first and last 4 KiB and the size. */
bool file_id_of(const struct file *file, struct file_id *id, struct deltac_error *err);

/* The ID's first 64 bits. They name the file's blob, and are its key in the BPF maps. */
uint64_t file_key(const struct file_id *id);

/* False also if the file cannot be read. */
bool file_has_key(const struct file *file, uint64_t key);

#define KEY_FORMAT "%016" PRIx64

/* Parses a key of 16 hex digits, or takes it from an ID of 32. A leading 0x is allowed. */
bool file_key_parse(const char *text, uint64_t *key);

/* Computes everything but the code digest, which would mean reading all the code. */
bool identity_of(const struct binary *binary, struct identity *identity, struct deltac_error *err);
/* Computes the code digest, unless the identity has it already. */
bool identity_add_code(const struct image *image, struct identity *identity,
		       struct deltac_error *err);

/*
 * Is called with each chunk of the code as it is hashed, so that a caller who needs the bytes
 * does not read them twice. Calls come in order and one at a time, but on any thread. It returns
 * false for lack of memory.
 */
typedef bool code_visitor(void *context, struct range chunk, const uint8_t *bytes);

/* The result is never 0. `threads` is as in struct parallel, and `visit` may be NULL. */
bool code_digest_of(const struct image *image, unsigned int threads, code_visitor *visit,
		    void *context, uint64_t *result, struct deltac_error *err);

/* Compares the IDs and the digests, and also the code digests if both sides have one. */
bool identity_matches(const struct identity *a, const struct identity *b);

#endif
