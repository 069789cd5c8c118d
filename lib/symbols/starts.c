/*
 * Searches the table of .eh_frame_hdr. That may be missing or omit FDEs, and has none of
 * .debug_frame, so after a miss all FDEs are listed.
 */
#include "symbols/starts.h"

#include <dwarf.h>
#include <stddef.h>

#include "ehframe/records.h"

/* .eh_frame_hdr as linkers write it. The entries count from its own address. */
struct search_table {
	uint8_t version, encodings[3];
	int32_t eh_frame;
	uint32_t count;
	struct {
		int32_t start, fde;
	} entries[];
};

void starts_free(struct starts *starts)
{
	vec_free(&starts->header);
	vec_free(&starts->fdes);
}

static void read_header(struct starts *starts, const Elf64_Phdr *segment)
{
	static const uint8_t usual[] = { 1, DW_EH_PE_pcrel | DW_EH_PE_sdata4, DW_EH_PE_udata4,
					 DW_EH_PE_datarel | DW_EH_PE_sdata4 };
	const struct search_table *table;
	struct deltac_error ignored;

	starts->tried_header = true;
	if (!segment || segment->p_filesz < sizeof(*table) ||
	    segment->p_filesz > LIMIT_SECTION_BYTES ||
	    !image_read_vec_at(starts->image, segment->p_offset, segment->p_filesz, &starts->header,
			       &ignored) ||
	    memcmp(table = (const void *)starts->header.at, usual, sizeof(usual)) != 0 ||
	    table->count > (starts->header.len - sizeof(*table)) / sizeof(*table->entries))
		vec_free(&starts->header);
}

static bool find_by_header(struct starts *starts, uint64_t vaddr, uint64_t *start)
{
	const Elf64_Phdr *segment = image_segment(starts->image, PT_GNU_EH_FRAME);
	const struct search_table *table;
	struct usual_header fde;
	uint64_t found, fde_at;
	size_t low = 0;

	if (!starts->tried_header)
		read_header(starts, segment);
	table = (const void *)starts->header.at;
	for (size_t high = table ? table->count : 0; low < high;) {
		size_t middle = low + (high - low) / 2;

		if (segment->p_vaddr + table->entries[middle].start <= vaddr)
			low = middle + 1;
		else
			high = middle;
	}
	if (!low)
		return false;
	found = segment->p_vaddr + table->entries[low - 1].start;
	fde_at = segment->p_vaddr + table->entries[low - 1].fde;
	/* If the FDE's start agrees with the table's, it has the usual encoding. */
	if (!image_peek(starts->image, fde_at, &fde, sizeof(fde)) ||
	    fde_at + offsetof(struct usual_header, start) + fde.start != found || fde.size <= 0 ||
	    vaddr - found >= (uint64_t)fde.size || !image_code_at(starts->image, found))
		return false;
	*start = found;
	return true;
}

static void list_fdes(struct starts *starts)
{
	scoped(frames_free) frame_vec frames = { 0 };
	struct deltac_error ignored;

	starts->tried_fdes = true;
	frames_read(starts->image, &frames, &ignored);
	vec_each (section, &frames)
		records_list_ranges(starts->image, section, &starts->fdes, &ignored);
	if (!vec_sort_by_key(&starts->fdes))
		vec_free(&starts->fdes);
}

bool starts_find(struct starts *starts, const struct start_finder *finder, uint64_t vaddr,
		 uint64_t *start)
{
	size_t before;

	if (!starts->tried_fdes) {
		if (find_by_header(starts, vaddr, start))
			return true;
		vec_free(&starts->header);
		list_fdes(starts);
	}
	before = vec_count_up_to(&starts->fdes, vaddr);
	if (!before || vaddr >= starts->fdes.at[before - 1].end)
		return finder->find(finder->context, vaddr, start);
	*start = starts->fdes.at[before - 1].start;
	return true;
}
