/* Parses runtime._func records and pcsp tables, as Go 1.18 and later write them. */
#include "golang/functions.h"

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

struct go_values go_values_at(const struct go_table *table, uint32_t values_at)
{
	return (struct go_values){
		.value = -1,
		.rest = cursor_from(cursor_over(table->bytes.at, table->bytes.len),
				    table->header.values_at + values_at),
		.quantum = table->header.quantum,
	};
}

/*
 * A table is a list of varint pairs: the change of the value, zigzag-coded, and the length of
 * the code in quanta. A change of 0 ends it, except in the first pair.
 */
bool go_values_next(struct go_values *values)
{
	uint64_t change = cursor_uleb(&values->rest), steps;

	if (!change && values->end)
		return false;
	steps = cursor_uleb(&values->rest);
	if (!steps || steps > UINT32_MAX)
		return cursor_fail(&values->rest);
	values->value += change & 1 ? -(int64_t)(uint32_t)(change / 2) - 1 : (uint32_t)(change / 2);
	values->end += steps * values->quantum;
	return true;
}

bool go_frame_sizes(const struct go_table *table, const struct go_function *function,
		    stretch_vec *stretches)
{
	struct go_values sizes = go_values_at(table, function->sizes_at);

	stretches->len = 0;
	while (go_values_next(&sizes)) {
		if (sizes.end > function->range.end - function->range.start ||
		    sizes.value < -GO_FRAME_MAX_BYTES || sizes.value > GO_FRAME_MAX_BYTES)
			cursor_fail(&sizes.rest);
		else if (!vec_push(stretches,
				   (struct go_stretch){ function->range.start + sizes.end,
							(int32_t)sizes.value }))
			return false;
	}
	if (sizes.rest.failed)
		stretches->len = 0;
	return true;
}
