/* Peeking into streams, the limit on expansion, and the stream of a descriptor. */
#include "archive/stream.h"

#include <poll.h>
#include <string.h>
#include <sys/stat.h>

#include "base/bounds.h"

#define BLOCK_BYTES (64U << 10)

bool flow_allows(struct flow *flow, uint64_t more)
{
	if (lies_within(flow->unpacked, more,
			LIMIT_UNPACKED_BYTES + LIMIT_UNPACKED_RATIO * flow->packed))
		return true;
	flow->is_over_limit = true;
	return fail(&flow->err, DELTAC_TOO_LARGE,
		    "it expands past the limit of %llu GiB plus %u times its size",
		    LIMIT_UNPACKED_BYTES >> 30, LIMIT_UNPACKED_RATIO);
}

bool stream_count(struct stream *stream)
{
	stream->flow->unpacked += stream->len;
	return flow_allows(stream->flow, 0);
}

static bool next_block(struct stream *stream)
{
	stream->len = 0;
	if (!stream->has_failed && !stream->has_ended) {
		stream->has_failed = !stream->fill(stream);
		stream->has_ended = !stream->len;
	}
	if (stream->has_failed)
		stream->len = 0;
	return !stream->has_failed;
}

bool stream_peek(struct stream *stream, size_t size)
{
	byte_vec joined = { 0 };
	bool ok;

	if (!stream->len && !next_block(stream))
		return false;
	if (stream->len >= size || stream->has_ended)
		return true;
	do
		ok = !stream->len || bytes_append(&joined, stream->at, stream->len) ||
		     fail_memory(&stream->flow->err);
	while (ok && joined.len < size && !stream->has_ended && (ok = next_block(stream)));
	vec_free(&stream->joined);
	stream->joined = joined;
	stream->at = joined.at;
	stream->len = ok ? joined.len : 0;
	stream->has_failed = !ok;
	return ok;
}

bool stream_skip_zeros(struct stream *stream)
{
	while (stream_peek(stream, 1) && stream->len && !*stream->at) {
		size_t count = 0;

		while (count < stream->len && !stream->at[count])
			count++;
		stream_skip(stream, count);
	}
	return !stream->has_failed;
}

bool stream_unread(struct stream *stream, const uint8_t *bytes, size_t size)
{
	byte_vec joined = { 0 };

	if (!bytes_append(&joined, bytes, size) ||
	    (stream->len && !bytes_append(&joined, stream->at, stream->len))) {
		vec_free(&joined);
		stream->has_failed = true;
		return fail_memory(&stream->flow->err);
	}
	vec_free(&stream->joined);
	stream->joined = joined;
	stream->at = joined.at;
	stream->len = joined.len;
	return true;
}

bool stream_drain(struct stream *stream)
{
	while (next_block(stream) && !stream->has_ended)
		;
	return !stream->has_failed;
}

static bool fill_from_pipe(struct stream *stream)
{
	struct fd_stream *from = (struct fd_stream *)stream;
	ssize_t got;

	/* Some programs hand their children pipes that do not block. */
	while ((got = TEMP_FAILURE_RETRY(read(from->fd, from->block, BLOCK_BYTES))) < 0) {
		if (errno != EAGAIN)
			return fail_errno(&stream->flow->err, "cannot read");
		poll(&(struct pollfd){ .fd = from->fd, .events = POLLIN }, 1, -1);
	}
	stream->at = from->block;
	stream->len = got;
	stream->flow->packed += got;
	return true;
}

static bool fill_from_file(struct stream *stream)
{
	struct fd_stream *from = (struct fd_stream *)stream;
	ssize_t got = TEMP_FAILURE_RETRY(pread(from->fd, from->block, BLOCK_BYTES, from->next_at));

	if (got < 0)
		return fail_errno(&stream->flow->err, "cannot read");
	stream->at = from->block;
	stream->len = got;
	from->next_at += got;
	return true;
}

/* It stops at the file's end, so that skipping a member that is cut short shows as such. */
static int64_t seek_in_file(struct stream *stream, int64_t offset, int whence)
{
	struct fd_stream *from = (struct fd_stream *)stream;
	int64_t size = (int64_t)stream->flow->packed;
	int64_t base = whence == SEEK_END   ? size
		       : whence == SEEK_CUR ? from->next_at - (int64_t)stream->len
					    : 0;

	from->next_at = base + MAX(MIN(offset, size - base), -base);
	stream->len = 0;
	stream->has_ended = false;
	return from->next_at;
}

bool fd_stream_open(struct fd_stream *from, int fd, struct flow *flow)
{
	struct stat status;

	*from = (struct fd_stream){ .stream = { .fill = fill_from_pipe, .flow = flow }, .fd = fd };
	flow->input = &from->stream;
	if (fstat(fd, &status) != 0)
		return fail_errno(&flow->err, "cannot read");
	if (S_ISREG(status.st_mode) && lseek(fd, 0, SEEK_CUR) == 0) {
		from->stream.fill = fill_from_file;
		from->stream.seek = seek_in_file;
		flow->packed = status.st_size;
	}
	from->block = malloc(BLOCK_BYTES);
	return from->block || fail_memory(&flow->err);
}

void fd_stream_close(struct fd_stream *from)
{
	vec_free(&from->stream.joined);
	free(from->block);
}
