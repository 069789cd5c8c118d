/*
 * Where the functions begin that a file's own unwind tables do not describe: those that inference
 * has found, and those of a debug file. Names need them in stripped files. The rows predict most
 * starts, so a blob holds only the exceptions; format-spec/blob.md gives the prediction.
 */
#ifndef DELTAS_STARTS_H
#define DELTAS_STARTS_H

#include "deltas/view.h"

/*
 * Gives a blob with its final rows these starts. They may be unsorted and repeated, and the
 * function reorders them. Those without a rule, or with one from the file's own tables, are
 * dropped.
 */
bool blob_set_starts(struct blob *blob, u64_vec *starts, struct deltac_error *err);

/* Replaces `starts` with all those of a whole blob that has_starts, in order. */
bool blob_list_starts(const struct blob *blob, u64_vec *starts, struct deltac_error *err);

/*
 * Finds the start of such a function around an address. A function reaches to the last rule before
 * the next start or the next code that the file's own tables describe. False if there is none.
 */
bool view_find_start(struct blob_view *view, uint64_t vaddr, uint64_t *start);

#endif
