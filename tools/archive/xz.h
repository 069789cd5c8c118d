/*
 * Decompresses the blocks of an xz stream on several threads, as dpkg-deb does and libarchive
 * cannot. For a large package alone, that is nearly all of the wall time.
 */
#ifndef ARCHIVE_XZ_H
#define ARCHIVE_XZ_H

#include <lzma.h>

#include "archive/stream.h"

/* A zeroed value may be closed. */
struct xz_stream {
	struct stream stream;
	struct stream *source;
	lzma_stream lzma;
	bool is_finished;
	uint8_t *block;
};

/* It needs liblzma 5.4, at build time and now. */
bool xz_has_threads(void);

/* Only if xz_has_threads. */
bool xz_stream_open(struct xz_stream *xz, struct stream *source, unsigned int threads);
void xz_stream_close(struct xz_stream *xz);

#endif
