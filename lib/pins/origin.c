/* Compares the authors of tables, and the SHA-256 of their rules. */
#include "pins/origin.h"

#include <nettle/sha2.h>

#define ROWS_AT_ONCE 1024

_Static_assert(sizeof(((struct table_origin *)0)->hash) == SHA256_DIGEST_SIZE, "the whole hash");

static void hash_number(struct sha256_ctx *context, uint64_t number)
{
	sha256_update(context, sizeof(number), (const uint8_t *)&number);
}

/*
 * Rules are numbered in the order of their first use, since their IDs
 * depend on the table's past.
 */
bool origin_hash_rules(struct table_origin *origin, const struct table *table,
		       struct deltac_error *err)
{
	scoped_free uint32_t *numbers = NULL;
	uint32_t batch[ROWS_AT_ONCE], count = 0;
	struct sha256_ctx rows, rules;

	if (origin->author == AUTHOR_TRUSTED)
		return true;
	numbers = calloc(table->rules.count + 1, sizeof(*numbers));
	if (!numbers)
		return fail_memory(err);
	sha256_init(&rows);
	sha256_init(&rules);
	hash_number(&rows, table->pages.len);
	hash_number(&rows, table->rows);
	vec_each (page, &table->pages) {
		hash_number(&rows, page->base);
		hash_number(&rows, page->first_row);
	}
	for (size_t first = 0; first < table->rows; first += ROWS_AT_ONCE) {
		size_t size = MIN(table->rows - first, ROWS_AT_ONCE);

		for (size_t i = 0; i < size; i++) {
			uint32_t id = table->rule_ids[first + i];

			if (!numbers[id]) {
				numbers[id] = ++count;
				sha256_update(&rules, sizeof(struct deltac_rule),
					      (const uint8_t *)table_rule(table, id));
			}
			batch[i] = numbers[id];
		}
		sha256_update(&rows, size * sizeof(*table->lows),
			      (const uint8_t *)(table->lows + first));
		sha256_update(&rows, size * sizeof(*batch), (const uint8_t *)batch);
	}
	sha256_digest(&rules, sizeof(origin->hash), origin->hash);
	sha256_update(&rows, sizeof(origin->hash), origin->hash);
	sha256_digest(&rows, sizeof(origin->hash), origin->hash);
	return true;
}

bool origin_has_hash(const struct table_origin *origin)
{
	static const struct table_origin none;

	return memcmp(origin->hash, none.hash, sizeof(none.hash)) != 0;
}

static bool origin_has_same_rules(const struct table_origin *a, const struct table_origin *b)
{
	return origin_has_hash(a) && memcmp(a->hash, b->hash, sizeof(a->hash)) == 0;
}

static bool origin_has_same_author(const struct table_origin *a, const struct table_origin *b)
{
	return a->author == b->author && a->author != AUTHOR_TRUSTED && a->author != AUTHOR_UNKNOWN;
}

/* A table of rank 0 rests on a container's files, whoever owns the ELF file. */
bool loaded_is_trusted(const struct loaded_file *loaded)
{
	return loaded->origin.author == AUTHOR_TRUSTED && loaded->rank;
}

bool loaded_serves(const struct loaded_file *loaded, const struct table_origin *own)
{
	return loaded_is_trusted(loaded) || origin_has_same_author(&loaded->origin, own) ||
	       origin_has_same_rules(&loaded->origin, own);
}

bool loaded_note_use(struct loaded_file *loaded, const struct table_origin *own)
{
	if (loaded->flags & LOADED_SHARED || loaded_is_trusted(loaded) ||
	    origin_has_same_author(&loaded->origin, own))
		return false;
	loaded->flags |= LOADED_SHARED;
	return true;
}

bool loaded_may_pass_on(const struct loaded_file *old, const struct loaded_file *new)
{
	return loaded_is_trusted(new) || origin_has_same_rules(&old->origin, &new->origin) ||
	       (origin_has_same_author(&old->origin, &new->origin) &&
		!(old->flags & LOADED_SHARED));
}
