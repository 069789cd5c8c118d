/* SPDX-License-Identifier: MIT */
/*
 * The rule for regular expressions that PCRE2 has compiled to machine code, as PHP, nginx and grep
 * let it. It has no frames of its own. ../iter.h says what this header must define.
 *
 * Such code makes one frame, of a size that nothing records, and keeps no frame pointer. But a
 * register always points to its argument, a struct in the frame of pcre2_jit_match. That lies at a
 * fixed distance from the CFA for each of the two places that call the code.
 */
#ifndef DELTAC_PCRE2_H
#define DELTAC_PCRE2_H

#include <deltac/internal/runtimes/iter.h>

#define DELTAC_PCRE2_CALLS 2
#define DELTAC_PCRE2_SAVED_BYTES 48
#define DELTAC_PCRE2_MAX_FRAME (1U << 20)

struct DELTAC_OVERLAY deltac_pcre2_layout {
	struct {
		__u64 return_address, below_argument;
	} calls[DELTAC_PCRE2_CALLS];
	__u32 holders[2]; /* the registers that point to the argument; the second only at first */
	__s32 saved_fp;	  /* from the CFA */
};

struct DELTAC_OVERLAY deltac_pcre2_state {
	__u64 unused;
};

DELTAC_DECLARE_RUNTIME(pcre2)

DELTAC_INLINE int deltac_pcre2_begin(struct deltac_iter *it, const struct deltac_walk *w)
{
	(void)it;
	(void)w;
	return 0;
}

DELTAC_INLINE int deltac_pcre2_next(struct deltac_iter *it)
{
	it->frame = 0;
	return 0;
}

DELTAC_GLOBAL int deltac_pcre2_try_call(struct deltac_iter *it, struct deltac_walk *w,
					const struct deltac_pcre2_layout *layout, __u32 holder,
					__u64 call)
{
	__u64 cfa, size;

	if (!it || !w || !layout || !deltac_knows(w, holder) || call >= DELTAC_PCRE2_CALLS)
		return 0;
	cfa = *deltac_register(w, holder) - layout->calls[call].below_argument;
	size = cfa - *deltac_register(w, deltac_sp_number(w));
	/* The first and last few instructions have not got all the saved registers on the stack. */
	if (size - DELTAC_PCRE2_SAVED_BYTES > DELTAC_PCRE2_MAX_FRAME ||
	    (deltac_peek(w, cfa - 8) & w->address_mask) !=
		    it->bias + layout->calls[call].return_address)
		return 0;
	w->rule.kind = DELTAC_FRAME;
	w->rule.source = DELTAC_FROM_INFERENCE;
	w->rule.cfa.reg = deltac_sp_number(w);
	w->rule.cfa.offset = (__s32)size;
	w->rule.ra = (struct deltac_saved){ .place = DELTAC_AT_CFA, .offset = -8 };
	w->rule.fp = (struct deltac_saved){ .place = DELTAC_AT_CFA, .offset = layout->saved_fp };
	w->rule.extra.place = DELTAC_UNDEFINED;
	return DELTAC_HAS_RULE | DELTAC_IS_HIDDEN;
}

/* Also for another runtime, whose file has its own copy of PCRE2. */
DELTAC_GLOBAL int deltac_rule_in_pattern(struct deltac_iter *it, struct deltac_walk *w,
					 const struct deltac_pcre2_layout *layout)
{
	int claim = 0, i;

	for (i = 0;
	     layout && layout->calls[0].return_address && i < 2 * DELTAC_PCRE2_CALLS && !claim; i++)
		claim = deltac_pcre2_try_call(it, w, layout, layout->holders[i >> 1 & 1], i & 1);
	return claim;
}

DELTAC_INLINE int deltac_pcre2_rule(struct deltac_iter *it, struct deltac_walk *w)
{
	return deltac_rule_in_pattern(it, w, deltac_pcre2_layout(it));
}

#endif
