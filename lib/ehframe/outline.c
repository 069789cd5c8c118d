/* Lists the gaps and the flat FDEs, in one pass over the records. */
#include "ehframe/outline.h"

#include <dwarf.h>

/* So little code takes one read, which is as cheap as reading its gaps. */
#define MAX_WHOLE_BYTES (64U << 10)
#define MAX_PADDING_BYTES 15
#define MIN_EMPTY_FDE_BYTES 64
/* Cold parts begin with a frame too, but few are so large. */
#define MIN_FRAMED_FDE_BYTES 4096
#define MAX_FRAMED_PROGRAM_BYTES 31

/* It has only padding for instructions, or a few that come before any advance. */
static inline bool is_flat(const uint8_t *section, const struct fde *fde)
{
	const bool is_large = fde->size >= MIN_FRAMED_FDE_BYTES;
	uint8_t first;

	if ((fde->size < MIN_EMPTY_FDE_BYTES) |
	    (fde->program_size > (is_large ? MAX_FRAMED_PROGRAM_BYTES : MAX_PADDING_BYTES)))
		return false;
	first = fde->program_size ? section[fde->program_off] : DW_CFA_nop;
	return first == DW_CFA_nop ||
	       (is_large && (first == DW_CFA_def_cfa_offset || first == DW_CFA_def_cfa));
}

static bool add_range(range_vec *ranges, struct range range)
{
	if (!ranges->len || vec_last(ranges)->end != range.start)
		return range.start == range.end || vec_push(ranges, range);
	vec_last(ranges)->end = range.end;
	return true;
}

bool outline_of(const struct image *image, const struct records *records, struct outline *outline,
		struct deltac_error *err)
{
	const struct fde *fde = records ? records->fdes.at : NULL;
	const bool is_whole = image->code_bytes <= MAX_WHOLE_BYTES;
	size_t left = records ? records->fdes.len : 0;
	bool ok = true;

	vec_each (code, &image->code) {
		uint64_t at = code->start;

		for (; left && fde->start < code->end; fde++, left--) {
			const struct range range = { fde->start, fde->start + fde->size };
			const struct range gap = { at, range.start };
			/* Padding is shorter than the alignment that it gives. */
			const bool is_read = gap.end - at >=
					     MIN(range.start & -range.start, MAX_PADDING_BYTES + 1);

			if (unlikely(is_read))
				ok &= add_range(&outline->gaps, gap) &&
				      (is_whole || add_range(&outline->excerpt, gap));
			if (unlikely(is_flat(records->section->bytes.at, fde)))
				ok &= vec_push(&outline->flat, range) &&
				      (is_whole || add_range(&outline->excerpt, range));
			at = range.end;
		}
		ok &= add_range(&outline->gaps, (struct range){ at, code->end }) &&
		      add_range(&outline->excerpt,
				(struct range){ is_whole ? code->start : at, code->end });
	}
	return ok || fail_memory(err);
}

bool outline_of_section(const struct image *image, const struct frame_section *section,
			struct outline *outline, struct deltac_error *err)
{
	scoped(records_free) struct records records = { 0 };

	return (!section || records_find(&records, image, section, err)) &&
	       outline_of(image, section ? &records : NULL, outline, err);
}

void outline_free(struct outline *outline)
{
	vec_free(&outline->flat);
	vec_free(&outline->gaps);
	vec_free(&outline->excerpt);
}

bool outline_holds(const struct outline *outline, struct range range)
{
	const struct range *found = ranges_find(&outline->excerpt, range.start);

	return found && range.end <= found->end;
}
