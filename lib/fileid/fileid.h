/*
 * Identifying a file. Its ID hashes only its two ends, so two different files can share one;
 * digests of the unwind tables, the code and the data tell those apart. All of these are plain
 * values that own nothing.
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
	uint64_t digest; /* of the file's own unwind tables */
	/* These are 0 where they are not known. */
	uint64_t code_digest;	 /* of all its code */
	uint32_t excerpt_digest; /* of that which every build reads; see compile/excerpt.h */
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

/* Computes everything but the digests of the code. */
bool identity_of(const struct binary *binary, struct identity *identity, struct deltac_error *err);
/* Computes the code digest, unless the identity has it already. */
bool identity_add_code(const struct image *image, struct identity *identity,
		       struct deltac_error *err);

/* Takes those digests of the code that only `other` has. */
void identity_merge(struct identity *identity, const struct identity *other);

/* Both digests of the code in one word, as the pins hold them; see deltac_code_digests_match. */
static inline uint64_t identity_code_digests(const struct identity *identity)
{
	return (uint64_t)identity->excerpt_digest << 32 | (uint32_t)identity->code_digest;
}

/* Compares the IDs and the digests; of those of the code, 32 bits of each that both sides have. */
bool identity_matches(const struct identity *a, const struct identity *b);

#endif
