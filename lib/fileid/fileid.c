/* Computes file IDs and digests, as format-spec/blob.md defines them. */
#include "fileid/fileid.h"

#include <endian.h>
#include <nettle/sha2.h>
#include <stdatomic.h>
#include <string.h>

#include "base/hash.h"
#include "base/parallel.h"

#define END_BYTES 4096
#define HASH_BLOCK_BYTES (64U << 10)

/* Reading takes about three times as long as hashing, which must be done in order. */
#define MAX_READERS 4
#define MIN_PARALLEL_CODE_BYTES (4U << 20)
#define PARALLEL_READ_BYTES (4 * HASH_BLOCK_BYTES) /* which is worth taking a lock for */
#define CHUNKS_AHEAD 6

/* `ends` has the file's first and last MIN(size, END_BYTES) bytes. */
static void hash_ends(const uint8_t *ends, uint64_t size, struct file_id *id)
{
	uint64_t size_be = htobe64(size);
	uint8_t hash[SHA256_DIGEST_SIZE];
	struct sha256_ctx context;

	sha256_init(&context);
	sha256_update(&context, 2 * MIN(size, END_BYTES), ends);
	sha256_update(&context, sizeof(size_be), (const uint8_t *)&size_be);
	sha256_digest(&context, sizeof(hash), hash);
	memcpy(id->bytes, hash, sizeof(id->bytes));
}

static bool id_of_image(const struct image *image, struct file_id *id, struct deltac_error *err)
{
	uint64_t size = file_size(image->file);
	size_t part = MIN(size, END_BYTES);
	uint8_t ends[2 * END_BYTES];

	if (!image_read_at(image, 0, ends, part, err) ||
	    !image_read_at(image, size - part, ends + part, part, err))
		return false;
	hash_ends(ends, size, id);
	return true;
}

bool file_id_of(const struct file *file, struct file_id *id, struct deltac_error *err)
{
	/* An image that holds no bytes reads them all from its file, whatever that is. */
	return id_of_image(&(struct image){ .file = file }, id, err);
}

uint64_t file_key(const struct file_id *id)
{
	uint64_t key;

	memcpy(&key, id->bytes, sizeof(key));
	return be64toh(key);
}

bool file_has_key(const struct file *file, uint64_t key)
{
	struct deltac_error ignored;
	struct file_id id;

	return file_id_of(file, &id, &ignored) && file_key(&id) == key;
}

bool file_key_parse(const char *text, uint64_t *key)
{
	char half[17] = "";
	size_t digits;

	if (strncasecmp(text, "0x", 2) == 0)
		text += 2;
	digits = strspn(text, "0123456789abcdefABCDEF");
	if (text[digits] || (digits != 16 && digits != 32))
		return false;
	memcpy(half, text, 16);
	*key = strtoull(half, NULL, 16);
	return true;
}

bool identity_of(const struct binary *binary, struct identity *identity, struct deltac_error *err)
{
	*identity = (struct identity){ .build_id = image_build_id(&binary->image) };
	/* Each table's hash seeds the next one's. */
	vec_each (section, &binary->frames)
		identity->digest = XXH3_64bits_withSeed(section->bytes.at, section->bytes.len,
							identity->digest);
	/* Older tables stay out, so that the digests in stored blobs hold. */
	if (binary->go.bytes.len && !go_header_is_old(&binary->go.header))
		identity->digest = XXH3_64bits_withSeed(binary->go.bytes.at, binary->go.bytes.len,
							identity->digest);
	return id_of_image(&binary->image, &identity->id, err);
}

bool identity_add_code(const struct image *image, struct identity *identity,
		       struct deltac_error *err)
{
	return identity->code_digest ||
	       code_digest_of(image, 1, NULL, NULL, &identity->code_digest, err);
}

/* Chunks of the code are read on any thread, and then hashed in order. */
struct code_pass {
	const struct image *image;
	code_visitor *visit;
	void *context;
	range_vec chunks;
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

static void code_pass_free(struct code_pass *pass)
{
	vec_free(&pass->chunks);
	for (size_t i = 0; i < pass->window; i++)
		vec_free(&pass->buffers[i].bytes);
}

static void read_chunk(void *context, size_t index)
{
	struct code_pass *pass = context;
	struct chunk_buffer *buffer = &pass->buffers[index % pass->window];

	buffer->is_read = !pass->has_failed && image_read(pass->image, pass->chunks.at[index],
							  &buffer->bytes, &buffer->err);
}

static void hash_chunk(void *context, size_t index)
{
	struct code_pass *pass = context;
	const struct chunk_buffer *buffer = &pass->buffers[index % pass->window];
	const byte_vec *bytes = &buffer->bytes;

	if (pass->has_failed)
		return;
	if (!buffer->is_read) {
		*pass->err = buffer->err;
		pass->has_failed = true;
		return;
	}
	for (size_t at = 0; at < bytes->len; at += HASH_BLOCK_BYTES)
		pass->digest = XXH3_64bits_withSeed(
			bytes->at + at, MIN(bytes->len - at, HASH_BLOCK_BYTES), pass->digest);
	if (pass->visit && !pass->visit(pass->context, pass->chunks.at[index], bytes->at))
		pass->has_failed = !fail_memory(pass->err);
}

bool code_digest_of(const struct image *image, unsigned int threads, code_visitor *visit,
		    void *context, uint64_t *result, struct deltac_error *err)
{
	const unsigned int readers = image->code_bytes < MIN_PARALLEL_CODE_BYTES
					     ? 1
					     : MIN(threads ?: usable_cores(), MAX_READERS);
	const uint64_t chunk_bytes = readers > 1 ? PARALLEL_READ_BYTES : HASH_BLOCK_BYTES;
	scoped(code_pass_free) struct code_pass pass = { image, visit, context,
							 .window = readers > 1 ? CHUNKS_AHEAD : 1,
							 .err = err };

	vec_each (code, &image->code) {
		for (struct range chunk = { 0, code->start }; chunk.end < code->end;) {
			chunk.start = chunk.end;
			chunk.end += MIN(code->end - chunk.end, chunk_bytes);
			if (!vec_push(&pass.chunks, chunk))
				return fail_memory(err);
		}
	}
	parallel_run(&(struct parallel){ .count = pass.chunks.len,
					 .threads = readers,
					 .context = &pass,
					 .work = read_chunk,
					 .finish = hash_chunk,
					 .window = pass.window });
	if (pass.has_failed)
		return false;
	/* 0 is reserved for a digest that was not computed. */
	*result = pass.digest | 1;
	return true;
}

bool identity_matches(const struct identity *a, const struct identity *b)
{
	return memcmp(&a->id, &b->id, sizeof(a->id)) == 0 && a->digest == b->digest &&
	       (!a->code_digest || !b->code_digest || a->code_digest == b->code_digest);
}
