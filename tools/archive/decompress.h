/*
 * gzip, xz and zstd, without libarchive. That verifies no CRC of gzip, has one thread for xz,
 * refuses the windows of `zstd --long`, and takes what follows xz or zstd data for damage.
 */
#ifndef ARCHIVE_DECOMPRESS_H
#define ARCHIVE_DECOMPRESS_H

#include <lzma.h>
#include <zlib.h>
#include <zstd.h>

#include "archive/sniff.h"
#include "archive/stream.h"

/*
 * Gives the data of any number of frames in a row, and leaves in the source what else follows.
 * A frame is what gzip calls a member, and xz a stream. A zeroed value may be closed.
 */
struct decompressor {
	struct stream stream;
	struct stream *source;
	enum content content;
	unsigned int threads;
	bool is_in_frame;
	uint8_t *block;
	size_t filled;

	z_stream zlib;
	lzma_stream lzma;
	ZSTD_DCtx *zstd;
};

bool decompressor_reads(enum content content);
bool decompressor_open(struct decompressor *d, struct stream *source, enum content content,
		       unsigned int threads);
void decompressor_close(struct decompressor *d);

#endif
