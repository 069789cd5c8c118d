/*
 * Looks for signs that a mapping is of another file: in its program headers, its notes and its
 * constants. It works by file offset, so that it serves any mapping of the file.
 */
#include "process/evidence.h"

#include "elf/dynamic.h"
#include "elf/notes.h"

#define MAX_TABLE_BYTES (256U << 10)

struct comparison {
	const struct image *image;
	const struct mapping *mapping;
	memory_reader *read;
	void *context;
};

static bool read_mapped(const struct comparison *c, uint64_t file_off, void *to, size_t size)
{
	const struct mapping *mapping = c->mapping;

	return lies_within(file_off - mapping->file_off, size, mapping->end - mapping->start) &&
	       c->read(c->context, mapping->start + (file_off - mapping->file_off), to, size);
}

static bool has_code_segment(const struct image *image, const Elf64_Phdr *theirs)
{
	for (size_t i = 0; i < image->segment_count; i++) {
		const Elf64_Phdr *ours = &image->segments[i];

		if (segment_is_code(ours) && ours->p_offset == theirs->p_offset &&
		    ours->p_vaddr == theirs->p_vaddr && ours->p_filesz == theirs->p_filesz)
			return true;
	}
	return false;
}

static bool layout_differs(const struct comparison *c)
{
	Elf64_Phdr segment;
	Elf64_Ehdr header;

	if (!read_mapped(c, 0, &header, sizeof(header)) ||
	    memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
		return false;
	for (size_t i = 0;
	     i < header.e_phnum &&
	     read_mapped(c, header.e_phoff + i * sizeof(segment), &segment, sizeof(segment));
	     i++)
		if (segment_is_code(&segment) && !has_code_segment(c->image, &segment))
			return true;
	return false;
}

static bool holds_build_id(struct cursor notes, uint64_t align)
{
	struct build_id id;
	struct note note;

	if (notes_build_id(notes, align, &id))
		return true;
	/* Go's linker pads the name "Go" to four bytes. */
	return note_next(&notes, align, &note) && cursor_left(&note.owner) == 4 &&
	       memcmp(note.owner.at, "Go\0", 4) == 0;
}

static void compare_notes(struct evidence *evidence, const struct comparison *c,
			  const Elf64_Phdr *segment)
{
	size_t size = MIN(segment->p_filesz, MIN_PAGE_BYTES);
	uint8_t ours[MIN_PAGE_BYTES], theirs[MIN_PAGE_BYTES];
	struct deltac_error ignored;
	uint64_t file_off;

	if (!image_locate(c->image, segment->p_vaddr, &file_off) || file_off != segment->p_offset ||
	    !read_mapped(c, file_off, theirs, size) ||
	    !image_read_at(c->image, file_off, ours, size, &ignored))
		return;
	if (memcmp(ours, theirs, size) != 0)
		evidence->notes_differ = true;
	else if (holds_build_id(cursor_over(ours, size), segment->p_align))
		evidence->has_same_id = true;
}

/* Compares those of the file's bytes from `start` on that lie in a read-only segment. */
static bool constants_differ(const struct comparison *c, const Elf64_Phdr *segment, uint64_t start,
			     uint64_t size)
{
	uint64_t end = MIN(start + size, segment->p_offset + segment->p_filesz);
	uint8_t ours[MIN_PAGE_BYTES], theirs[MIN_PAGE_BYTES];
	struct deltac_error ignored;

	for (uint64_t at = MAX(start, segment->p_offset), step; at < end; at += step) {
		step = MIN(end - at, MIN_PAGE_BYTES - at % MIN_PAGE_BYTES);
		if (!read_mapped(c, at, theirs, step) ||
		    !image_read_at(c->image, at, ours, step, &ignored))
			continue;
		for (size_t i = 0; i < step; i++)
			if (ours[i] != theirs[i] &&
			    !image_code_at(c->image,
					   segment->p_vaddr + (at + i - segment->p_offset)))
				return true;
	}
	return false;
}

void evidence_add(struct evidence *evidence, const struct image *image,
		  const struct mapping *mapping, memory_reader *read, void *context)
{
	const struct comparison c = { image, mapping, read, context };
	const Elf64_Phdr *tables = image_segment(image, PT_GNU_EH_FRAME);

	evidence->layout_differs |= layout_differs(&c);
	for (size_t i = 0; i < image->segment_count; i++)
		if (image->segments[i].p_type == PT_NOTE)
			compare_notes(evidence, &c, &image->segments[i]);
	if (evidence->has_same_id || dynamic_value(image, DT_FLAGS) & DF_TEXTREL)
		return;
	/* The ELF header is left out, since strip changes it. */
	for (size_t i = 0; i < image->segment_count; i++) {
		const Elf64_Phdr *segment = &image->segments[i];

		if (segment->p_type == PT_LOAD && !(segment->p_flags & PF_W))
			evidence->constants_differ |=
				constants_differ(&c, segment, sizeof(Elf64_Ehdr),
						 MIN_PAGE_BYTES - sizeof(Elf64_Ehdr)) ||
				(tables &&
				 constants_differ(&c, segment, tables->p_offset, MAX_TABLE_BYTES));
	}
}
