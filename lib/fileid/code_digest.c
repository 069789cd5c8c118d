/* Chunks of the code are read on any thread, and their pieces then hashed in order. */
#include "fileid/code_digest.h"

#include <stdatomic.h>
#include <string.h>

#include "base/hash.h"
#include "base/parallel.h"

/* Reading takes about three times as long as hashing, which must be done in order. */
#define MAX_READERS 4
#define MIN_PARALLEL_BYTES (4U << 20)
#define PARALLEL_CHUNK_BYTES (4 * DIGEST_PIECE_BYTES) /* which is worth taking a lock for */
#define CHUNKS_AHEAD 6

/* Pieces that are close enough for one read. */
struct chunk {
	struct range range;
	size_t first_piece, end_piece;
};

struct reading {
	const struct code_pass *pass;
	range_vec pieces;
	VEC(struct chunk) chunks;
	size_t window;
	struct chunk_buffer {
		byte_vec bytes;
		bool is_read;
		struct deltac_error err;
	} buffers[CHUNKS_AHEAD];
	uint64_t digest;
	atomic_bool has_failed;
	struct deltac_error *err;
};

static void reading_free(struct reading *r)
{
	vec_free(&r->pieces);
	vec_free(&r->chunks);
	for (size_t i = 0; i < r->window; i++)
		vec_free(&r->buffers[i].bytes);
}

static void read_chunk(void *context, size_t index)
{
	struct reading *r = context;
	struct chunk_buffer *buffer = &r->buffers[index % r->window];
	const struct range range = r->chunks.at[index].range;

	buffer->bytes.len = 0;
	buffer->is_read =
		!r->has_failed &&
		(vec_reserve(&buffer->bytes, range.end - range.start + CODE_MARGIN_BYTES) ||
		 fail_memory(&buffer->err)) &&
		image_read(r->pass->image, range, &buffer->bytes, &buffer->err);
	if (buffer->is_read)
		memset(buffer->bytes.at + buffer->bytes.len, 0, CODE_MARGIN_BYTES);
}

static void hash_chunk(void *context, size_t index)
{
	struct reading *r = context;
	const struct chunk_buffer *buffer = &r->buffers[index % r->window];
	const struct chunk *chunk = &r->chunks.at[index];

	if (!r->has_failed && !buffer->is_read) {
		*r->err = buffer->err;
		r->has_failed = true;
	}
	for (size_t i = chunk->first_piece; i < chunk->end_piece && !r->has_failed; i++) {
		const struct range piece = r->pieces.at[i];
		const uint8_t *bytes = buffer->bytes.at + (piece.start - chunk->range.start);

		r->digest = XXH3_64bits_withSeed(bytes, piece.end - piece.start, r->digest);
		if (r->pass->visit && !r->pass->visit(r->pass->context, piece, bytes))
			r->has_failed = !fail_memory(r->err);
	}
}

static bool list_chunks(struct reading *r, uint64_t chunk_bytes)
{
	vec_each (range, r->pass->ranges)
		for (struct range piece = { 0, range->start }; piece.end < range->end;) {
			piece.start = piece.end;
			piece.end += MIN(range->end - piece.end, DIGEST_PIECE_BYTES);
			if (!vec_push(&r->pieces, piece))
				return false;
		}
	for (size_t first = 0, end; first < r->pieces.len; first = end) {
		const struct range *pieces = r->pieces.at;

		end = first + image_ranges_per_read(r->pass->image, pieces + first,
						    r->pieces.len - first, chunk_bytes);
		if (!vec_push(&r->chunks,
			      (struct chunk){
				      { pieces[first].start, pieces[end - 1].end }, first, end }))
			return false;
	}
	return true;
}

bool code_digest_of(const struct code_pass *pass, uint64_t *digest, struct deltac_error *err)
{
	scoped(reading_free) struct reading r = { pass, .err = err };
	unsigned int readers = 1;

	if (ranges_size(pass->ranges) >= MIN_PARALLEL_BYTES)
		readers = MIN(pass->threads ?: usable_cores(), MAX_READERS);
	r.window = readers > 1 ? CHUNKS_AHEAD : 1;
	if (!list_chunks(&r, readers > 1 ? PARALLEL_CHUNK_BYTES : DIGEST_PIECE_BYTES))
		return fail_memory(err);
	parallel_run(&(struct parallel){ .count = r.chunks.len,
					 .threads = readers,
					 .context = &r,
					 .work = read_chunk,
					 .finish = hash_chunk,
					 .window = r.window });
	/* 0 is reserved for a digest that was not computed. */
	if (!r.has_failed)
		*digest = r.digest | 1;
	return !r.has_failed;
}
