/*
 * Pieces overlap freely, and are looked up while more arrive. Each is filed under its "level",
 * the log2 of its size, in the cell of that size in which it starts. So the pieces around an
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
	vec_free(&log->pieces);
	*log = (struct jit_log){ 0 };
}

static uint64_t cell_key(uint64_t cell, unsigned int level)
{
	return cell << LOWEST_LEVEL | level;
}

static bool file_piece(struct jit_log *log, const struct jit_piece *piece)
{
	unsigned int level = MAX(32 - __builtin_clz(piece->size), LOWEST_LEVEL);
	uint32_t number;

	log->cells.item_size = sizeof(uint64_t);
	log->levels |= 1ULL << level;
	if (!vec_reserve(&log->pieces, 1) || !vec_reserve(&log->by_cell, 1) ||
	    (number = intern_add(&log->cells, &(uint64_t){ cell_key(piece->start >> level,
								    level) })) == INTERN_NONE)
		return false;
	if (number == log->by_cell.len)
		log->by_cell.at[log->by_cell.len++] = (u32_vec){ 0 };
	return vec_push(&log->by_cell.at[number], log->pieces.len) &&
	       vec_push(&log->pieces, *piece);
}

bool jit_log_add(struct jit_log *log, struct jit_piece piece, const char *name, size_t name_size,
		 struct deltac_error *err)
{
	if (!piece.size)
		return true;
	if (log->pieces.len == JIT_MAX_PIECES || log->text.len > JIT_MAX_TEXT_BYTES)
		return fail(err, DELTAC_TOO_LARGE,
			    "it is past the limit of %u entries or %u MiB of names", JIT_MAX_PIECES,
			    JIT_MAX_TEXT_BYTES >> 20);
	/* Threads may write their records a little out of order. */
	if (log->pieces.len)
		piece.time_ns = MAX(piece.time_ns, vec_last(&log->pieces)->time_ns);
	if (name)
		piece.name_at = log->text.len;
	return ((!name || (bytes_append(&log->text, name, MIN(name_size, JIT_MAX_NAME_BYTES)) &&
			   vec_push(&log->text, 0))) &&
		file_piece(log, &piece)) ||
	       fail_memory(err);
}

struct piece_search {
	const struct jit_piece *pieces;
	uint64_t address, time_ns;
	const struct jit_piece *before, *after;
};

static bool holds_address(const struct piece_search *search, const struct jit_piece *piece)
{
	return search->address - piece->start < piece->size;
}

static void search_cell(struct piece_search *search, const u32_vec *cell)
{
	size_t earlier = 0;

	for (size_t end = cell->len; earlier < end;) {
		size_t middle = (earlier + end) / 2;

		if (search->pieces[cell->at[middle]].time_ns <= search->time_ns)
			earlier = middle + 1;
		else
			end = middle;
	}
	for (size_t i = earlier; i--;) {
		const struct jit_piece *piece = &search->pieces[cell->at[i]];

		if (holds_address(search, piece)) {
			search->before =
				!search->before || piece > search->before ? piece : search->before;
			return;
		}
	}
	for (size_t i = earlier; i < cell->len && !search->before; i++) {
		const struct jit_piece *piece = &search->pieces[cell->at[i]];

		if (holds_address(search, piece)) {
			search->after =
				!search->after || piece < search->after ? piece : search->after;
			return;
		}
	}
}

const struct jit_piece *jit_log_find(const struct jit_log *log, uint64_t address, uint64_t time_ns)
{
	struct piece_search search = { log->pieces.at, address, time_ns, NULL, NULL };

	for (uint64_t levels = log->levels; levels; levels &= levels - 1) {
		unsigned int level = __builtin_ctzll(levels);

		for (uint64_t back = 0; back < 2; back++) {
			uint32_t number = intern_find(
				&log->cells,
				&(uint64_t){ cell_key((address >> level) - back, level) });

			if (number != INTERN_NONE)
				search_cell(&search, &log->by_cell.at[number]);
		}
	}
	return search.before ?: search.after;
}
