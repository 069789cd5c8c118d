/*
 * Reads a runtime._func's pcfile and pcln tables, and its tree of inlined calls. An entry of
 * that tree names the inlined function, and gives an address whose line is that of the call.
 */
#include "symbols/go_lines.h"

#include "base/cursor.h"
#include "golang/functions.h"

#define PCDATA_INLINE_INDEX 2
#define FUNCDATA_INLINE_TREE 3
/* moduledata.gofunc is word 38 in Go 1.18, 40 from 1.20, and 43 in 1.27. */
#define FIRST_FUNCDATA_WORD 36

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
	uint32_t call_bytes, call_name_at, call_site_at; /* of a runtime.inlinedCall */
};

static const struct go_version *version_of(const struct go_table *table)
{
	static const struct go_version go_1_18 = { 40, 20, 12, 16 };
	static const struct go_version go_1_20 = { 44, 16, 4, 8 };

	return table->header.magic == GO_MAGIC_1_18 ? &go_1_18 : &go_1_20;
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

static const char *file_name_at(const struct go_table *table, uint32_t offset)
{
	const struct go_header *header = &table->header;
	struct cursor c = cursor_from(cursor_over(table->bytes.at, header->values_at),
				      header->files_at + offset);
	const char *text = c.failed || (offset && c.at[-1]) ? "" : cursor_string(&c);

	return *text ? text : NULL;
}

static uint64_t record_at_index(const struct go_table *table, uint64_t index)
{
	uint64_t list_at = table->header.functions_at;

	return list_at + word_at(table, list_at + 8 * index + 4);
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
	return record_at_index(table, low);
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

/* The bytes of code that a pc-value table covers; 0 if it is damaged. */
static uint64_t covered_bytes(const struct go_table *table, uint32_t values_at)
{
	struct go_values values = go_values_at(table, values_at);

	while (values_at && go_values_next(&values))
		continue;
	return values.rest.failed ? 0 : values.end;
}

static struct source_frame place_at(const struct go_table *table, const struct go_record *record,
				    uint64_t offset)
{
	int32_t file = value_at(table, record->files_at, offset);
	int32_t line = value_at(table, record->lines_at, offset);
	uint64_t slot = table->header.units_at + 4 * ((uint64_t)record->first_file + file);

	return (struct source_frame){
		.source = file < 0 || slot >= table->header.files_at
				  ? NULL
				  : file_name_at(table, word_at(table, slot)),
		.line = MAX(line, 0),
	};
}

/* A function that has lines. */
struct go_lined {
	struct go_record record;
	uint32_t indices_at; /* its pc-value table of indices into the tree; 0 if it has none */
	uint32_t tree;	     /* of inlined calls, from moduledata.gofunc */
};

/* The table also lists the C functions that Go's linker has linked, without lines. */
static bool read_function(const struct go_lines *lines, uint64_t record_at, struct go_lined *f)
{
	const struct go_table *table = lines->table;
	uint64_t pcdata = table->vaddr + record_at + version_of(table)->record_bytes;
	struct cursor c = part_at(table, record_at);
	const void *bytes = cursor_take(&c, sizeof(f->record));
	uint8_t count;

	if (!record_at || !bytes)
		return false;
	*f = (struct go_lined){ .tree = UINT32_MAX };
	memcpy(&f->record, bytes, sizeof(f->record));
	/* The last record's arrays lie past table->bytes. */
	if (f->record.pcdata_count > PCDATA_INLINE_INDEX &&
	    image_peek(lines->image, pcdata + 4UL * PCDATA_INLINE_INDEX, &f->indices_at, 4) &&
	    image_peek(lines->image, pcdata - 1, &count, 1) && count > FUNCDATA_INLINE_TREE)
		image_peek(lines->image,
			   pcdata + 4 * ((uint64_t)f->record.pcdata_count + FUNCDATA_INLINE_TREE),
			   &f->tree, 4);
	return f->record.lines_at;
}

struct go_call {
	const char *name;
	uint32_t site; /* an offset into the function, whose line is that of the call */
};

/*
 * Reads an entry of the tree. False unless it has a whole name, and its site lies in the function
 * and in a call that comes earlier in the tree, or in none.
 */
static bool read_call(const struct go_lines *lines, const struct go_lined *f, int32_t index,
		      struct go_call *call)
{
	const struct go_table *table = lines->table;
	const struct go_version *version = version_of(table);
	uint32_t fields[5];

	if (!lines->funcdata || f->tree == UINT32_MAX ||
	    !image_peek(lines->image,
			lines->funcdata + f->tree + (uint64_t)index * version->call_bytes, fields,
			version->call_bytes))
		return false;
	call->name = go_name_at(table, fields[version->call_name_at / 4]);
	call->site = fields[version->call_site_at / 4];
	return call->name && value_at(table, f->record.lines_at, call->site) >= 0 &&
	       value_at(table, f->indices_at, call->site) < index;
}

/* True if lines->funcdata leads to sound calls in a sample of the functions. */
static bool has_sound_trees(const struct go_lines *lines)
{
	const struct go_table *table = lines->table;
	bool has_site = false; /* zeros would pass for calls */
	size_t tolerated = 2;
	struct go_call call;
	struct go_lined f;

	for (size_t i = 0; i < table->header.function_count; i += go_sample_step(table)) {
		struct go_values indices;

		if (!read_function(lines, record_at_index(table, i), &f) || !f.indices_at)
			continue;
		indices = go_values_at(table, f.indices_at);
		for (size_t left = 8; left && go_values_next(&indices); left--) {
			if (indices.value < 0)
				continue;
			if (read_call(lines, &f, (int32_t)indices.value, &call))
				has_site |= call.site != 0;
			else if (tolerated--)
				break;
			else
				return false;
		}
	}
	return has_site;
}

/* In most of a sample, the tables of files and lines must cover what that of frame sizes does. */
static bool has_sound_lines(const struct go_lines *lines)
{
	const struct go_table *table = lines->table;
	size_t sound = 0, count = 0;
	struct go_lined f;

	for (size_t i = 0; i < table->header.function_count; i += go_sample_step(table)) {
		uint64_t size;

		if (!read_function(lines, record_at_index(table, i), &f))
			continue;
		size = covered_bytes(table, f.record.sizes_at);
		count++;
		sound += covered_bytes(table, f.record.files_at) == size &&
			 covered_bytes(table, f.record.lines_at) == size &&
			 place_at(table, &f.record, 0).source;
	}
	return 4 * sound >= 3 * count;
}

void go_lines_init(struct go_lines *lines, const struct image *image, const struct go_table *table)
{
	struct go_module module;

	*lines = (struct go_lines){ .image = image, .table = table };
	lines->has_lines =
		table->bytes.len && !go_header_is_old(&table->header) && has_sound_lines(lines);
	if (!lines->has_lines || !go_module_read(image, table, &module))
		return;
	/*
	 * Releases move the field and keep the magic number, so it is
	 * known by what it points to.
	 */
	for (size_t i = FIRST_FUNCDATA_WORD; i < ARRAY_LEN(module.words); i++) {
		lines->funcdata = module.words[i];
		if (has_sound_trees(lines))
			return;
	}
	lines->funcdata = 0;
}

static bool add_frame(const struct go_table *table, const struct go_record *record, uint64_t offset,
		      const char *name, source_frame_vec *frames)
{
	struct source_frame frame = place_at(table, record, offset);

	frame.function = frame.system_name = name;
	return vec_push(frames, frame);
}

bool go_lines_find(struct go_lines *lines, uint64_t vaddr, source_frame_vec *frames)
{
	const struct go_table *table = lines->table;
	size_t before = frames->len;
	struct go_call call;
	struct go_lined f;
	uint64_t offset;

	if (!lines->has_lines) {
		lines->has_missed =
			table->is_go && (!table->bytes.len || !go_header_is_old(&table->header));
		return true;
	}
	lines->has_missed = false;
	if (!read_function(lines, find_record(table, vaddr), &f))
		return true;
	offset = vaddr - table->header.text_start - f.record.entry;
	for (int32_t index; (index = value_at(table, f.indices_at, offset)) >= 0;
	     offset = call.site) {
		/* The line is the inlined function's, so it must not be lent to the caller. */
		if (!read_call(lines, &f, index, &call)) {
			lines->has_missed = true;
			frames->len = before;
			return true;
		}
		if (frames->len - before < MAX_INLINE_DEPTH &&
		    !add_frame(table, &f.record, offset, call.name, frames))
			return false;
	}
	return add_frame(table, &f.record, offset, go_name_at(table, f.record.name), frames);
}
