/* SPDX-License-Identifier: MIT */
/* Part of rules.h: the shape of HotSpot's frames, and how a rule for one is set and checked. */
#ifndef DELTAC_JAVA_FRAME_H
#define DELTAC_JAVA_FRAME_H

#include <deltac/internal/runtimes/java/code_cache.h>
#include <deltac/internal/step_frame.h>

/* Offsets from an interpreted frame's fp. */
#define DELTAC_JAVA_CALLER_SP_AT (-8)
#define DELTAC_JAVA_LAST_SP_AT (-16) /* its own sp while it calls Java, and else 0 */
#define DELTAC_JAVA_METHOD_AT (-24)
#define DELTAC_JAVA_BY_ARCH(it, x86_64, aarch64) \
	((it)->arch == DELTAC_ARCH_X86_64 ? (x86_64) : (aarch64))
#define DELTAC_JAVA_BCP_AT(it) DELTAC_JAVA_BY_ARCH(it, -64, -72)
/* The interpreter's register for the current bytecode. On x86-64 a call passes its sp there. */
#define DELTAC_JAVA_BCP_REGISTER(it) DELTAC_JAVA_BY_ARCH(it, 13, 22)
#define DELTAC_JAVA_MAX_ARGUMENT_BYTES (1U << 19)
#define DELTAC_JAVA_MAX_STUB_FRAME 4096

DELTAC_INLINE __u64 deltac_java_sp(struct deltac_walk *w)
{
	return *deltac_register(w, deltac_sp_number(w));
}

DELTAC_INLINE __u64 deltac_java_fp(struct deltac_walk *w)
{
	return deltac_knows(w, deltac_fp_number(w)) ? *deltac_register(w, deltac_fp_number(w)) : 0;
}

/* For a frame of this size. The link register holds the return address of one without a saved fp.
 */
DELTAC_INLINE void deltac_java_set_rule(struct deltac_walk *w, __u64 bytes, int has_saved_fp)
{
	w->rule.cfa = (struct deltac_cfa){ .reg = deltac_sp_number(w), .offset = (__s32)bytes };
	w->rule.ra = (struct deltac_saved){ .place = DELTAC_AT_CFA, .offset = -8 };
	w->rule.fp = (struct deltac_saved){ .place = has_saved_fp ? DELTAC_AT_CFA : DELTAC_SAME,
					    .offset = -16 * has_saved_fp };
	if (!has_saved_fp && w->arch == DELTAC_ARCH_AARCH64)
		w->rule.ra =
			(struct deltac_saved){ .place = DELTAC_IN_REG, .reg = DELTAC_AARCH64_LR };
}

/* Does w->rule lead to an address to which generated code returns? */
DELTAC_GLOBAL int deltac_java_returns_to_vm(struct deltac_iter *it, struct deltac_walk *w)
{
	__u64 pc;

	if (!it || !w || deltac_find_cfa(w) || deltac_recover(w, &w->rule.ra, 0, w->words[0]))
		return 0;
	pc = w->words[0] & w->address_mask;
	/* It need not follow a call: the VM also writes return addresses, as when it deoptimises.
	 */
	return deltac_java_heap_of(it, pc) >= 0;
}

DELTAC_GLOBAL int deltac_java_try_frame(struct deltac_iter *it, struct deltac_walk *w, __u64 bytes,
					int has_saved_fp)
{
	if (!w)
		return 0;
	deltac_java_set_rule(w, bytes, has_saved_fp != 0);
	return deltac_java_returns_to_vm(it, w);
}

/* The block has the code up to this many bytes before the pc, and some from there on. */
#define DELTAC_JAVA_LOOK_BACK 56

DELTAC_GLOBAL int deltac_java_code_at(const struct deltac_iter *it, __u64 at)
{
	return it ? (int)(deltac_block_field(it, at) | deltac_block_field(it, at + 8 - at % 8)
							       << 8 << (56 - at % 8 * 8))
		  : 0;
}

DELTAC_INLINE __u32 deltac_java_code_before(const struct deltac_iter *it, __u64 distance)
{
	return deltac_java_code_at(it, DELTAC_JAVA_LOOK_BACK - distance);
}

#endif
