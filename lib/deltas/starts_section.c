/* The starts section: the addresses at which the rows predict wrongly whether a function begins. */
#include "deltas/format.h"

#define MAX_ULEB_BYTES 10

void starts_encode(const struct blob *blob, struct output *out)
{
	const unsigned int unit = blob->info.arch->instruction_align;
	struct output column = { 0 };
	uint64_t reached = 0, bits = 0;
	uint8_t shift;

	if (!blob->start_exceptions.len)
		return;
	vec_each (vaddr, &blob->start_exceptions)
		bits |= *vaddr;
	shift = unit == 4 && bits % unit == 0 ? 2 : 0;
	vec_each (vaddr, &blob->start_exceptions) {
		put_uleb(&column, (*vaddr - reached) >> shift);
		reached = *vaddr;
	}
	put_uleb(out, blob->start_exceptions.len);
	put_u8(out, shift);
	columns_pack(&column, 1, out);
}

bool starts_decode(struct cursor c, struct blob *blob, struct deltac_error *err)
{
	u64_vec *exceptions = &blob->start_exceptions;
	scoped_free byte_vec storage = { 0 };
	uint64_t count, vaddr = 0;
	struct cursor column;
	uint8_t shift;

	if (blob->has_starts)
		return fail_damaged(err, "it has two starts sections");
	blob->has_starts = true;
	if (!cursor_left(&c))
		return true;
	count = cursor_uleb(&c);
	shift = cursor_u8(&c);
	if (c.failed || count > START_EXCEPTIONS_MAX || (shift != 0 && shift != 2))
		return fail_damaged(err, "its starts section has a bad header");
	if (!columns_unpack(c, count * MAX_ULEB_BYTES, &storage, &column, 1, err))
		return false;
	if (!vec_reserve(exceptions, MIN(count, cursor_left(&column))))
		return fail_memory(err);
	while (exceptions->len < count) {
		const uint64_t distance = cursor_uleb(&column);

		if (column.failed || (!distance && exceptions->len) ||
		    distance > (UINT64_MAX - vaddr) >> shift)
			return fail_damaged(err, "its starts do not decode");
		vaddr += distance << shift;
		exceptions->at[exceptions->len++] = vaddr;
	}
	return !cursor_left(&column) || fail_damaged(err, "its starts do not decode");
}
