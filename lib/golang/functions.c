/* Parses runtime._func records and pcsp tables, as Go 1.18 and later write them. */
#include "golang/functions.h"

#include "base/cursor.h"

/* Offsets in runtime._func. */
#define NAME_AT 4
#define SIZES_AT 16
#define NAME_MAX_BYTES 4096

bool go_function_at(const struct go_table *table, size_t index, struct go_function *function)
{
	const struct go_header *header = &table->header;
	struct cursor all = cursor_over(table->bytes.at, table->bytes.len);
	struct cursor list = cursor_from(all, header->functions_at + 8 * index);
	uint32_t entry = cursor_u32(&list);
	struct cursor record = cursor_from(all, header->functions_at + cursor_u32(&list));
	struct cursor field = cursor_from(record, NAME_AT);
	struct cursor name = cursor_from(all, header->names_at + cursor_u32(&field));

	function->range.start = header->text_start + entry;
	function->range.end = header->text_start + cursor_u32(&list);
	name = cursor_cut(&name, MIN(cursor_left(&name), NAME_MAX_BYTES));
	function->name = cursor_string(&name);
	field = cursor_from(record, SIZES_AT);
	function->sizes_at = cursor_u32(&field);
	/* Go 1.20 added a 4-byte field before the flags. */
	field = cursor_from(record, header->magic == GO_MAGIC_1_18 ? 37 : 41);
	function->flags = cursor_u8(&field);
	return !list.failed && !field.failed && cursor_u32(&record) == entry &&
	       function->range.start <= function->range.end;
}

/*
 * A pcsp table is a list of varint pairs: the change of the size, zigzag-coded and starting
 * from -1, and the length of the code in quanta. A change of 0 ends it, except in the first
 * pair.
 */
bool go_frame_sizes(const struct go_table *table, const struct go_function *function,
		    stretch_vec *stretches)
{
	struct cursor c = cursor_from(cursor_over(table->bytes.at, table->bytes.len),
				      table->header.values_at + function->sizes_at);
	uint64_t at = function->range.start;
	int64_t size = -1;

	stretches->len = 0;
	for (uint64_t change; (change = cursor_uleb(&c)) || !stretches->len;) {
		uint64_t steps = cursor_uleb(&c);

		size += change & 1 ? -(int64_t)(uint32_t)(change / 2) - 1 : (uint32_t)(change / 2);
		if (!steps || steps > (function->range.end - at) / table->header.quantum ||
		    size < -GO_FRAME_MAX_BYTES || size > GO_FRAME_MAX_BYTES) {
			cursor_fail(&c);
			break;
		}
		at += steps * table->header.quantum;
		if (!vec_push(stretches, (struct go_stretch){ at, (int32_t)size }))
			return false;
	}
	if (c.failed)
		stretches->len = 0;
	return true;
}
