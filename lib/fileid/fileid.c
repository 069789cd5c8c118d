/* Computes file IDs and digests, as format-spec/blob.md defines them. */
#include "fileid/fileid.h"

#include <endian.h>
#include <sha2.h>
#include <string.h>
#include <xxhash.h>

#define END_BYTES 4096
#define CODE_CHUNK_BYTES (64U << 10)

bool file_id_of(const struct file *file, struct file_id *id, struct deltac_error *err)
{
	uint64_t size = file->stat.st_size;
	uint64_t size_be = htobe64(size);
	size_t part = MIN(size, END_BYTES);
	uint8_t input[2 * END_BYTES + 8];
	uint8_t hash[SHA256_DIGEST_LENGTH];
	SHA2_CTX context;

	if (!file_read(file, 0, input, part, err) ||
	    !file_read(file, size - part, input + part, part, err))
		return false;
	memcpy(input + 2 * part, &size_be, 8);
	SHA256Init(&context);
	SHA256Update(&context, input, 2 * part + 8);
	SHA256Final(hash, &context);
	memcpy(id->bytes, hash, sizeof(id->bytes));
	return true;
}

uint64_t file_key(const struct file_id *id)
{
	uint64_t key;

	memcpy(&key, id->bytes, sizeof(key));
	return be64toh(key);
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
	if (binary->go.bytes.len)
		identity->digest = XXH3_64bits_withSeed(binary->go.bytes.at, binary->go.bytes.len,
							identity->digest);
	return file_id_of(binary->image.file, &identity->id, err);
}

bool identity_add_code(const struct image *image, struct identity *identity,
		       struct deltac_error *err)
{
	return identity->code_digest ||
	       code_digest_of(image, NULL, NULL, &identity->code_digest, err);
}

bool code_digest_of(const struct image *image, code_visitor *visit, void *context, uint64_t *result,
		    struct deltac_error *err)
{
	scoped_free byte_vec chunk = { 0 };
	uint64_t digest = 0;

	vec_each (code, &image->code) {
		for (uint64_t at = code->start; at < code->end; at += chunk.len) {
			struct range part = { at, at + MIN(code->end - at, CODE_CHUNK_BYTES) };

			if (!image_read(image, part, &chunk, err))
				return false;
			digest = XXH3_64bits_withSeed(chunk.at, chunk.len, digest);
			if (visit && !visit(context, part, chunk.at))
				return fail_memory(err);
		}
	}
	/* 0 is reserved for a digest that was not computed. */
	*result = digest | 1;
	return true;
}

bool identity_matches(const struct identity *a, const struct identity *b)
{
	return memcmp(&a->id, &b->id, sizeof(a->id)) == 0 && a->digest == b->digest &&
	       (!a->code_digest || !b->code_digest || a->code_digest == b->code_digest);
}
