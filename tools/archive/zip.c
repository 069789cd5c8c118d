/*
 * Finds the "end of central directory record" of PKWARE's APPNOTE, from
 * behind or from the front.
 */
#include "archive/zip.h"

#include <string.h>

#include "base/cursor.h"

#define MAGIC_BYTES 4
#define END_MAGIC "PK\5\6"
#define END_BYTES 22
#define END_DIRECTORY_SIZE_AT 12
#define LOCATOR_MAGIC "PK\6\7"
#define LOCATOR_BYTES 20
#define LOCATOR_OFFSET_AT 8
#define END64_BYTES 56
/* As far back as libarchive looks. */
#define TAIL_BYTES (16 << 10)

struct end_record {
	uint64_t directory_end; /* as an offset from the zip's start */
	size_t size;		/* with its comment */
};

static struct end_record read_end(const uint8_t *at)
{
	struct cursor c =
		cursor_over(at + END_DIRECTORY_SIZE_AT, END_BYTES - END_DIRECTORY_SIZE_AT);
	struct end_record end = { cursor_u32(&c), END_BYTES };

	end.directory_end += cursor_u32(&c);
	end.size += cursor_u16(&c);
	return end;
}

static bool ends_zip_from_zero(const uint8_t *tail, size_t size, uint64_t tail_off)
{
	for (size_t at = size < END_BYTES ? 0 : size - END_BYTES; at >= LOCATOR_BYTES; at--) {
		const uint8_t *locator = tail + at - LOCATOR_BYTES;
		struct cursor offset = cursor_over(locator + LOCATOR_OFFSET_AT, sizeof(uint64_t));

		if (memcmp(tail + at, END_MAGIC, MAGIC_BYTES) != 0)
			continue;
		if (at + read_end(tail + at).size != size)
			return false;
		return memcmp(locator, LOCATOR_MAGIC, MAGIC_BYTES) == 0
			       ? cursor_u64(&offset) + END64_BYTES + LOCATOR_BYTES == tail_off + at
			       : read_end(tail + at).directory_end == tail_off + at;
	}
	return false;
}

bool zip_is_whole_stream(struct stream *stream)
{
	int64_t tail_off;
	bool is_whole;

	if (!stream->seek || stream->seek(stream, 0, SEEK_CUR) != 0)
		return false;
	tail_off = stream->seek(stream, -TAIL_BYTES, SEEK_END);
	is_whole = stream_peek(stream, TAIL_BYTES) &&
		   ends_zip_from_zero(stream->at, stream->len, tail_off);
	stream->seek(stream, 0, SEEK_SET);
	return is_whole;
}

bool zip_skip_directory(struct stream *stream)
{
	size_t size;

	for (;;) {
		const uint8_t *end;

		if (!stream_peek(stream, END_BYTES) || stream->len < END_BYTES)
			return false;
		end = memmem(stream->at, stream->len, END_MAGIC, MAGIC_BYTES);
		if (end == stream->at)
			break;
		stream_skip(stream,
			    end ? (size_t)(end - stream->at) : stream->len - (MAGIC_BYTES - 1));
	}
	size = read_end(stream->at).size;
	if (!stream_peek(stream, size) || stream->len < size)
		return false;
	stream_skip(stream, size);
	return true;
}
