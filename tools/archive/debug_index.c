/*
 * Matches as elf/debugfile.c does, except that folders play no part. A debug file is found by
 * build ID alone, or by the name in .gnu_debuglink; then the build IDs must agree or, if either
 * file lacks one, the link's CRC. Each of these conditions is hashed into a key.
 */
#include "archive/debug_index.h"

#include <string.h>

enum key_kind {
	BY_BUILD_ID,
	BY_LINK_AND_BUILD_ID,
	BY_LINK_AND_CRC,       /* of a debug file that has a build ID */
	BY_LINK_AND_CRC_ALONE, /* of one that has none */
};

static void add_key(struct debug_keys *keys, enum key_kind kind, const struct image *image,
		    const char *name, const void *value, size_t size)
{
	uint64_t seed =
		XXH3_64bits_withSeed(name, strlen(name), image->header->e_machine << 2 | kind);

	keys->at[keys->len++] = XXH3_128bits_withSeed(value, size, seed);
}

struct debug_keys debug_keys_wanted(const struct input *input)
{
	const struct image *image = &input->binary.image;
	const struct build_id *id = &input->identity.build_id;
	const struct debug_link link = debug_link_of(image);
	struct debug_keys keys = { .file_key = file_key(&input->identity.id) };

	if (id->size)
		add_key(&keys, BY_BUILD_ID, image, "", id->bytes, id->size);
	if (!*link.name)
		return keys;
	if (id->size)
		add_key(&keys, BY_LINK_AND_BUILD_ID, image, link.name, id->bytes, id->size);
	else
		add_key(&keys, BY_LINK_AND_CRC, image, link.name, &link.crc, sizeof(link.crc));
	add_key(&keys, BY_LINK_AND_CRC_ALONE, image, link.name, &link.crc, sizeof(link.crc));
	return keys;
}

static struct debug_keys keys_offered(const struct image *image, const char *path)
{
	const struct build_id id = image_build_id(image);
	const char *name = basename(path);
	struct debug_keys keys = { 0 };
	struct deltac_error ignored;
	struct file_id own;
	uint32_t crc;

	if (!file_id_of(image->file, &own, &ignored) || !debug_file_crc(image->file, &crc))
		return keys;
	keys.file_key = file_key(&own);
	/* An unstripped copy is a debug file only where it is put or named as one. */
	if (id.size && (image_is_debug_file(image) || strstr(path, ".build-id/")))
		add_key(&keys, BY_BUILD_ID, image, "", id.bytes, id.size);
	if (id.size)
		add_key(&keys, BY_LINK_AND_BUILD_ID, image, name, id.bytes, id.size);
	add_key(&keys, id.size ? BY_LINK_AND_CRC : BY_LINK_AND_CRC_ALONE, image, name, &crc,
		sizeof(crc));
	return keys;
}

bool debug_offer_make(struct debug_index *index, const struct image *image, const char *path,
		      warning_sink *warn, struct debug_offer *offer, struct deltac_error *err)
{
	scoped(frames_free) frame_vec frames = { 0 };

	*offer = (struct debug_offer){ 0 };
	if (!frames_read_debug(image, &frames, err)) {
		if (err->code == DELTAC_SYSTEM)
			return false;
		/* If it has code, compiling it reports this. */
		if (image_is_debug_file(image))
			warn_about(warn, image->file->path, "debug file ignored: %s", err->cause);
		return true;
	}
	if (!frames.len)
		return true;
	if (!spool_put(index->spool, &frames.at->bytes, &offer->frames, err))
		return false;
	offer->vaddr = frames.at->vaddr;
	offer->layout = code_layout_of(image);
	offer->keys = keys_offered(image, path);
	return true;
}

bool debug_index_add(struct debug_index *index, const struct debug_offer *offer,
		     struct deltac_error *err)
{
	bool ok = true;

	pthread_mutex_lock(&index->lock);
	for (size_t i = 0; ok && i < offer->keys.len; i++) {
		ok = vec_reserve(&index->offers, 1) &&
		     intern_add(&index->keys, &offer->keys.at[i]) != INTERN_NONE;
		if (ok && index->keys.count > index->offers.len)
			index->offers.at[index->offers.len++] = *offer;
	}
	pthread_mutex_unlock(&index->lock);
	return ok || fail_memory(err);
}

static bool find(struct debug_index *index, const struct debug_keys *wanted,
		 struct debug_offer *offer)
{
	bool is_found = false;

	pthread_mutex_lock(&index->lock);
	for (size_t i = 0; !is_found && i < wanted->len; i++) {
		uint32_t number = intern_find(&index->keys, &wanted->at[i]);

		is_found = number != INTERN_NONE &&
			   index->offers.at[number].keys.file_key != wanted->file_key;
		if (is_found)
			*offer = index->offers.at[number];
	}
	pthread_mutex_unlock(&index->lock);
	return is_found;
}

bool debug_index_has(struct debug_index *index, const struct debug_keys *wanted)
{
	struct debug_offer offer;

	return find(index, wanted, &offer);
}

static bool has_for(struct debug_supplier *supplier, const struct input *input)
{
	const struct debug_keys wanted = debug_keys_wanted(input);

	return debug_index_has((struct debug_index *)supplier, &wanted);
}

static bool read_for(struct debug_supplier *supplier, const struct input *input, frame_vec *frames,
		     struct code_layout *layout, struct deltac_error *err)
{
	struct debug_index *index = (struct debug_index *)supplier;
	const struct debug_keys wanted = debug_keys_wanted(input);
	struct debug_offer offer;

	if (!find(index, &wanted, &offer))
		return true;
	*layout = offer.layout;
	if (!vec_push(frames, (struct frame_section){ .vaddr = offer.vaddr }))
		return fail_memory(err);
	return spool_get(index->spool, offer.frames, &vec_last(frames)->bytes, err);
}

void debug_index_init(struct debug_index *index, struct spool *spool)
{
	*index = (struct debug_index){
		.supplier = { has_for, read_for },
		.spool = spool,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.keys = INTERN_OF(XXH128_hash_t),
	};
}

void debug_index_free(struct debug_index *index)
{
	intern_free(&index->keys);
	vec_free(&index->offers);
}
