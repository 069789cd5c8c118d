/* Output buffers, and the compression of a section's columns as one zstd frame. */
#include <stdatomic.h>
#include <zstd.h>

#include "deltas/format.h"

/*
 * Faster levels leave literals uncompressed, and blobs half as large again. Passing over short
 * matches, with a hash table that fits the first cache, saves a fifth of the time for 1.3% in size.
 */
#define ZSTD_LEVEL 1
#define ZSTD_MIN_MATCH 7
#define ZSTD_HASH_LOG 12
/*
 * zstd keeps entropy tables for each block, and columns differ in their statistics. So a block
 * ends after a column, once it has enough bytes to pay for the tables.
 */
#define OWN_BLOCK_BYTES 1024
#define SPARE_CONTEXTS 4

void put_bytes(struct output *out, const void *data, size_t size)
{
	if (!vec_reserve(&out->bytes, size)) {
		out->failed = true;
	} else if (size) {
		memcpy(out->bytes.at + out->bytes.len, data, size);
		out->bytes.len += size;
	}
}

void put_uint(struct output *out, uint64_t value, size_t size)
{
	value = htole64(value);
	put_bytes(out, &value, size);
}

/*
 * Making a context asks the CPU for its features, which in a virtual machine takes as long as
 * compressing a small section. So a few contexts are kept for the next sections, on whichever
 * thread. That has no effect on the bytes.
 */
static void *_Atomic spare_compressors[SPARE_CONTEXTS],
	*_Atomic spare_decompressors[SPARE_CONTEXTS];

/* NULL if there is none. */
static void *take_spare(void *_Atomic *spares)
{
	void *context = NULL;

	for (size_t i = 0; !context && i < SPARE_CONTEXTS; i++)
		context = atomic_exchange(&spares[i], NULL);
	return context;
}

/* Returns the context for which there is no room, or NULL. */
static void *keep_spare(void *_Atomic *spares, void *context)
{
	for (size_t i = 0; context && i < SPARE_CONTEXTS; i++)
		context = atomic_exchange(&spares[i], context);
	return context;
}

static void return_compressor(ZSTD_CCtx **zstd)
{
	ZSTD_freeCCtx(keep_spare(spare_compressors, *zstd));
}

static void return_decompressor(ZSTD_DCtx **zstd)
{
	ZSTD_freeDCtx(keep_spare(spare_decompressors, *zstd));
}

static bool compress(const struct output *columns, size_t count, size_t total, byte_vec *bytes)
{
	scoped(return_compressor) ZSTD_CCtx *zstd =
		take_spare(spare_compressors) ?: ZSTD_createCCtx();
	ZSTD_outBuffer to;
	size_t pending = 0;

	if (!zstd || !vec_reserve(bytes, ZSTD_compressBound(total) + 16 * count))
		return false;
	to = (ZSTD_outBuffer){ bytes->at, bytes->room, bytes->len };
	ZSTD_CCtx_reset(zstd, ZSTD_reset_session_only);
	ZSTD_CCtx_setParameter(zstd, ZSTD_c_compressionLevel, ZSTD_LEVEL);
	ZSTD_CCtx_setParameter(zstd, ZSTD_c_minMatch, ZSTD_MIN_MATCH);
	ZSTD_CCtx_setParameter(zstd, ZSTD_c_hashLog, ZSTD_HASH_LOG);
	ZSTD_CCtx_setPledgedSrcSize(zstd, total);
	for (size_t i = 0; i < count; i++) {
		ZSTD_inBuffer from = { columns[i].bytes.at, columns[i].bytes.len, 0 };
		ZSTD_EndDirective mode = ZSTD_e_continue;

		pending += from.size;
		if (i + 1 == count || pending >= OWN_BLOCK_BYTES) {
			mode = i + 1 == count ? ZSTD_e_end : ZSTD_e_flush;
			pending = 0;
		}
		if (ZSTD_isError(ZSTD_compressStream2(zstd, &to, &from, mode)))
			return false;
	}
	bytes->len = to.pos;
	return true;
}

void columns_pack(struct output *columns, size_t count, struct output *out)
{
	size_t total = 0;

	for (size_t i = 0; i < count; i++) {
		put_uleb(out, columns[i].bytes.len);
		total += columns[i].bytes.len;
		out->failed |= columns[i].failed;
	}
	out->failed = out->failed || !compress(columns, count, total, &out->bytes);
	for (size_t i = 0; i < count; i++)
		vec_free(&columns[i].bytes);
}

bool columns_unpack(struct cursor c, uint64_t max_bytes, byte_vec *storage, struct cursor *columns,
		    size_t count, struct deltac_error *err)
{
	scoped(return_decompressor) ZSTD_DCtx *zstd =
		take_spare(spare_decompressors) ?: ZSTD_createDCtx();
	struct cursor sizes = c, all;
	uint64_t total = 0;

	for (size_t i = 0; i < count; i++) {
		uint64_t size = cursor_uleb(&c);

		if (c.failed || size > max_bytes - total)
			return fail_damaged(err, "a column's size is impossible");
		total += size;
	}
	if (!zstd || !vec_reserve(storage, total + 1))
		return fail_memory(err);
	if (ZSTD_decompressDCtx(zstd, storage->at, total, c.at, cursor_left(&c)) != total)
		return fail_damaged(err, "a section does not decompress");
	all = cursor_over(storage->at, total);
	for (size_t i = 0; i < count; i++)
		columns[i] = cursor_cut(&all, cursor_uleb(&sizes));
	return true;
}
