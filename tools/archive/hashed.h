/* A stream that passes on another's bytes, and fails at the end unless they have a stated SHA-256.
 */
#ifndef ARCHIVE_HASHED_H
#define ARCHIVE_HASHED_H

#include <nettle/sha2.h>

#include "archive/stream.h"

#define SHA256_HEX_BYTES (2 * SHA256_DIGEST_SIZE + 1)

/* A zeroed value may be closed. */
struct hashed_stream {
	struct stream stream;
	struct stream *source;
	char digest[SHA256_HEX_BYTES];
	const char *complaint;
	struct sha256_ctx hash;
};

/* `digest` is in hex, or "" to check nothing. `complaint` is borrowed, and ends the message. */
void hashed_stream_open(struct hashed_stream *hashed, struct stream *source, const char *digest,
			const char *complaint);
void hashed_stream_close(struct hashed_stream *hashed);

#endif
