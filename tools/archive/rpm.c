/*
 * A package is a lead, a header of signatures, the main header and the payload. A header is a
 * count of tags, a size, an index of (tag, type, offset, count) and the values, all big-endian.
 */
#include "archive/rpm.h"

#include <endian.h>
#include <string.h>

#include "base/bounds.h"
#include "base/cursor.h"

#define LEAD_BYTES 96
#define INTRO_BYTES 16
#define INDEX_ENTRY_BYTES 16
#define HEADER_MAGIC 0x8eade801
#define TAG_PAYLOAD_SHA256 5092

/* Takes the next bytes of the source. The cursor lasts until the source is read again. */
static bool take(struct stream *source, size_t size, struct cursor *bytes)
{
	if (!stream_peek(source, size))
		return false;
	if (source->len < size)
		return fail(&source->flow->err, DELTAC_TRUNCATED,
			    "cut short inside its RPM headers");
	*bytes = cursor_over(source->at, size);
	stream_skip(source, size);
	return true;
}

/* The signatures are padded to a multiple of 8 bytes. */
static bool take_header(struct stream *source, uint64_t align, struct cursor *index,
			struct cursor *values)
{
	uint64_t index_size, size;
	struct cursor intro;

	if (!take(source, INTRO_BYTES, &intro))
		return false;
	if (be32toh(cursor_u32(&intro)) != HEADER_MAGIC)
		return fail(&source->flow->err, DELTAC_CORRUPT, "damaged RPM headers");
	cursor_u32(&intro);
	index_size = (uint64_t)be32toh(cursor_u32(&intro)) * INDEX_ENTRY_BYTES;
	size = index_size + be32toh(cursor_u32(&intro));
	if (size > LIMIT_RPM_HEADER_BYTES)
		return fail(&source->flow->err, DELTAC_TOO_LARGE,
			    "an RPM header is past the limit of %u MiB",
			    LIMIT_RPM_HEADER_BYTES >> 20);
	if (!take(source, size + -size % align, values))
		return false;
	*index = cursor_cut(values, index_size);
	return true;
}

static const char *find_digest(struct cursor index, struct cursor values)
{
	while (cursor_left(&index)) {
		struct cursor entry = cursor_cut(&index, INDEX_ENTRY_BYTES);
		const char *digest;

		if (be32toh(cursor_u32(&entry)) != TAG_PAYLOAD_SHA256)
			continue;
		cursor_u32(&entry);
		cursor_take(&values, be32toh(cursor_u32(&entry)));
		digest = cursor_string(&values);
		return strlen(digest) + 1 == SHA256_HEX_BYTES ? digest : "";
	}
	return "";
}

bool rpm_payload_open(struct hashed_stream *payload, struct stream *source)
{
	struct cursor lead, index, values;

	if (!take(source, LEAD_BYTES, &lead) || !take_header(source, 8, &index, &values) ||
	    !take_header(source, 1, &index, &values))
		return false;
	hashed_stream_open(payload, source, find_digest(index, values), "its RPM header");
	return true;
}
