/*
 * Compares sections of code, which a debug file keeps the headers of. Segments serve only for a
 * binary without sections, since patchelf adds, splits and extends them.
 */
#include "elf/code_layout.h"

#include <inttypes.h>

#define SMALLEST_PAGE_BYTES 4096

static uint64_t size_of(struct range range)
{
	return range.end - range.start;
}

static void add_section(struct code_layout *layout, const Elf64_Shdr *section)
{
	struct range range = { section->sh_addr, section->sh_addr + section->sh_size }, other;

	if (!section_is_code(section))
		return;
	if (layout->count && size_of(range) > size_of(layout->sections[0])) {
		other = layout->sections[0];
		layout->sections[0] = range;
		range = other;
	}
	if (layout->count < ARRAY_LEN(layout->sections))
		layout->sections[layout->count++] = range;
}

static void add_segment(struct code_layout *layout, const Elf64_Phdr *segment)
{
	if (segment->p_type == PT_LOAD && segment->p_flags & PF_X)
		layout->segments_end =
			MAX(layout->segments_end, segment->p_vaddr + segment->p_memsz);
}

struct code_layout code_layout_of(const struct image *image)
{
	struct code_layout layout = { 0 };

	for (size_t i = 1; i < image->section_count; i++)
		add_section(&layout, &image->sections[i]);
	for (size_t i = 0; i < image->segment_count; i++)
		add_segment(&layout, &image->segments[i]);
	return layout;
}

struct code_layout code_layout_of_elf(Elf *elf)
{
	struct code_layout layout = { 0 };
	GElf_Shdr section;
	GElf_Phdr segment;

	for (Elf_Scn *at = NULL; (at = elf_nextscn(elf, at)) && gelf_getshdr(at, &section);)
		add_section(&layout, &section);
	for (int i = 0; gelf_getphdr(elf, i, &segment); i++)
		add_segment(&layout, &segment);
	return layout;
}

static bool has_section(const struct image *binary, uint64_t vaddr, uint64_t size)
{
	for (size_t i = 1; i < binary->section_count; i++)
		if (section_is_code(&binary->sections[i]) && binary->sections[i].sh_addr == vaddr &&
		    binary->sections[i].sh_size == size)
			return true;
	return false;
}

static bool has_code(const struct image *binary, uint64_t vaddr, uint64_t size)
{
	const struct range *code = image_code_at(binary, vaddr);

	return code && size <= code->end - vaddr;
}

/* The first of the debug file's sections that the binary lacks at this shift, or NULL. */
static const struct range *find_misfit(const struct code_layout *debug, const struct image *binary,
				       bool by_sections, uint64_t shift)
{
	for (const struct range *r = debug->sections; r < debug->sections + debug->count; r++)
		if (!(by_sections ? has_section : has_code)(binary, r->start + shift, size_of(*r)))
			return r;
	return NULL;
}

bool code_layout_fit(const struct code_layout *debug, const struct image *binary, uint64_t *shift,
		     struct deltac_error *err)
{
	const struct code_layout own = code_layout_of(binary);
	const struct range *misfit;

	*shift = 0;
	if (own.count && !find_misfit(debug, binary, true, 0))
		return true;
	if (own.count)
		*shift = own.sections[0].start - debug->sections[0].start;
	else if (debug->segments_end)
		*shift = own.segments_end - debug->segments_end;
	if (!own.count && *shift % SMALLEST_PAGE_BYTES)
		return fail(err, DELTAC_MISMATCH,
			    "its layout does not fit: its executable segment has another size");
	misfit = find_misfit(debug, binary, own.count, *shift);
	return !misfit || fail(err, DELTAC_MISMATCH,
			       "its layout does not fit: the binary has no match for its %" PRIu64
			       " bytes of code at 0x%" PRIx64,
			       size_of(*misfit), misfit->start);
}
