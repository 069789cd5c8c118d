/* Computes file IDs and digests, as format-spec/blob.md defines them. */
#include "fileid/fileid.h"

#include <endian.h>
#include <nettle/sha2.h>
#include <string.h>

#include "base/hash.h"
#include "fileid/code_digest.h"

#define END_BYTES 4096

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
	       code_digest_of(&(struct code_pass){ image, &image->code, .threads = 1 },
			      &identity->code_digest, err);
}

void identity_merge(struct identity *identity, const struct identity *other)
{
	identity->code_digest = identity->code_digest ?: other->code_digest;
	identity->excerpt_digest = identity->excerpt_digest ?: other->excerpt_digest;
}

static bool agree(uint32_t a, uint32_t b)
{
	return !a || !b || a == b;
}

bool identity_matches(const struct identity *a, const struct identity *b)
{
	return memcmp(&a->id, &b->id, sizeof(a->id)) == 0 && a->digest == b->digest &&
	       agree(a->code_digest, b->code_digest) && agree(a->excerpt_digest, b->excerpt_digest);
}
