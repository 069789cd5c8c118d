/* Prints the skipped files as a list, as a one-line summary, or as JSON. */
#include "skipped.h"

#include <string.h>

#define FEW 3

void skipped_add(struct skipped *skipped, const char *path, const struct deltac_error *err)
{
	if (strings_add(&skipped->paths, path) && !strings_add(&skipped->causes, err->cause))
		free(skipped->paths.at[--skipped->paths.len]);
}

void skipped_free(struct skipped *skipped)
{
	strings_free(&skipped->paths);
	strings_free(&skipped->causes);
}

/* Picks a file with the majority's cause, if there is a majority (Boyer-Moore vote). */
static size_t pick_example(const struct skipped *skipped)
{
	size_t example = 0, lead = 0;

	for (size_t i = 0; i < skipped->causes.len; i++) {
		if (!lead)
			example = i;
		lead += strcmp(skipped->causes.at[i], skipped->causes.at[example]) == 0 ? 1 : -1;
	}
	return example;
}

void skipped_print(const struct skipped *skipped, bool list_all)
{
	size_t count = skipped->paths.len, example = pick_example(skipped);

	if (count > FEW && !list_all) {
		warn_about(print_warning, NULL,
			   "skipped %zu files (--long lists them), such as %s: %s", count,
			   skipped->paths.at[example], skipped->causes.at[example]);
		return;
	}
	for (size_t i = 0; i < count; i++)
		print_skipped(skipped->paths.at[i], skipped->causes.at[i]);
}

json_t *skipped_json(const struct skipped *skipped, json_t *list)
{
	for (size_t i = 0; i < skipped->paths.len; i++)
		json_array_append_new(list, json_pack("{s:o, s:o}", "path",
						      json_name(skipped->paths.at[i]), "cause",
						      json_name(skipped->causes.at[i])));
	return list;
}
