/* Hashes each block as it goes by. */
#include "archive/hashed.h"

#include <stdio.h>
#include <string.h>

#include "base/text.h"

static bool fill(struct stream *stream)
{
	struct hashed_stream *hashed = (struct hashed_stream *)stream;
	struct stream *source = hashed->source;
	uint8_t digest[SHA256_DIGEST_SIZE];
	char hex[SHA256_HEX_BYTES];

	if (!stream_peek(source, 1))
		return false;
	stream->at = source->at;
	stream->len = source->len;
	source->len = 0;
	if (stream->len) {
		sha256_update(&hashed->hash, stream->len, stream->at);
		return true;
	}
	sha256_digest(&hashed->hash, sizeof(digest), digest);
	return !*hashed->digest ||
	       strcmp(text_hex(hex, digest, sizeof(digest)), hashed->digest) == 0 ||
	       fail(&stream->flow->err, DELTAC_CORRUPT, "cut short or damaged: %s",
		    hashed->complaint);
}

void hashed_stream_open(struct hashed_stream *hashed, struct stream *source, const char *digest,
			const char *complaint)
{
	*hashed = (struct hashed_stream){ .stream = { .fill = fill, .flow = source->flow },
					  .source = source,
					  .complaint = complaint };
	snprintf(hashed->digest, sizeof(hashed->digest), "%s", digest);
	sha256_init(&hashed->hash);
}

void hashed_stream_close(struct hashed_stream *hashed)
{
	vec_free(&hashed->stream.joined);
}
