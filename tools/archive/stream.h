/*
 * Bytes that are read once and in blocks: from a descriptor, a decompressor or a member of an
 * archive. Streams are stacked, and all of a stack share one error. A failure sticks, and fails
 * the streams above without changing the message, so that it names the first cause.
 */
#ifndef ARCHIVE_STREAM_H
#define ARCHIVE_STREAM_H

#include "base/error.h"
#include "base/vec.h"

/* What all the streams of one input share. */
struct flow {
	const struct stream *input; /* the lowest of the stack */
	uint64_t packed;	    /* the input's size; for a pipe, as far as it has been read */
	uint64_t unpacked; /* what decompressors and the holes of sparse files have made of it */
	bool is_over_limit;
	struct deltac_error err;
};

/* Fails if `more` unpacked bytes would be past the limit. It does not count them. */
bool flow_allows(struct flow *flow, uint64_t more);

struct stream {
	/* Sets `at` and `len` to the next block, which lasts until the next call; 0 at the end. */
	bool (*fill)(struct stream *stream);
	/* Like lseek, or NULL. */
	int64_t (*seek)(struct stream *stream, int64_t offset, int whence);
	struct flow *flow;

	const uint8_t *at; /* the bytes that are ready; a reader advances these two */
	size_t len;
	bool has_ended, has_failed;
	byte_vec joined; /* blocks that stream_peek has put together */
};

/* Makes at least `size` bytes ready, or all that are left. */
bool stream_peek(struct stream *stream, size_t size);
/* Passes over bytes that are ready. */
static inline void stream_skip(struct stream *stream, size_t size)
{
	if (size)
		stream->at += size;
	stream->len -= size;
}

/* Passes over padding. Afterwards `len` is 0 only at the end. */
bool stream_skip_zeros(struct stream *stream);
/* Puts bytes that were read back in front of those that are ready. */
bool stream_unread(struct stream *stream, const uint8_t *bytes, size_t size);
/* Reads to the end, which is where checksums are verified. */
bool stream_drain(struct stream *stream);
/* For `fill`: counts the block as unpacked. */
bool stream_count(struct stream *stream);

struct fd_stream {
	struct stream stream;
	int fd;		 /* borrowed */
	int64_t next_at; /* in a regular file */
	uint8_t *block;
};

/* A descriptor that is not a regular file at its start is read as a pipe. */
bool fd_stream_open(struct fd_stream *from, int fd, struct flow *flow);
void fd_stream_close(struct fd_stream *from);

#endif
