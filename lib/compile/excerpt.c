/*
 * Data is often as large as code, and in most files the gaps hold only start-up code, which reads
 * no jump table. So all the data is hashed only if the code in the gaps may jump through a table.
 */
#include "compile/excerpt.h"

#include "arch/decode.h"
#include "fileid/data_digest.h"
#include "golang/functions.h"

/* More code than this is taken to have a switch, since decoding it costs more than hashing. */
#define MAX_DECODED_BYTES (256U << 10)

struct table_search {
	const struct code_pass *pass;
	const range_vec *gaps;
	size_t next;	      /* in `gaps` */
	struct range skipped; /* Go's functions, which need no inference */
	uint64_t decoded_bytes;
	bool has_loaded; /* an element, since the last instruction that does not fall through */
	bool is_over, has_found;
};

static struct range go_text(const struct binary *binary)
{
	const struct go_table *go = &binary->go;
	struct go_function first, last;

	/* An old table is in no other digest, so it must be hashed as data. */
	return go_table_is_sound(&binary->image, go) && !go_header_is_old(&go->header) &&
			       go_function_at(go, 0, &first) &&
			       go_function_at(go, go->header.function_count - 1, &last)
		       ? (struct range){ first.range.start, last.range.end }
		       : (struct range){ 0 };
}

/* `bytes` are those of the piece, in which the range lies. */
static bool may_switch(struct table_search *s, struct range piece, const uint8_t *bytes,
		       uint64_t from, uint64_t to)
{
	const struct arch *arch = s->pass->image->arch;
	struct insn insn;

	for (uint64_t at = from; at < to; at += insn.size) {
		at += skip_padding(arch, bytes + (at - piece.start), to - at);
		if (at == to)
			break;
		decode(arch, bytes + (at - piece.start), to - at, at, &insn);
		for (size_t i = 0; i < insn.effect_count; i++)
			s->has_loaded |= effect_loads_element(&insn.effects[i]);
		s->decoded_bytes += insn.size;
		if ((insn.flow == FLOW_JUMP_INDIRECT && s->has_loaded) ||
		    s->decoded_bytes > MAX_DECODED_BYTES)
			return true;
		s->has_loaded &= insn_falls_through(&insn);
	}
	return false;
}

static bool take_code(void *context, struct range piece, const uint8_t *bytes)
{
	struct table_search *s = context;

	for (; !s->is_over && s->next < s->gaps->len; s->next++) {
		const struct range gap = s->gaps->at[s->next];
		const uint64_t from = MAX(gap.start, piece.start), to = MIN(gap.end, piece.end);

		s->is_over = s->has_found =
			may_switch(s, piece, bytes, from, MIN(to, s->skipped.start)) ||
			may_switch(s, piece, bytes, MAX(from, s->skipped.end), to);
		if (gap.end > piece.end)
			break;
	}
	return !s->pass->visit || s->pass->visit(s->pass->context, piece, bytes);
}

bool excerpt_read(const struct binary *binary, const struct outline *outline,
		  const struct code_pass *pass, struct excerpt *excerpt, struct deltac_error *err)
{
	struct table_search search = { pass, &outline->gaps, .skipped = go_text(binary) };
	uint64_t digest;

	search.is_over = !data_is_affordable(pass->image, ranges_size(&outline->gaps));
	if (!code_digest_of(&(struct code_pass){ pass->image, pass->ranges, pass->threads,
						 take_code, &search },
			    &excerpt->code_digest, err))
		return false;
	digest = excerpt->code_digest;
	if (!data_digest_add(pass->image, search.has_found, &digest, err))
		return false;
	excerpt->digest = digest | 1;
	excerpt->has_all_data = search.has_found;
	return true;
}
