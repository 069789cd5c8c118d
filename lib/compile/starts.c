/* Lists a debug file's FDEs, or takes their starts from the blob that has outlived that file. */
#include "compile/starts.h"

#include "deltas/starts.h"
#include "ehframe/records.h"

bool starts_add_fdes(const struct image *image, const frame_vec *frames, u64_vec *starts,
		     struct deltac_error *err)
{
	scoped_free range_vec fdes = { 0 };

	vec_each (section, frames)
		if (!records_list_ranges(image, section, &fdes, err))
			return false;
	vec_each (fde, &fdes)
		if (!vec_push(starts, fde->start))
			return fail_memory(err);
	return true;
}

bool starts_add_earlier(struct input *input, const struct compile_options *options, u64_vec *starts,
			struct deltac_error *err)
{
	const struct compile_options alone = { .debug.only = &FILE_CLOSED,
					       .threads = options->threads };
	const struct blob *earlier = options->earlier;
	scoped(blob_free) struct blob inferred = { 0 };
	scoped_free u64_vec all = { 0 };

	if (!earlier->has_starts && options->no_infer)
		return true;
	if ((!earlier->has_starts && !compile(input, &alone, &inferred, err)) ||
	    !blob_list_starts(earlier->has_starts ? earlier : &inferred, &all, err))
		return false;
	vec_each (start, &all)
		if (table_lookup(&earlier->table, *start)->source == DELTAC_FROM_DEBUG_FILE &&
		    !vec_push(starts, *start))
			return fail_memory(err);
	return true;
}
