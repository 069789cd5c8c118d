/* Turns a process's regions into the trie's prefixes, and removes those that are out of date. */
#include "load/trie.h"

#include <endian.h>
#include <string.h>

#include "base/intern.h"

#define NATIVE_PROGRAM 1ULL
#define FULL_PREFIX_BITS 96

static bool check_shape(const struct map *trie, struct deltac_error *err)
{
	return (trie->shape.type == BPF_MAP_TYPE_LPM_TRIE &&
		trie->shape.key_size == sizeof(struct deltac_otel_mapping_key) &&
		trie->shape.value_size == sizeof(struct deltac_otel_mapping)) ||
	       fail(err, DELTAC_MISMATCH,
		    "not a " TRIE_NAME
		    " map: that is an LPM trie with keys and values of 16 bytes");
}

bool trie_open(struct map *trie, const char *pin_path, struct deltac_error *err)
{
	*trie = (struct map){ .name = TRIE_NAME };
	return map_open(trie, pin_path, false, err) && check_shape(trie, err);
}

/* Deletes the process's entries but those in `keep`. */
static bool prune(const struct map *trie, pid_t pid, const struct intern *keep,
		  struct deltac_error *err)
{
	scoped_free VEC(struct deltac_otel_mapping_key) stale = { 0 };
	struct deltac_otel_mapping_key key;
	struct deltac_otel_mapping value;

	for (void *before = NULL; bpf_map_get_next_key(trie->fd, before, &key) == 0; before = &key)
		if (key.pid == htobe32(pid) && intern_find(keep, &key) == INTERN_NONE &&
		    bpf_map_lookup_elem(trie->fd, &key, &value) == 0 &&
		    value.bias_and_program >> DELTAC_OTEL_BIAS_BITS == NATIVE_PROGRAM &&
		    !vec_push(&stale, key))
			return fail_memory(err);
	vec_each (old, &stale)
		if (bpf_map_delete_elem(trie->fd, old) != 0 && errno != ENOENT)
			return fail_bpf(err, "delete from", trie);
	return true;
}

static bool trie_forget(const struct map *trie, pid_t pid, struct deltac_error *err)
{
	return prune(trie, pid, &INTERN_OF(struct deltac_otel_mapping_key), err);
}

struct entries {
	struct intern keys;
	VEC(struct deltac_otel_mapping) values;
};

static void entries_free(struct entries *entries)
{
	intern_free(&entries->keys);
	vec_free(&entries->values);
}

static bool add_block(struct entries *entries, pid_t pid, uint64_t start, unsigned int size_bits,
		      uint64_t file, uint64_t bias)
{
	struct deltac_otel_mapping_key key = { FULL_PREFIX_BITS - size_bits, htobe32(pid),
					       htobe64(start) };
	struct deltac_otel_mapping value = { file, bias | NATIVE_PROGRAM << DELTAC_OTEL_BIAS_BITS };
	uint32_t number = intern_add(&entries->keys, &key);

	return number != INTERN_NONE &&
	       (number < entries->values.len || vec_push(&entries->values, value));
}

/* A trie holds only blocks that are aligned to their size, a power of two. */
static bool list_entries(struct entries *entries, pid_t pid, const struct space *space)
{
	vec_each (region, &space->regions) {
		/* A file mapped below its own addresses has a bias that the record cannot hold. */
		if (!region->object || !region->object->loaded_key ||
		    region->bias >> DELTAC_OTEL_BIAS_BITS)
			continue;
		for (uint64_t at = region->start; at < region->end;) {
			unsigned int bits = MIN(63 - __builtin_clzll(region->end - at),
						__builtin_ctzll(at | 1ULL << 63));

			if (!add_block(entries, pid, at, bits, region->object->loaded_key,
				       region->bias))
				return false;
			at += 1ULL << bits;
		}
	}
	/* Last, since it is what makes the unwinder take an interest in the process. */
	return add_block(entries, pid, 0, 0, 0, 0);
}

bool trie_enter(const struct map *trie, pid_t pid, const struct space *space,
		struct deltac_error *err)
{
	scoped(entries_free) struct entries entries = { .keys = INTERN_OF(
								struct deltac_otel_mapping_key) };
	struct deltac_error ignored;

	if (!list_entries(&entries, pid, space))
		return fail_memory(err);
	if (!prune(trie, pid, &entries.keys, err))
		return false;
	for (uint32_t i = 0; i < entries.keys.count; i++) {
		if (bpf_map_update_elem(trie->fd, intern_at(&entries.keys, i),
					&entries.values.at[i], BPF_ANY) == 0)
			continue;
		bpf_error(err, "write to", trie);
		trie_forget(trie, pid, &ignored);
		return false;
	}
	return true;
}
