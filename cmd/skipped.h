/*
 * Collects the files that a scan of folders skips. A host has hundreds, so more than a few are
 * summed up in one line. A struct skipped owns copies of its strings.
 */
#ifndef CMD_SKIPPED_H
#define CMD_SKIPPED_H

#include "base/vec.h"
#include "output.h"

/* A zeroed value is empty. */
struct skipped {
	string_vec paths, causes;
};

void skipped_add(struct skipped *skipped, const char *path, const struct deltac_error *err);
void skipped_free(struct skipped *skipped);

/* Prints to standard error a line for each file if they are few or list_all is set; else one. */
void skipped_print(const struct skipped *skipped, bool list_all);

/* Appends an object with `path` and `cause` for each to a JSON array, which it returns. */
json_t *skipped_json(const struct skipped *skipped, json_t *list);

#endif
