/* One loop over frames, and for each library a function that begins one and one that goes on. */
#include "archive/decompress.h"

#include <zstd_errors.h>

#include "base/lazy.h"

#define BLOCK_BYTES (64U << 10)
#define GZIP_WINDOW_BITS (MAX_WBITS + 16)
/* Enough for the 24 MiB blocks of `xz -6`. liblzma takes fewer threads rather than more memory. */
#define XZ_BYTES_PER_THREAD (48ULL << 20)
/* The most that zstd writes. A window takes memory only as it fills. */
#define ZSTD_WINDOW_BITS 31

#define LZMA_FUNCTIONS(X) X(lzma_code) X(lzma_end) X(lzma_stream_decoder)
LAZY_LIBRARY(lz, "liblzma.so.5", LZMA_FUNCTIONS);

static struct deltac_error *err_of(const struct decompressor *d)
{
	return &d->stream.flow->err;
}

static void advance(struct decompressor *d, size_t input_left, size_t output_left)
{
	stream_skip(d->source, d->source->len - input_left);
	d->filled = BLOCK_BYTES - output_left;
}

static bool gzip_begin(struct decompressor *d)
{
	return (d->zlib.state ? inflateReset(&d->zlib)
			      : inflateInit2(&d->zlib, GZIP_WINDOW_BITS)) == Z_OK ||
	       fail_memory(err_of(d));
}

static bool gzip_step(struct decompressor *d)
{
	z_stream *zlib = &d->zlib;
	int status;

	zlib->next_in = (uint8_t *)d->source->at;
	zlib->avail_in = d->source->len;
	zlib->next_out = d->block + d->filled;
	zlib->avail_out = BLOCK_BYTES - d->filled;
	status = inflate(zlib, Z_NO_FLUSH);
	advance(d, zlib->avail_in, zlib->avail_out);
	d->is_in_frame = status != Z_STREAM_END;
	if (status == Z_BUF_ERROR)
		return fail(err_of(d), DELTAC_TRUNCATED, "cut short inside its gzip data");
	if (status == Z_MEM_ERROR)
		return fail_memory(err_of(d));
	return status == Z_OK || status == Z_STREAM_END ||
	       fail(err_of(d), DELTAC_CORRUPT, "damaged gzip data: %s",
		    zlib->msg ?: "unknown cause");
}

/* For a large package alone, decompression is nearly all of the wall time. */
static lzma_ret xz_set_up(struct decompressor *d)
{
#if LZMA_VERSION >= 50040002
#define LZMA_MT_FUNCTIONS(X) X(lzma_stream_decoder_mt)
	LAZY_LIBRARY(mt, "liblzma.so.5", LZMA_MT_FUNCTIONS);
	const lzma_mt options = { .threads = d->threads,
				  .memlimit_threading = d->threads * XZ_BYTES_PER_THREAD,
				  .memlimit_stop = UINT64_MAX };
	struct deltac_error ignored;

	if (d->threads > 1 && lazy_open(&mt_library, &ignored))
		return mt.lzma_stream_decoder_mt(&d->lzma, &options);
#endif
	return lz.lzma_stream_decoder(&d->lzma, UINT64_MAX, 0);
}

static bool xz_begin(struct decompressor *d)
{
	return lazy_open(&lz_library, err_of(d)) &&
	       (xz_set_up(d) == LZMA_OK || fail_memory(err_of(d)));
}

static bool xz_step(struct decompressor *d)
{
	lzma_stream *lzma = &d->lzma;
	lzma_ret status;

	lzma->next_in = d->source->at;
	lzma->avail_in = d->source->len;
	lzma->next_out = d->block + d->filled;
	lzma->avail_out = BLOCK_BYTES - d->filled;
	status = lz.lzma_code(lzma, lzma->avail_in ? LZMA_RUN : LZMA_FINISH);
	advance(d, lzma->avail_in, lzma->avail_out);
	d->is_in_frame = status != LZMA_STREAM_END;
	if (status == LZMA_BUF_ERROR)
		return fail(err_of(d), DELTAC_TRUNCATED, "cut short inside its xz data");
	if (status == LZMA_MEM_ERROR)
		return fail_memory(err_of(d));
	return status == LZMA_OK || status == LZMA_STREAM_END ||
	       fail(err_of(d), DELTAC_CORRUPT, "damaged or unsupported xz data");
}

