/*
 * A stream that passes on another's bytes, and fails at the end unless
 * they have a stated digest.
 */
#ifndef ARCHIVE_HASHED_H
#define ARCHIVE_HASHED_H

#include <nettle/nettle-meta.h>
#include <nettle/sha2.h>

#include "archive/stream.h"

#define SHA256_HEX_BYTES (2 * SHA256_DIGEST_SIZE + 1)
#define SHA512_HEX_BYTES (2 * SHA512_DIGEST_SIZE + 1)

/* A zeroed value may be closed. */
struct hashed_stream {
	struct stream stream;
	struct stream *source;
	char digest[SHA512_HEX_BYTES];
	const char *stated_by;
	const struct nettle_hash *hash;
	union {
		struct sha256_ctx sha256;
		struct sha512_ctx sha512;
	} state;
};

/*
 * `digest` is a SHA-256, SHA-384 or SHA-512 in hex, or "" to check nothing. `stated_by` is
 * borrowed, and says in the message where the digest is from.
 */
void hashed_stream_open(struct hashed_stream *hashed, struct stream *source, const char *digest,
			const char *stated_by);
void hashed_stream_close(struct hashed_stream *hashed);

#endif
