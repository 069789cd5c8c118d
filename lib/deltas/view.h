/*
 * A blob that is decoded lazily, for callers who ask about a few addresses. Opening it checks the
 * checksum and reads all but the rows. Each rows section is decoded, and then kept, when an address
 * in it is first asked for. A view owns all that it has, and is for one thread at a time.
 */
#ifndef DELTAS_VIEW_H
#define DELTAS_VIEW_H

#include "base/cursor.h"
#include "deltas/blob.h"
#include "deltas/hints.h"

/* One rows section. */
struct view_part {
	uint64_t base, rows; /* its first page's address and its size, as its header says */
	struct cursor section;
	struct table table; /* without rules of its own; it has no rows until it is decoded */
};

typedef VEC(struct view_part) part_vec;

/* With only `blob` set, it is a view of a blob that is whole already. */
struct blob_view {
	struct blob blob; /* while there are parts, its table has the rules but no rows */
	byte_vec bytes;
	part_vec parts;
	hint_vec hints;
	bool hides_inferred; /* set it for view_lookup to give "none" for inferred rules */
	bool has_failed; /* a section is damaged, or memory ran out: every answer is then "none" */
};

/* Takes over the bytes if it succeeds. The caller frees the view either way. */
bool view_open(struct blob_view *view, byte_vec *bytes, struct deltac_error *err);
/* Also accepts a zeroed view. */
void view_free(struct blob_view *view);

/* The rule that table_lookup would find in the whole blob. */
struct deltac_rule view_lookup(struct blob_view *view, uint64_t vaddr);
/* True if view_lookup would not have to decode anything. */
bool view_is_ready(const struct blob_view *view, uint64_t vaddr);

/* A range of addresses with one rule. Its neighbours may have the same. */
struct view_row {
	uint64_t start, end;
	struct deltac_rule rule; /* without its hint, and never hidden */
};

struct view_row view_row_at(struct blob_view *view, uint64_t vaddr);

#endif
