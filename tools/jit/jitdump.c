/*
 * Parses jit-PID.dump, as tools/perf/Documentation/jitdump-
 * specification.txt of Linux defines it.
 */
#include <inttypes.h>

#include "ehframe/ehframe.h"
#include "jit/sources.h"

#define JITDUMP_MAGIC 0x4a695444
#define HEADER_BYTES 40
#define FLAG_ARCH_TIMESTAMP 1 /* the times are those of a CPU's counter, not of CLOCK_MONOTONIC */
#define PREFIX_BYTES 16
/* No more of a record is looked at, so its code need not be read. */
#define HEAD_BYTES (PREFIX_BYTES + 40 + JIT_MAX_NAME_BYTES)
#define UNWINDING_DATA_AT (PREFIX_BYTES + 24)
#define MAX_UNWINDING_BYTES (1U << 20)

enum record_id {
	CODE_LOAD = 0,
	CODE_MOVE = 1,
	CODE_UNWINDING_INFO = 4, /* for the next CODE_LOAD */
};

static bool take_header(struct jit_source *source, struct cursor c, struct deltac_error *err)
{
	uint32_t magic = cursor_u32(&c), version = cursor_u32(&c), size = cursor_u32(&c);
	uint32_t pid;

	if (magic != JITDUMP_MAGIC || !version || version > 2 || size < HEADER_BYTES)
		return fail(err, DELTAC_CORRUPT, "not a jitdump of version 1 or 2");
	/* The machine and padding come before the process ID, and a time after it. */
	cursor_take(&c, 8);
	pid = cursor_u32(&c);
	cursor_u64(&c);
	if (!source->is_inherited)
		source->pid = pid;
	source->has_clock = !(cursor_u64(&c) & FLAG_ARCH_TIMESTAMP);
	source->offset = size;
	return true;
}

/* Takes what comes first in a load and in a move: the process, the thread and the VMA's address. */
static bool take_process(const struct jit_source *source, struct cursor *c, uint64_t time_ns)
{
	uint32_t pid = cursor_u32(c);

	cursor_take(c, 12);
	return pid == source->pid || (source->is_inherited ? time_ns <= source->inherited_until_ns
							   : !pid || !source->pid);
}

static bool take_load(struct jit_source *source, struct cursor c, struct jit_block block,
		      struct deltac_error *err)
{
	struct jit_unwinding unwinding = source->next_unwinding;
	uint64_t size;

	source->next_unwinding.size = 0;
	if (!take_process(source, &c, block.time_ns))
		return true;
	unwinding.start = block.start = cursor_u64(&c);
	size = cursor_u64(&c);
	cursor_u64(&c);
	if (c.failed || !size || size > UINT32_MAX)
		return true;
	block.size = size;
	if (unwinding.size) {
		if (!vec_push(&source->log.unwindings, unwinding))
			return fail_memory(err);
		block.unwinding = source->log.unwindings.len;
	}
	return jit_log_add(&source->log, block, (const char *)c.at,
			   strnlen((const char *)c.at, cursor_left(&c)), err);
}

/* Code whose load is not in the log has no name, but still replaces what was there. */
static bool take_move(struct jit_source *source, struct cursor c, struct jit_block block,
		      struct deltac_error *err)
{
	const struct jit_block *old;
	uint64_t from, size;

	if (!take_process(source, &c, block.time_ns))
		return true;
	from = cursor_u64(&c);
	block.start = cursor_u64(&c);
	size = cursor_u64(&c);
	block.size = MIN(size, UINT32_MAX);
	block.name_at = JIT_NO_NAME;
	old = jit_log_at(&source->log, from, UINT64_MAX);
	if (old && old->start == from) {
		block.size = old->size;
		block.name_at = old->name_at;
		block.unwinding = old->unwinding;
	}
	return c.failed || jit_log_add(&source->log, block, NULL, 0, err);
}

/* Its data is an .eh_frame and then an .eh_frame_hdr. */
static void take_unwinding(struct jit_source *source, struct cursor c, uint32_t record_size)
{
	uint64_t size = cursor_u64(&c), header_size = cursor_u64(&c);
	bool is_sound = header_size <= size && size <= MAX_UNWINDING_BYTES &&
			lies_within(UNWINDING_DATA_AT, size, record_size);

	source->next_unwinding = (struct jit_unwinding){
		.file_off = source->offset + UNWINDING_DATA_AT,
		.size = is_sound ? size - header_size : 0,
	};
}

bool jitdump_parse(struct jit_source *source, struct cursor bytes, uint64_t left,
		   struct deltac_error *err)
{
	if (!source->offset)
		return left < HEADER_BYTES || take_header(source, bytes, err);
	while (cursor_left(&bytes) >= PREFIX_BYTES) {
		struct cursor c = bytes;
		uint32_t id = cursor_u32(&c), size = cursor_u32(&c);
		uint64_t stamp = cursor_u64(&c);
		const struct jit_block block = {
			.time_ns = source->has_clock ? stamp : source->read_ns,
			.latest_ns = source->has_clock ? stamp : source->written_ns
		};

		if (size < PREFIX_BYTES)
			return fail(err, DELTAC_CORRUPT,
				    "the record at offset %" PRIu64 " has an impossible size",
				    source->offset);
		if (size > left || MIN(size, HEAD_BYTES) > cursor_left(&bytes))
			break;
		c = cursor_cut(&c, MIN(size, HEAD_BYTES) - PREFIX_BYTES);
		if (id == CODE_UNWINDING_INFO)
			take_unwinding(source, c, size);
		if ((id == CODE_LOAD && !take_load(source, c, block, err)) ||
		    (id == CODE_MOVE && !take_move(source, c, block, err)))
			return false;
		source->offset += size;
		left -= size;
		cursor_take(&bytes, size);
	}
	return true;
}

/* Its pc-relative pointers take it to lie after the code, at the next multiple of 8 bytes. */
static void compile_unwinding(const struct jit_source *source, struct jit_unwinding *unwinding,
			      const struct arch *arch, uint32_t code_size)
{
	struct range code = { unwinding->start, unwinding->start + code_size };
	const struct image image = { .file = &source->file, .arch = arch, .code = { &code, 1, 1 } };
	struct frame_section section = { .vaddr = code.start + roundup(code_size, 8ULL),
					 .is_eh = true };
	const struct ehframe_request request = { &image, &section, DELTAC_FROM_EH_FRAME,
						 .threads = 1 };
	struct deltac_error ignored;

	if (!file_read_vec(&source->file, unwinding->file_off, unwinding->size, &section.bytes,
			   &ignored) ||
	    !ehframe_compile(&request, unwinding->table, &ignored)) {
		table_free(unwinding->table);
		*unwinding->table = (struct table){ 0 };
	}
	vec_free(&section.bytes);
}

void jitdump_find_rule(const struct jit_source *source, const struct jit_block *block,
		       const struct arch *arch, uint64_t address, struct deltac_rule *rule)
{
	struct jit_unwinding *unwinding;

	if (!block->unwinding)
		return;
	unwinding = &source->log.unwindings.at[block->unwinding - 1];
	if (!unwinding->table) {
		unwinding->table = calloc(1, sizeof(*unwinding->table));
		if (!unwinding->table)
			return;
		compile_unwinding(source, unwinding, arch, block->size);
	}
	*rule = *table_lookup(unwinding->table, address - block->start + unwinding->start);
}
