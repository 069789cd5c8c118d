/* Drives liblzma's threaded decoder. libarchive has loaded that library already. */
#include "archive/xz.h"

#include "base/lazy.h"

#define BLOCK_BYTES (64U << 10)
/* Enough for the 24 MiB blocks of `xz -6`. liblzma takes fewer threads rather than more memory. */
#define BYTES_PER_THREAD (48ULL << 20)

#if LZMA_VERSION >= 50040002

#define LZMA_FUNCTIONS(X) X(lzma_code) X(lzma_end) X(lzma_stream_decoder_mt)
LAZY_LIBRARY(lz, "liblzma.so.5", LZMA_FUNCTIONS);

bool xz_has_threads(void)
{
	struct deltac_error ignored;

	return lazy_open(&lz_library, &ignored);
}

static bool fill(struct stream *stream)
{
	struct xz_stream *xz = (struct xz_stream *)stream;
	struct deltac_error *err = &stream->flow->err;
	struct stream *source = xz->source;
	lzma_stream *lzma = &xz->lzma;

	lzma->next_out = xz->block;
	lzma->avail_out = BLOCK_BYTES;
	while (lzma->avail_out && !xz->is_finished) {
		lzma_ret status;

		if (!stream_peek(source, 1))
			return false;
		lzma->next_in = source->at;
		lzma->avail_in = source->len;
		status = lz.lzma_code(lzma, source->len ? LZMA_RUN : LZMA_FINISH);
		source->at = lzma->next_in;
		source->len = lzma->avail_in;
		xz->is_finished = status == LZMA_STREAM_END;
		if (status == LZMA_BUF_ERROR)
			return fail(err, DELTAC_TRUNCATED, "cut short inside its xz data");
		if (status == LZMA_MEM_ERROR)
			return fail_memory(err);
		if (status != LZMA_OK && status != LZMA_STREAM_END)
			return fail(err, DELTAC_CORRUPT, "damaged or unsupported xz data");
	}
	stream->at = xz->block;
	stream->len = BLOCK_BYTES - lzma->avail_out;
	return stream_count(stream);
}

bool xz_stream_open(struct xz_stream *xz, struct stream *source, unsigned int threads)
{
	const lzma_mt options = { .flags = LZMA_CONCATENATED,
				  .threads = threads,
				  .memlimit_threading = threads * BYTES_PER_THREAD,
				  .memlimit_stop = UINT64_MAX };

	*xz = (struct xz_stream){ .stream = { .fill = fill, .flow = source->flow },
				  .source = source,
				  .block = malloc(BLOCK_BYTES) };
	return (xz->block && lz.lzma_stream_decoder_mt(&xz->lzma, &options) == LZMA_OK) ||
	       fail_memory(&source->flow->err);
}

void xz_stream_close(struct xz_stream *xz)
{
	if (xz->block)
		lz.lzma_end(&xz->lzma);
	vec_free(&xz->stream.joined);
	free(xz->block);
}

#else

bool xz_has_threads(void)
{
	return false;
}

bool xz_stream_open(struct xz_stream *xz, struct stream *source, unsigned int threads)
{
	(void)xz, (void)threads;
	return fail(&source->flow->err, DELTAC_UNSUITABLE, "this needs liblzma 5.4");
}

void xz_stream_close(struct xz_stream *xz)
{
	(void)xz;
}

#endif
