/* SPDX-License-Identifier: MIT */
/* Part of rules.h: how far HotSpot's code for aarch64 has built an interrupted frame. */
#ifndef DELTAC_JAVA_AARCH64_H
#define DELTAC_JAVA_AARCH64_H

#include <deltac/internal/runtimes/java/frame.h>

#define DELTAC_AARCH64_SUB_SP 0xd10003ffU
#define DELTAC_AARCH64_ADD_SP 0x910003ffU
#define DELTAC_AARCH64_RETURN 0xd65f03c0U

/*
 * Leaves in `low` the size of an interrupted frame, or 1 if it is empty. One byte less says that fp
 * is not yet saved. A frame too large for one instruction is not followed.
 */
DELTAC_GLOBAL int deltac_java_aarch64_measure(struct deltac_iter *it, __u64 offset)
{
	struct deltac_java_state *vm;
	int i;

	if (!it)
		return 0;
	vm = deltac_java_state(it);
	vm->low = offset < vm->frame_complete ? 1 : vm->frame_bytes;
	for (i = 4; i < DELTAC_JAVA_LOOK_BACK - 8 && i <= (__s64)offset; i += 4) {
		const __u32 code = deltac_java_code_before(it, i) ^ (__u32)vm->frame_bytes << 10;

		if (code == DELTAC_AARCH64_SUB_SP)
			vm->low = vm->frame_bytes - (i == 4);
		else if (code == DELTAC_AARCH64_ADD_SP && i <= 20)
			vm->low = 1;
		else if (deltac_java_code_before(it, i) != DELTAC_AARCH64_RETURN)
			continue;
		break;
	}
	return 0;
}

/* Does lr hold a stub's return address? Not once it has called a part of its own. */
DELTAC_INLINE int deltac_java_has_link(struct deltac_iter *it, const struct deltac_walk *w)
{
	return w->is_exact && it->arch == DELTAC_ARCH_AARCH64 &&
	       w->regs[DELTAC_AARCH64_LR] - deltac_java_state(it)->blob >=
		       deltac_java_state(it)->blob_bytes;
}

#endif
