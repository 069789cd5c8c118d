/* Hashes each block as it goes by. */
#include "archive/hashed.h"

#include <stdio.h>
#include <string.h>

#include "base/text.h"

static bool fill(struct stream *stream)
{
	struct hashed_stream *hashed = (struct hashed_stream *)stream;
	struct stream *source = hashed->source;
	const struct nettle_hash *hash = hashed->hash;
	uint8_t digest[SHA512_DIGEST_SIZE];
	char hex[SHA512_HEX_BYTES];

	if (!stream_peek(source, 1))
		return false;
	stream->at = source->at;
	stream->len = source->len;
	source->len = 0;
	if (stream->len) {
		hash->update(&hashed->state, stream->len, stream->at);
		return true;
	}
	hash->digest(&hashed->state, hash->digest_size, digest);
	return !*hashed->digest ||
	       strcmp(text_hex(hex, digest, hash->digest_size), hashed->digest) == 0 ||
	       fail(&stream->flow->err, DELTAC_CORRUPT,
		    "cut short or damaged: it lacks the SHA-%u that %s states",
		    hash->digest_size * 8, hashed->stated_by);
}

void hashed_stream_open(struct hashed_stream *hashed, struct stream *source, const char *digest,
			const char *stated_by)
{
	size_t size = strlen(digest) / 2;

	*hashed = (struct hashed_stream){ .stream = { .fill = fill, .flow = source->flow },
					  .source = source,
					  .stated_by = stated_by,
					  .hash = size == SHA512_DIGEST_SIZE   ? &nettle_sha512
						  : size == SHA384_DIGEST_SIZE ? &nettle_sha384
									       : &nettle_sha256 };
	snprintf(hashed->digest, sizeof(hashed->digest), "%s", digest);
	hashed->hash->init(&hashed->state);
}

void hashed_stream_close(struct hashed_stream *hashed)
{
	vec_free(&hashed->stream.joined);
}
