/* Locates .gopclntab by its section, or by a search for its header where there is none. */
#include "elf/gotable.h"

#include <string.h>

#include "elf/dynamic.h"

#define FUNCTION_RECORD_BYTES 44 /* the fixed part of a _func, in the Go where it is longest */
#define MODULE_TEXT_AT 176	 /* the offset of `text` in runtime.moduledata */
#define SCAN_CHUNK_BYTES (1U << 20)
#define MAX_CANDIDATES 16

struct locator {
	const struct image *image;
	struct go_table *table;
	struct deltac_error *err;
	bool failed;
};

static bool has_known_magic(const struct go_header *header)
{
	return header->magic == GO_MAGIC_1_18 || header->magic == GO_MAGIC_1_20;
}

/* Reads and validates a header at vaddr. Returns the table's size, or 0 if it is not a table. */
static uint64_t table_size(const struct image *image, uint64_t vaddr, struct go_header *h)
{
	uint64_t file_off;
	uint64_t room = image_locate(image, vaddr, &file_off);
	uint32_t last_record;

	if (!image_peek(image, vaddr, h, sizeof(*h)) || !has_known_magic(h) || h->zero[0] ||
	    h->zero[1] || h->quantum != image->arch->instruction_align || h->pointer_size != 8 ||
	    h->names_at < sizeof(*h) || h->units_at <= h->names_at || h->files_at <= h->units_at ||
	    h->values_at <= h->files_at || h->functions_at <= h->values_at || !h->function_count ||
	    h->function_count > UINT32_MAX ||
	    !lies_within(h->functions_at, 8 * h->function_count + 4, room) ||
	    !image_peek(image, vaddr + h->functions_at + 8 * h->function_count - 4, &last_record,
			4))
		return 0;
	/* The function records follow their index in the same order, so the last ends the table. */
	return last_record < 8 * h->function_count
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
 * Returns a word of runtime.moduledata, or 0. That is found in the writable segments, after
 * relocation, by its first two words: the addresses of the header and of the function names.
 */
static uint64_t module_word(struct locator *l, uint64_t vaddr, const struct go_header *header,
			    size_t offset)
{
	const uint64_t beginning[2] = { vaddr, vaddr + header->names_at };
	const struct image *image = l->image;
	scoped_free rela_vec relocations = { 0 };
	scoped_free byte_vec data = { 0 };
	size_t segments = 0;
	uint64_t word = 0;

	l->failed = !dynamic_relocations(image, DT_RELA, DT_RELASZ, 0, &relocations, l->err);
	for (size_t i = 0; i < image->segment_count && !word && !l->failed; i++) {
		const Elf64_Phdr *segment = &image->segments[i];
		const uint8_t *module;

		if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_W) ||
		    !segment->p_filesz || segment->p_filesz > LIMIT_SECTION_BYTES ||
		    ++segments > MAX_CANDIDATES)
			continue;
		l->failed = !file_read_vec(image->file, segment->p_offset, segment->p_filesz, &data,
					   l->err);
		if (l->failed)
			break;
		apply_relocations(image, &relocations, segment->p_vaddr, &data);
		module = memmem(data.at, data.len, beginning, sizeof(beginning));
		if (module && lies_within(module - data.at, offset + 8, data.len))
			memcpy(&word, module + offset, sizeof(word));
	}
	return word;
}

uint64_t go_module_word(const struct image *image, const struct go_table *table, size_t offset)
{
	struct deltac_error ignored;

	return module_word(&(struct locator){ .image = image, .err = &ignored }, table->vaddr,
			   &table->header, offset);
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

	l->table->vaddr = vaddr;
	/* The header lacks the start of the code from Go 1.26 on, and after lld. */
	if (size && (scanned || !header->text_start))
		header->text_start = module_word(l, vaddr, header, MODULE_TEXT_AT);
	if (!size || !header->text_start)
		return l->failed;
	if (size > LIMIT_SECTION_BYTES)
		l->failed =
			!fail(l->err, DELTAC_TOO_LARGE, ".gopclntab is past the limit of %u MiB",
			      LIMIT_SECTION_BYTES >> 20);
	else
		l->failed = !image_read(l->image, (struct range){ vaddr, vaddr + size },
					&l->table->bytes, l->err);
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
	uint64_t budget = 2 * image->file->stat.st_size;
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
				if ((hit[-1] & 0xfe) == (GO_MAGIC_1_18 & 0xff) &&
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
	if (is_go && !table->bytes.len)
		table->problem =
			"its .gopclntab is damaged, or from a Go before 1.18 or after 1.26";
	return !l.failed;
}
