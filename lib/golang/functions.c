/* Parses runtime._func records and pcsp tables. */
#include "golang/functions.h"

/* Offsets in runtime._func, from the end of its first field. */
#define SIZES_AT 12
#define FLAGS_AT_1_18 33
#define FLAGS_AT_1_20 37
#define NAME_MAX_BYTES 4096

const char *go_name_at(const struct go_table *table, uint32_t offset)
{
	const struct go_header *header = &table->header;
	struct cursor names = cursor_from(cursor_over(table->bytes.at, header->units_at),
					  header->names_at + offset);

	if (names.failed || (offset && header->magic != GO_MAGIC_1_2 && names.at[-1]))
		return NULL;
	names = cursor_cut(&names, MIN(cursor_left(&names), NAME_MAX_BYTES));
	return *cursor_string(&names) ? (const char *)table->bytes.at + header->names_at + offset
				      : NULL;
}

bool go_function_at(const struct go_table *table, size_t index, struct go_function *function)
{
	const struct go_header *header = &table->header;
	size_t word_bytes = go_header_is_old(header) ? 8 : 4;
	struct cursor all = cursor_over(table->bytes.at, table->bytes.len);
	struct cursor list = cursor_from(all, go_header_list_at(header) + 2 * word_bytes * index);
	uint64_t entry = cursor_uint(&list, word_bytes);
	struct cursor record =
		cursor_from(all, header->functions_at + cursor_uint(&list, word_bytes));
	bool is_own_record = cursor_uint(&record, word_bytes) == entry;
	struct cursor field = record;

	function->range.start = header->text_start + entry;
	function->range.end = header->text_start + cursor_uint(&list, word_bytes);
	function->name = go_name_at(table, cursor_u32(&field)) ?: "";
	field = cursor_from(record, SIZES_AT);
	function->sizes_at = cursor_u32(&field);
	function->flags = GO_FLAGS_UNKNOWN;
	if (!go_header_is_old(header)) {
		field = cursor_from(record,
				    header->magic == GO_MAGIC_1_18 ? FLAGS_AT_1_18 : FLAGS_AT_1_20);
		function->flags = cursor_u8(&field);
	}
	return !list.failed && !field.failed && is_own_record &&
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

/* A function is entered without a frame, and sp moves by whole words. */
static bool are_frame_sizes(const stretch_vec *stretches, bool *has_frame)
{
	vec_each (stretch, stretches) {
		if (stretch->size % 8)
			return false;
		*has_frame |= stretch->size != 0;
	}
	return stretches->len && !stretches->at->size;
}

bool go_table_is_sound(const struct image *image, const struct go_table *table)
{
	scoped_free stretch_vec stretches = { 0 };
	size_t sound = 0, unsound = 0;
	bool has_frame = false;

	if (!table->bytes.len)
		return false;
	for (size_t i = 0; i < table->header.function_count; i += go_sample_step(table)) {
		struct go_function function;

		if (!go_function_at(table, i, &function) || !*function.name ||
		    !image_code_at(image, function.range.start))
			unsound++;
		else if (function.sizes_at)
			++*(go_frame_sizes(table, &function, &stretches) &&
					    are_frame_sizes(&stretches, &has_frame)
				    ? &sound
				    : &unsound);
	}
	return has_frame && sound >= 3 * unsound;
}
