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
			const struct built *built, struct build_tally *tally)
{
	bool was_written = built->was_written && !member->linked;
	const struct coverage *details = was_written ? &built->details : NULL;

	tally_built(tally, &built->info, was_written);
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
			  struct build_tally *tally)
{
	const struct member *result = member->linked ?: member;
	const struct deltac_error *err = result->err ?: &no_memory;

	if (result->integrity == INTEGRITY_DOUBTED)
		return;
	if (result->outcome == MEMBER_BUILT) {
		report_blob(options, member, &result->built, tally);
	} else if (result->outcome == MEMBER_DEBUG_FILE) {
		tally->skipped++;
	} else if (result->outcome == MEMBER_HARMLESS ||
		   (result->outcome == MEMBER_UNUSABLE && err->code == DELTAC_UNSUITABLE &&
		    member->paths.len)) {
		skipped_add(&tally->unsuitable, member->name, err);
		tally->skipped++;
	} else {
		if (options->json)
			report_item(with_place(json_failure(member->name, err), member->archive,
					       &member->paths));
		print_error(member->name, err);
		tally->failed++;
	}
}

void report_bundle(const struct options *options, const struct bundle *bundle, bool was_named,
		   struct build_tally *tally)
{
	vec_each (member, &bundle->members)
		report_member(options, *member, tally);
	tally->skipped += bundle->other_files;
	/* It was compressed, and held something else. */
	if (!bundle->ok && bundle->err.code == DELTAC_WRONG_TYPE && !was_named &&
	    !name_is_of_archive(bundle->path)) {
		tally->skipped++;
		return;
	}
	tally->archives++;
	if (bundle->ok)
		return;
	if (options->json)
		report_item(with_place(json_failure(bundle->path, &bundle->err), bundle->path,
				       &(string_vec){ 0 }));
	print_error(bundle->path, &bundle->err);
	tally->failed++;
}
