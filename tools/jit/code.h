/*
 * The pieces of code that a JIT compiler has announced, in the order of their times. A later
 * piece may lie where an earlier one did. A log owns its names and tables; a zeroed one is empty.
 */
#ifndef JIT_CODE_H
#define JIT_CODE_H

#include "deltas/table.h"

#define JIT_MAX_FILE_BYTES (1ULL << 30)
#define JIT_MAX_PIECES (2U << 20)
#define JIT_MAX_NAME_BYTES 1024		/* a longer name is cut */
#define JIT_MAX_TEXT_BYTES (256U << 20) /* of all names */

struct jit_piece {
	uint64_t start, time_ns;
	uint32_t size;
	uint32_t name_at;   /* in the log's text */
	uint32_t unwinding; /* its index in the log's list, plus 1; or 0 */
};

/* A piece's .eh_frame, which is compiled when it is first needed. */
struct jit_unwinding {
	uint64_t start; /* of the piece, before any move */
	uint64_t file_off;
	uint32_t size;
	struct table *table;
};

struct jit_log {
	VEC(struct jit_piece) pieces;
	VEC(struct jit_unwinding) unwindings;
	byte_vec text;
	struct intern cells;
	VEC(u32_vec) by_cell;
	uint64_t levels; /* a bit for each level that has a piece */
};

void jit_log_free(struct jit_log *log);

/* Without a name, the piece has its name_at already. An empty piece is dropped. */
bool jit_log_add(struct jit_log *log, struct jit_piece piece, const char *name, size_t name_size,
		 struct deltac_error *err);

/*
 * The piece that was at an address at a time; else the first that came there later, since code
 * can run before it is announced; else NULL. It is valid until the next is added.
 */
const struct jit_piece *jit_log_find(const struct jit_log *log, uint64_t address, uint64_t time_ns);

#endif
