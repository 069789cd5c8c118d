/* Lists the ranges of a file's FDEs, and those of the functions that inference finds. */
#include "symbols/starts.h"

#include "compile/compile.h"
#include "ehframe/records.h"

void starts_free(struct starts *starts)
{
	vec_free(&starts->described);
	vec_free(&starts->inferred);
}

static void list_fdes(struct starts *starts)
{
	scoped(frames_free) frame_vec frames = { 0 };
	struct deltac_error ignored;

	starts->has_described = true;
	frames_read(starts->image, &frames, &ignored);
	vec_each (section, &frames)
		records_list_ranges(starts->image, section, &starts->described, &ignored);
	vec_sort(&starts->described, compare_u64);
}

/* A function reaches from its entry to the end of the last inferred row before the next entry. */
static void list_inferred(struct starts *starts)
{
	scoped(input_close) struct input input = { 0 };
	scoped(blob_free) struct blob blob = { 0 };
	scoped_free u64_vec entries = { 0 };
	const struct compile_options options = { .debug.only = &FILE_CLOSED,
						 .threads = 1,
						 .inferred_entries = &entries };
	struct deltac_error ignored;
	size_t next = 0;

	starts->has_inferred = true;
	if (!input_open(&input, starts->image->file, &ignored) ||
	    !compile(&input, &options, &blob, &ignored) ||
	    !vec_reserve(&starts->inferred, entries.len))
		return;
	vec_sort(&entries, compare_u64);
	for (struct row row = table_rows(&blob.table); row_next(&row);) {
		if (row_rule(&row)->source != DELTAC_FROM_INFERENCE)
			continue;
		for (; next < entries.len && entries.at[next] < row.end; next++)
			if (entries.at[next] >= row.start)
				starts->inferred.at[starts->inferred.len++] =
					(struct range){ entries.at[next], 0 };
		for (size_t i = starts->inferred.len, end = row.end; i-- && end > row.start;) {
			starts->inferred.at[i].end = end;
			end = starts->inferred.at[i].start;
		}
	}
}

static const struct range *range_before(const range_vec *ranges, uint64_t vaddr)
{
	size_t before = vec_count_up_to(ranges, vaddr);

	return before ? &ranges->at[before - 1] : NULL;
}

bool starts_find(struct starts *starts, uint64_t vaddr, uint64_t *start)
{
	const struct range *found, *described;

	if (!starts->has_described)
		list_fdes(starts);
	found = described = range_before(&starts->described, vaddr);
	if (!found || vaddr >= found->end) {
		if (!starts->has_inferred)
			list_inferred(starts);
		found = range_before(&starts->inferred, vaddr);
	}
	if (!found || vaddr >= found->end || (described && described->start > found->start))
		return false;
	*start = found->start;
	return true;
}
