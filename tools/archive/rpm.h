/*
 * The payload of an RPM package, as a stream that ends by checking the header's SHA-256 of it.
 * libarchive only passes over the headers, and rpm writes zstd without a checksum.
 */
#ifndef ARCHIVE_RPM_H
#define ARCHIVE_RPM_H

#include <nettle/sha2.h>

#include "archive/stream.h"

/* A zeroed value may be closed. */
struct rpm_stream {
	struct stream stream;
	struct stream *source;
	char digest[2 * SHA256_DIGEST_SIZE + 1]; /* in hex; "" in packages from before rpm 4.14 */
	struct sha256_ctx hash;
};

bool rpm_stream_open(struct rpm_stream *rpm, struct stream *source);
void rpm_stream_close(struct rpm_stream *rpm);

#endif
