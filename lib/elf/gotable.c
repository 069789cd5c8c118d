/* Locates .gopclntab by its section, or by a search for its header where there is none. */
#include "elf/gotable.h"

#include <string.h>

#include "elf/dynamic.h"

#define FUNCTION_RECORD_BYTES 44 /* the fixed part of a _func, in the Go where it is longest */
#define MODULE_TEXT_WORD 22	 /* `text` in runtime.moduledata */
#define SCAN_CHUNK_BYTES (1U << 20)
#define MAX_CANDIDATES 16

struct locator {
	const struct image *image;
	struct go_table *table;
	struct deltac_error *err;
	bool failed;
};

static bool is_known_magic(uint32_t magic)
{
	return magic == GO_MAGIC_1_2 || magic == GO_MAGIC_1_16 || magic == GO_MAGIC_1_18 ||
	       magic == GO_MAGIC_1_20;
}

/* Up to Go 1.15 the parts are mixed. The list ends with the offset of the files, which are last. */
static uint64_t mixed_table_size(const struct image *image, uint64_t vaddr, struct go_header *h)
{
	uint64_t list_end = go_header_list_at(h) + 16 * h->function_count + 8;
	uint32_t files_at;

	memset(&h->file_count, 0, sizeof(*h) - offsetof(struct go_header, file_count));
	if (!image_peek(image, vaddr + list_end, &files_at, 4) || files_at <= list_end)
		return 0;
	return h->units_at = files_at;
}

/* Reads and validates a header at vaddr. Returns the table's size, or 0 if it is not a table. */
static uint64_t table_size(const struct image *image, uint64_t vaddr, struct go_header *h)
{
	uint64_t file_off, list_bytes, word_bytes;
	uint64_t room = image_locate(image, vaddr, &file_off);
	uint32_t last_record;

	if (!image_peek(image, vaddr, h, sizeof(*h)) || !is_known_magic(h->magic) || h->zero[0] ||
	    h->zero[1] || h->quantum != image->arch->instruction_align || h->pointer_size != 8 ||
	    !h->function_count || h->function_count > UINT32_MAX)
		return 0;
	if (h->magic == GO_MAGIC_1_2) {
		uint64_t size = mixed_table_size(image, vaddr, h);

		return size <= room ? size : 0;
	}
	if (h->magic == GO_MAGIC_1_16) {
		memmove(&h->names_at, &h->text_start,
			sizeof(*h) - offsetof(struct go_header, names_at));
		h->text_start = 0;
	}
	word_bytes = go_header_is_old(h) ? 8 : 4;
	list_bytes = 2 * word_bytes * h->function_count;
	if (h->names_at < sizeof(*h) - (go_header_is_old(h) ? sizeof(h->text_start) : 0) ||
	    h->units_at <= h->names_at || h->files_at <= h->units_at ||
	    h->values_at <= h->files_at || h->functions_at <= h->values_at ||
	    !lies_within(h->functions_at, list_bytes + word_bytes, room) ||
	    !image_peek(image, vaddr + h->functions_at + list_bytes - word_bytes, &last_record, 4))
		return 0;
	/* The function records follow their index in the same order, so the last ends the table. */
	return last_record < list_bytes
		       ? 0
		       : MIN(h->functions_at + last_record + FUNCTION_RECORD_BYTES, room);
}

static void apply_relocations(const struct image *image, const rela_vec *relocations,
			      uint64_t vaddr, byte_vec *bytes)
{
	vec_each (rela, relocations)
		if (relocation_is_relative(image, rela) &&
		    lies_within(rela->r_offset - vaddr, 8, bytes->len))
			memcpy(bytes->at + (rela->r_offset - vaddr), &rela->r_addend, 8);
}

/*
 * runtime.moduledata begins with the table's address. That of the function names follows, or, up
 * to Go 1.15, two sizes and the address of the list of functions.
 */
static bool find_module_in(const byte_vec *data, const struct go_table *table,
			   struct go_module *module)
{
	const struct go_header *header = &table->header;
	const uint8_t *end = data->at + data->len;

	for (const uint8_t *at = data->at; (at = memmem(at, end - at, &table->vaddr, 8)); at++) {
		*module = (struct go_module){ 0 };
		memcpy(module, at, MIN(sizeof(*module), (size_t)(end - at)));
		if (header->magic == GO_MAGIC_1_2
			    ? module->words[3] == table->vaddr + go_header_list_at(header)
			    : module->words[1] == table->vaddr + header->names_at)
			return true;
	}
	return false;
}

/* Searches the writable segments, after relocation. */
static bool find_module(struct locator *l, const struct go_table *table, struct go_module *module)
{
	const struct image *image = l->image;
	scoped_free rela_vec relocations = { 0 };
	scoped_free byte_vec data = { 0 };
	size_t segments = 0;

	l->failed = !dynamic_relocations(image, DT_RELA, DT_RELASZ, 0, &relocations, l->err);
	for (size_t i = 0; i < image->segment_count && !l->failed; i++) {
		const Elf64_Phdr *segment = &image->segments[i];

		if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_W) ||
		    !segment->p_filesz || segment->p_filesz > LIMIT_SECTION_BYTES ||
		    ++segments > MAX_CANDIDATES)
			continue;
		l->failed = !file_read_vec(image->file, segment->p_offset, segment->p_filesz, &data,
					   l->err);
		if (l->failed)
			break;
		apply_relocations(image, &relocations, segment->p_vaddr, &data);
		if (find_module_in(&data, table, module))
			return true;
	}
	return false;
}

