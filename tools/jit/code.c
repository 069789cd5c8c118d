/*
 * Blocks overlap freely, and are looked up while more arrive. Each is filed under its "level",
 * the log2 of its size, in the cell of that size in which it starts. So the blocks around an
 * address are in two cells of each level.
 */
#include "jit/code.h"

#include <string.h>

#define LOWEST_LEVEL 8

void jit_log_free(struct jit_log *log)
{
	vec_each (unwinding, &log->unwindings) {
		if (unwinding->table)
			table_free(unwinding->table);
		free(unwinding->table);
	}
	vec_each (cell, &log->by_cell)
		vec_free(cell);
	vec_free(&log->by_cell);
	intern_free(&log->cells);
	vec_free(&log->text);
	vec_free(&log->unwindings);
	vec_free(&log->blocks);
	*log = (struct jit_log){ 0 };
}

static uint64_t cell_key(uint64_t cell, unsigned int level)
{
	return cell << LOWEST_LEVEL | level;
}

static bool file_block(struct jit_log *log, const struct jit_block *block)
{
	unsigned int level = MAX(32 - __builtin_clz(block->size), LOWEST_LEVEL);
	uint32_t number;

	log->cells.item_size = sizeof(uint64_t);
	log->levels |= 1ULL << level;
	if (!vec_reserve(&log->blocks, 1) || !vec_reserve(&log->by_cell, 1) ||
	    (number = intern_add(&log->cells, &(uint64_t){ cell_key(block->start >> level,
								    level) })) == INTERN_NONE)
		return false;
	if (number == log->by_cell.len)
		log->by_cell.at[log->by_cell.len++] = (u32_vec){ 0 };
	return vec_push(&log->by_cell.at[number], log->blocks.len) &&
	       vec_push(&log->blocks, *block);
}

static bool append(struct jit_log *log, struct jit_block block, const char *name, size_t name_size)
{
	if (name)
		block.name_at = log->text.len;
	return (!name || (bytes_append(&log->text, name, MIN(name_size, JIT_MAX_NAME_BYTES)) &&
			  vec_push(&log->text, 0))) &&
	       file_block(log, &block);
}

const char *jit_log_name(const struct jit_log *log, const struct jit_block *block)
{
	return block->name_at == JIT_NO_NAME ? NULL : (const char *)log->text.at + block->name_at;
}

/* The newest entries are those of live code, and no older one can outdate them. */
static bool drop_older_half(struct jit_log *log)
{
	scoped(jit_log_free) struct jit_log old = *log;
	size_t first = old.blocks.len;

	for (size_t bytes = 0; first > old.blocks.len / 2 && bytes < JIT_MAX_TEXT_BYTES / 2;)
		bytes += strlen(jit_log_name(&old, &old.blocks.at[--first]) ?: "") + 1;
	*log = (struct jit_log){ .unwindings = old.unwindings, .dropped = old.dropped + first };
	memset(&old.unwindings, 0, sizeof(old.unwindings));
	for (size_t i = first; i < old.blocks.len; i++) {
		const char *name = jit_log_name(&old, &old.blocks.at[i]);

		if (!append(log, old.blocks.at[i], name, name ? strlen(name) : 0))
			return false;
	}
	return true;
}

bool jit_log_add(struct jit_log *log, struct jit_block block, const char *name, size_t name_size,
		 struct deltac_error *err)
{
	if (!block.size)
		return true;
	if (log->dropped + log->blocks.len == JIT_MAX_ENTRIES)
		return fail(err, DELTAC_TOO_LARGE, "it is past the limit of %u entries",
			    JIT_MAX_ENTRIES);
	/* Threads may write their records a little out of order. */
	if (log->blocks.len)
		block.time_ns = MAX(block.time_ns, vec_last(&log->blocks)->time_ns);
	return (append(log, block, name, name_size) &&
		((log->blocks.len <= JIT_MAX_BLOCKS && log->text.len <= JIT_MAX_TEXT_BYTES) ||
		 drop_older_half(log))) ||
	       fail_memory(err);
}

/* For the nearest block below an index, or from it upwards. */
struct block_search {
	uint64_t address;
	size_t index;
	bool is_upwards;
	const struct jit_block *found;
};

static void search_cell(struct block_search *search, const struct jit_log *log, const u32_vec *cell)
{
	size_t below = 0;

	for (size_t end = cell->len; below < end;) {
		size_t middle = (below + end) / 2;

		if (cell->at[middle] < search->index)
			below = middle + 1;
		else
			end = middle;
	}
	for (size_t i = 0; i < (search->is_upwards ? cell->len - below : below); i++) {
		const struct jit_block *block =
			&log->blocks.at[cell->at[search->is_upwards ? below + i : below - 1 - i]];

		if (search->address - block->start >= block->size)
			continue;
		if (!search->found || (block < search->found) == search->is_upwards)
			search->found = block;
		return;
	}
}

static const struct jit_block *search_log(const struct jit_log *log, struct block_search search)
{
	for (uint64_t levels = log->levels; levels; levels &= levels - 1) {
		unsigned int level = __builtin_ctzll(levels);

		for (uint64_t back = 0; back < 2; back++) {
			uint32_t number = intern_find(
				&log->cells,
				&(uint64_t){ cell_key((search.address >> level) - back, level) });

			if (number != INTERN_NONE)
				search_cell(&search, log, &log->by_cell.at[number]);
		}
	}
	return search.found;
}

const struct jit_block *jit_log_at(const struct jit_log *log, uint64_t address, uint64_t time_ns)
{
	return search_log(log,
			  (struct block_search){ .address = address,
						 .index = vec_count_up_to(&log->blocks, time_ns) });
}

const struct jit_block *jit_log_after(const struct jit_log *log, uint64_t address, uint64_t time_ns)
{
	return search_log(log,
			  (struct block_search){ .address = address,
						 .index = vec_count_up_to(&log->blocks, time_ns),
						 .is_upwards = true });
}

const struct jit_block *jit_log_before(const struct jit_log *log, uint64_t address,
				       const struct jit_block *block)
{
	return search_log(
		log, (struct block_search){ .address = address, .index = block - log->blocks.at });
}
