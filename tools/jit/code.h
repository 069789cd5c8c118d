/*
 * The blocks of code that a JIT compiler has announced, in the order of their times. A later
 * block may lie where an earlier one did. A log owns its names and tables; a zeroed one is empty.
 */
#ifndef JIT_CODE_H
#define JIT_CODE_H

#include "deltas/table.h"

#define JIT_MAX_FILE_BYTES (1ULL << 30)
#define JIT_MAX_ENTRIES (16U << 20) /* with those that were dropped */
#define JIT_MAX_BLOCKS (2U << 20)
#define JIT_MAX_NAME_BYTES 1024		/* a longer name is cut */
#define JIT_MAX_TEXT_BYTES (256U << 20) /* of all names */
#define JIT_NO_NAME UINT32_MAX

struct jit_block {
	uint64_t time_ns;   /* first, since it is the search key */
	uint64_t latest_ns; /* it was announced between the two */
	uint64_t start;
	uint32_t size;
	uint32_t name_at;   /* in the log's text; or JIT_NO_NAME */
	uint32_t unwinding; /* its index in the log's list, plus 1; or 0 */
	bool is_listed;	    /* .NET has only said that it is there, and not since when */
};

/* A block's .eh_frame, which is compiled when it is first needed. */
struct jit_unwinding {
	uint64_t start; /* of the block, before any move */
	uint64_t file_off;
	uint32_t size;
	struct table *table;
};

struct jit_log {
	VEC(struct jit_block) blocks;
	VEC(struct jit_unwinding) unwindings;
	byte_vec text;
	struct intern cells;
	VEC(u32_vec) by_cell;
	uint64_t levels; /* a bit for each level that has a block */
	size_t dropped;	 /* how many of the oldest blocks have made room for others */
};

void jit_log_free(struct jit_log *log);

/*
 * Without a name, the block has its name_at already. An empty block is ignored. A log that is
 * then full drops its older half.
 */
bool jit_log_add(struct jit_log *log, struct jit_block block, const char *name, size_t name_size,
		 struct deltac_error *err);

/* NULL if the block has none. */
const char *jit_log_name(const struct jit_log *log, const struct jit_block *block);

/*
 * Of the blocks that hold an address: the last up to a time, the first after a time, and the last
 * before another block. Each is NULL if there is none, and valid until the next is added.
 */
const struct jit_block *jit_log_at(const struct jit_log *log, uint64_t address, uint64_t time_ns);
const struct jit_block *jit_log_after(const struct jit_log *log, uint64_t address,
				      uint64_t time_ns);
const struct jit_block *jit_log_before(const struct jit_log *log, uint64_t address,
				       const struct jit_block *block);

#endif