bool go_module_read(const struct image *image, const struct go_table *table,
		    struct go_module *module)
{
	struct deltac_error ignored;

	return find_module(&(struct locator){ .image = image, .err = &ignored }, table, module);
}

static bool read_table(const struct locator *l, uint64_t size)
{
	struct go_table *table = l->table;
	scoped_free rela_vec relocations = { 0 };

	if (size > LIMIT_SECTION_BYTES)
		return fail(l->err, DELTAC_TOO_LARGE, ".gopclntab is past the limit of %u MiB",
			    LIMIT_SECTION_BYTES >> 20);
	if (!image_read(l->image, (struct range){ table->vaddr, table->vaddr + size },
			&table->bytes, l->err) ||
	    (go_header_is_old(&table->header) &&
	     !dynamic_relocations(l->image, DT_RELA, DT_RELASZ, 0, &relocations, l->err)))
		return false;
	apply_relocations(l->image, &relocations, table->vaddr, &table->bytes);
	return true;
}

/*
 * Returns true if the search is over, because the table was read or l->failed is set. A table
 * that a scan has found may belong to an embedded Go program, so it counts only if a moduledata
 * points to it.
 */
static bool try_table(struct locator *l, uint64_t vaddr, bool scanned)
{
	struct go_header *header = &l->table->header;
	uint64_t size = table_size(l->image, vaddr, header);
	bool is_old = go_header_is_old(header);
	struct go_module module;

	l->table->vaddr = vaddr;
	if (!size)
		return false;
	/* The header lacks the start of the code from Go 1.26 on, and after lld. */
	if (scanned || (!is_old && !header->text_start)) {
		if (!find_module(l, l->table, &module))
			return l->failed;
		if (!is_old && !(header->text_start = module.words[MODULE_TEXT_WORD]))
			return false;
	}
	l->failed = !read_table(l, size);
	return true;
}

/*
 * Searches the loadable segments for a header, by its bytes 1 to 7: byte 0 varies with Go's
 * version. The budget bounds the work on a file whose segments overlap.
 */
static void scan_for_table(struct locator *l)
{
	const struct image *image = l->image;
	const uint8_t pattern[] = { 0xff, 0xff, 0xff, 0, 0, image->arch->instruction_align, 8 };
	uint64_t budget = 2 * file_size(image->file);
	scoped_free byte_vec chunk = { 0 };
	size_t candidates = 0;

	for (size_t i = 0; i < image->segment_count; i++) {
		const Elf64_Phdr *segment = &image->segments[i];

		/* Headers and chunks are 8-byte aligned, so no pattern spans two chunks. */
		for (uint64_t at = -segment->p_vaddr % 8;
		     segment->p_type == PT_LOAD && at < segment->p_filesz; at += chunk.len) {
			const uint8_t *hit;

			l->failed = !file_read_vec(image->file, segment->p_offset + at,
						   MIN(segment->p_filesz - at, SCAN_CHUNK_BYTES),
						   &chunk, l->err);
			if (l->failed || chunk.len > budget)
				return;
			budget -= chunk.len;
			for (size_t from = 1; (hit = memmem(chunk.at + from, chunk.len - from,
							    pattern, sizeof(pattern)));
			     from = hit - chunk.at + 1) {
				if (is_known_magic(0xffffff00 | hit[-1]) &&
				    (++candidates > MAX_CANDIDATES ||
				     try_table(l, segment->p_vaddr + at + (hit - 1 - chunk.at),
					       true)))
					return;
			}
		}
	}
}

static bool has_go_note(const struct image *image)
{
	for (size_t i = 0; i < MIN(image->segment_count, MAX_CANDIDATES); i++) {
		char note[16];

		if (image->segments[i].p_type == PT_NOTE &&
		    image_peek(image, image->segments[i].p_vaddr, note, sizeof(note)) &&
		    memcmp(note + 12, "Go\0", 4) == 0)
			return true;
	}
	return false;
}

bool go_table_read(const struct image *image, bool has_cfi, struct go_table *table,
		   struct deltac_error *err)
{
	struct locator l = { image, table, err, false };
	const Elf64_Shdr *own = NULL;
	bool is_go = false;

	for (size_t i = 1; i < image->section_count; i++) {
		const Elf64_Shdr *section = image_section_at(image, i);
		const char *name = image_section_name(image, section);

		if (strcmp(name, ".gopclntab") == 0 || strcmp(name, ".data.rel.ro.gopclntab") == 0)
			own = section;
		is_go |= own || strcmp(name, ".go.buildinfo") == 0;
	}
	if (own && own->sh_size)
		try_table(&l, own->sh_addr, false);
	else if (is_go || image->section_count <= 1 || (!has_cfi && has_go_note(image)))
		scan_for_table(&l);
	table->is_go = is_go || table->bytes.len;
	return !l.failed;
}
