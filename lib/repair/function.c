/* Reads the code and the rows of one function after another. */
#include "repair/function.h"

#define WINDOW_BYTES (128U << 10)
#define MARGIN_BYTES 80 /* for decoders, which read ahead */

struct function_reader function_reader_for(const struct image *image, const struct table *table)
{
	return (struct function_reader){ image, .function = { image->arch, table } };
}

void function_reader_free(struct function_reader *reader)
{
	vec_free(&reader->function.rows);
	vec_free(&reader->bytes);
}

/* The end of a range, and of the instruction that may follow it. */
static uint64_t with_margin(const struct image *image, struct range range)
{
	const struct range *code = image_code_at(image, range.start);

	return code && code->end > range.end ? range.end + MIN(code->end - range.end, MARGIN_BYTES)
					     : range.end;
}

static bool move_window(struct function_reader *reader, const struct range *ranges, size_t count,
			struct deltac_error *err)
{
	const size_t taken = image_ranges_per_read(reader->image, ranges, count, WINDOW_BYTES);
	struct range window = { ranges->start, ranges[taken - 1].end };

	window.end = with_margin(reader->image, window);
	reader->window = (struct range){ 0 };
	if (!image_read(reader->image, window, &reader->bytes, err))
		return false;
	reader->window = window;
	return true;
}

bool function_read(struct function_reader *reader, const struct range *ranges, size_t count,
		   struct deltac_error *err)
{
	struct cfi_function *f = &reader->function;
	struct row row = table_row_at(f->table, ranges->start);

	if ((ranges->start < reader->window.start ||
	     with_margin(reader->image, *ranges) > reader->window.end) &&
	    !move_window(reader, ranges, count, err))
		return false;
	f->range = *ranges;
	f->code = reader->bytes.at + (ranges->start - reader->window.start);
	f->readable = reader->window.end - ranges->start;
	f->rows.len = 0;
	for (uint64_t at = f->range.start;;) {
		if (!vec_push(&f->rows, (struct function_row){ at, row_rule(&row) }))
			return fail_memory(err);
		at = row.end;
		if (at >= f->range.end)
			return true;
		if (!row_next(&row))
			row = table_row_at(f->table, at);
	}
}

void insn_make_get_pc(const struct arch *arch, struct insn *insn)
{
	insn->flow = FLOW_NEXT;
	if (arch->link != ARCH_NO_REGISTER) {
		insn->clobbers = 1U << arch->link;
	} else {
		insn_add(insn, OP_STORE, REG_UNKNOWN, arch->sp, -8);
		insn_add(insn, OP_SET, arch->sp, arch->sp, -8);
	}
}
