/* Reports the members of an archive as `deltac build` reports the files of a folder. */
#include "build.h"

/* Overrides an item's `path` with the member's own, and says where that lies. */
static json_t *with_place(json_t *item, const char *archive, const string_vec *paths)
{
	json_t *within = json_array();

	for (size_t i = 0; i + 1 < paths->len; i++)
		json_array_append_new(within, json_name(paths->at[i]));
	return json_merged(item, json_pack("{s:o, s:o, s:o}", "path",
					   json_name(paths->len ? *vec_last(paths) : archive),
					   "archive", json_name(archive), "within", within));
}

static void report_blob(const struct options *options, const struct member *member,
			const struct built *built, struct build_totals *totals)
{
	bool was_written = built->was_written && !member->linked;
	const struct coverage *details = was_written ? &built->details : NULL;

	count_built(totals, &built->info, was_written);
	if (options->json)
		report_item(with_place(json_built(member->name, was_written, built->blob_path,
						  &built->info, details),
				       member->archive, &member->paths));
	else
		print_built(options, member->name, was_written, built->blob_path, &built->info,
			    details);
	if (was_written)
		warn_of_low_coverage(member->name, &built->info);
}

static void report_member(const struct options *options, const struct member *member,
			  struct build_totals *totals)
{
	const struct member *result = member->linked ?: member;
	const struct deltac_error *err = result->err ?: &no_memory;

	if (result->integrity == INTEGRITY_DOUBTED)
		return;
	if (result->outcome == MEMBER_BUILT) {
		report_blob(options, member, &result->built, totals);
	} else if (result->outcome == MEMBER_DEBUG_FILE) {
		totals->skipped++;
	} else if (result->outcome == MEMBER_HARMLESS ||
		   (result->outcome == MEMBER_UNUSABLE && err->code == DELTAC_UNSUITABLE &&
		    member->paths.len)) {
		skipped_add(&totals->unsuitable, member->name, err);
		totals->skipped++;
	} else {
		if (options->json)
			report_item(with_place(json_failure(member->name, err), member->archive,
					       &member->paths));
		print_error(member->name, err);
		totals->failed++;
	}
}

void report_input(const struct options *options, const struct batch_input *input, bool was_named,
		  struct build_totals *totals)
{
	vec_each (member, &input->members)
		report_member(options, *member, totals);
	totals->skipped += input->other_files;
	/* It was compressed, and held something else. */
	if (!input->ok && input->err.code == DELTAC_WRONG_TYPE && !was_named &&
	    !name_is_of_archive(input->path)) {
		totals->skipped++;
		return;
	}
	totals->archives++;
	if (input->ok)
		return;
	if (options->json)
		report_item(with_place(json_failure(input->path, &input->err), input->path,
				       &(string_vec){ 0 }));
	print_error(input->path, &input->err);
	totals->failed++;
}
