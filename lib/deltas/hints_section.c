/*
 * The hints section. It names address ranges and not rules, so a reader that skips it sees the
 * same rules and rows as in a blob without hints.
 */
#include "deltas/format.h"

void hints_encode(const hint_vec *hints, struct output *out)
{
	uint64_t reached = 0;

	vec_each (range, hints) {
		put_uleb(out, range->start - reached);
		put_uleb(out, range->end - range->start);
		put_u8(out, range->hint);
		reached = range->end;
	}
}

bool hints_decode(struct cursor c, hint_vec *hints, struct deltac_error *err)
{
	while (cursor_left(&c)) {
		uint64_t reached = hints->len ? vec_last(hints)->end : 0;
		uint64_t skip = cursor_uleb(&c), size = cursor_uleb(&c);
		struct hinted range = { .hint = cursor_u8(&c) };

		if (c.failed || !size || __builtin_add_overflow(reached, skip, &range.start) ||
		    __builtin_add_overflow(range.start, size, &range.end))
			return fail_damaged(err, "a hint's range is impossible");
		if (hints->len == HINTS_MAX)
			return fail_damaged(err, "it has too many hints");
		if (!vec_push(hints, range))
			return fail_memory(err);
	}
	return true;
}