static bool zstd_begin(struct decompressor *d)
{
	if (!d->zstd && (d->zstd = ZSTD_createDCtx()))
		ZSTD_DCtx_setParameter(d->zstd, ZSTD_d_windowLogMax, ZSTD_WINDOW_BITS);
	return d->zstd || fail_memory(err_of(d));
}

static bool zstd_step(struct decompressor *d)
{
	ZSTD_inBuffer in = { d->source->at, d->source->len, 0 };
	ZSTD_outBuffer out = { d->block, BLOCK_BYTES, d->filled };
	size_t status = ZSTD_decompressStream(d->zstd, &out, &in);
	bool is_starved = !in.size && out.pos == d->filled;

	advance(d, in.size - in.pos, out.size - out.pos);
	d->is_in_frame = status;
	switch (ZSTD_getErrorCode(status)) {
	case ZSTD_error_no_error:
		return !(status && is_starved) ||
		       fail(err_of(d), DELTAC_TRUNCATED, "cut short inside its zstd data");
	case ZSTD_error_memory_allocation:
		return fail_memory(err_of(d));
	case ZSTD_error_frameParameter_windowTooLarge:
		return fail(err_of(d), DELTAC_TOO_LARGE,
			    "its zstd window is past the limit of %u GiB",
			    1U << (ZSTD_WINDOW_BITS - 30));
	case ZSTD_error_dictionary_wrong:
		return fail(
			err_of(d), DELTAC_UNSUITABLE,
			"its zstd data needs a dictionary: decompress it into `deltac build -`");
	default:
		return fail(err_of(d), DELTAC_CORRUPT, "damaged zstd data: %s",
			    ZSTD_getErrorName(status));
	}
}

static const struct codec {
	bool (*begin)(struct decompressor *d);
	/* Takes what is ready in the source, which is nothing only at its end. */
	bool (*step)(struct decompressor *d);
} codecs[] = {
	[CONTENT_GZIP] = { gzip_begin, gzip_step },
	[CONTENT_XZ] = { xz_begin, xz_step },
	[CONTENT_ZSTD] = { zstd_begin, zstd_step },
};

static bool fill(struct stream *stream)
{
	struct decompressor *d = (struct decompressor *)stream;
	const struct codec *codec = &codecs[d->content];
	struct stream *source = d->source;

	for (d->filled = 0; d->filled < BLOCK_BYTES;) {
		if (!d->is_in_frame) {
			if (!stream_skip_zeros(source) || !stream_peek(source, SNIFF_MAGIC_BYTES))
				return false;
			if (sniff(source->at, MIN(source->len, SNIFF_MAGIC_BYTES)) != d->content)
				break;
			if (!codec->begin(d))
				return false;
		}
		if (!stream_peek(source, 1) || !codec->step(d))
			return false;
	}
	stream->at = d->block;
	stream->len = d->filled;
	return stream_count(stream);
}

bool decompressor_reads(enum content content)
{
	return content < ARRAY_LEN(codecs) && codecs[content].step;
}

bool decompressor_open(struct decompressor *d, struct stream *source, enum content content,
		       unsigned int threads)
{
	*d = (struct decompressor){ .stream = { .fill = fill, .flow = source->flow },
				    .source = source,
				    .content = content,
				    .threads = threads,
				    .block = malloc(BLOCK_BYTES) };
	return d->block || fail_memory(err_of(d));
}

void decompressor_close(struct decompressor *d)
{
	inflateEnd(&d->zlib);
	if (d->lzma.internal)
		lz.lzma_end(&d->lzma);
	ZSTD_freeDCtx(d->zstd);
	vec_free(&d->stream.joined);
	free(d->block);
}
