/*
 * Reads a runtime._func's pcfile and pcln tables, and its tree of inlined calls. An entry of
 * that tree names the inlined function, and gives an address whose line is that of the call.
 */
#include "symbols/go_lines.h"

#include "base/cursor.h"
#include "golang/functions.h"

#define PCDATA_INLINE_INDEX 2
#define FUNCDATA_INLINE_TREE 3

/* runtime._func, up to the part that Go 1.20 has changed. */
struct go_record {
	uint32_t entry, name, arguments, defer_return;
	uint32_t sizes_at, files_at, lines_at;
	uint32_t pcdata_count;
	uint32_t first_file; /* of its compilation unit, in the table of units */
};

/* Offsets that differ between Go 1.18 and 1.20. */
struct go_version {
	uint32_t record_bytes; /* it ends with the count of funcdata; the pcdata follow */
	uint32_t module_funcdata_at;
	uint32_t call_bytes, call_name_at, call_site_at; /* of a runtime.inlinedCall */
};

static const struct go_version *version_of(const struct go_table *table)
{
	static const struct go_version go_1_18 = { 40, 304, 20, 12, 16 };
	static const struct go_version go_1_20 = { 44, 320, 16, 4, 8 };

	return table->header.magic == GO_MAGIC_1_18 ? &go_1_18 : &go_1_20;
}

void go_lines_init(struct go_lines *lines, const struct image *image, const struct go_table *table)
{
	*lines = (struct go_lines){ image, table, 0 };
	if (table->bytes.len)
		lines->funcdata =
			go_module_word(image, table, version_of(table)->module_funcdata_at);
}

static struct cursor part_at(const struct go_table *table, uint64_t offset)
{
	return cursor_from(cursor_over(table->bytes.at, table->bytes.len), offset);
}

static uint32_t word_at(const struct go_table *table, uint64_t offset)
{
	struct cursor c = part_at(table, offset);

	return cursor_u32(&c);
}

static const char *text_at(const struct go_table *table, uint64_t offset)
{
	struct cursor c = part_at(table, offset);
	const char *text = cursor_string(&c);

	return *text ? text : NULL;
}

/* The offset of the record of the function that holds an address, or 0. */
static uint64_t find_record(const struct go_table *table, uint64_t vaddr)
{
	const struct go_header *header = &table->header;
	uint64_t offset = vaddr - header->text_start, low = 0, high = header->function_count;

	if (offset < word_at(table, header->functions_at) ||
	    offset >= word_at(table, header->functions_at + 8 * high))
		return 0;
	while (high - low > 1) {
		uint64_t middle = (low + high) / 2;

		*(word_at(table, header->functions_at + 8 * middle) <= offset ? &low : &high) =
			middle;
	}
	return header->functions_at + word_at(table, header->functions_at + 8 * low + 4);
}

/* The value of a pc-value table at an offset into the function, or -1. */
static int32_t value_at(const struct go_table *table, uint32_t values_at, uint64_t offset)
{
	struct go_values values = go_values_at(table, values_at);

	while (values_at && go_values_next(&values))
		if (offset < values.end)
			return (int32_t)values.value;
	return -1;
}

static struct source_frame place_at(const struct go_table *table, const struct go_record *record,
				    uint64_t offset)
{
	const struct go_header *header = &table->header;
	int32_t file = value_at(table, record->files_at, offset);
	int32_t line = value_at(table, record->lines_at, offset);
	uint32_t name =
		word_at(table, header->units_at + 4 * ((uint64_t)record->first_file + file));

	return (struct source_frame){
		.source = file < 0 || name == UINT32_MAX ? NULL
							 : text_at(table, header->files_at + name),
		.line = MAX(line, 0),
	};
}

/* The address of the function's tree of inlined calls, or 0; and its table of indices into that. */
static uint64_t find_tree(const struct go_lines *lines, uint64_t record_at,
			  const struct go_record *record, uint32_t *indices_at)
{
	uint64_t pcdata = lines->table->vaddr + record_at + version_of(lines->table)->record_bytes;
	uint32_t tree;
	uint8_t count;

	if (!lines->funcdata || record->pcdata_count <= PCDATA_INLINE_INDEX ||
	    !image_peek(lines->image, pcdata - 1, &count, 1) || count <= FUNCDATA_INLINE_TREE ||
	    !image_peek(lines->image, pcdata + 4UL * PCDATA_INLINE_INDEX, indices_at, 4) ||
	    !image_peek(lines->image,
			pcdata + 4 * ((uint64_t)record->pcdata_count + FUNCDATA_INLINE_TREE), &tree,
			4))
		return 0;
	return tree == UINT32_MAX ? 0 : lines->funcdata + tree;
}

static bool add_frame(const struct go_table *table, const struct go_record *record, uint64_t offset,
		      uint32_t name, source_frame_vec *frames)
{
	struct source_frame frame = place_at(table, record, offset);

	frame.function = frame.system_name = text_at(table, table->header.names_at + name);
	return vec_push(frames, frame);
}

bool go_lines_find(const struct go_lines *lines, uint64_t vaddr, source_frame_vec *frames)
{
	const struct go_table *table = lines->table;
	const struct go_version *version = version_of(table);
	uint64_t record_at = table->bytes.len ? find_record(table, vaddr) : 0, offset, tree;
	struct cursor c = part_at(table, record_at);
	const void *bytes = cursor_take(&c, sizeof(struct go_record));
	struct go_record record;
	uint32_t indices_at = 0;

	if (!record_at || !bytes)
		return true;
	memcpy(&record, bytes, sizeof(record));
	/* The table also lists the C functions that Go's linker has linked, without lines. */
	if (!record.lines_at)
		return true;
	offset = vaddr - table->header.text_start - record.entry;
	tree = find_tree(lines, record_at, &record, &indices_at);
	for (unsigned int depth = 0; tree && depth < MAX_INLINE_DEPTH; depth++) {
		int32_t index = value_at(table, indices_at, offset);
		uint32_t call[5];

		if (index < 0 ||
		    !image_peek(lines->image, tree + (uint64_t)index * version->call_bytes, call,
				version->call_bytes))
			break;
		if (!add_frame(table, &record, offset, call[version->call_name_at / 4], frames))
			return false;
		offset = call[version->call_site_at / 4];
	}
	return add_frame(table, &record, offset, record.name, frames);
}
