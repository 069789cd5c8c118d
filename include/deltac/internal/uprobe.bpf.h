/* SPDX-License-Identifier: MIT */
/*
 * Corrects a walk's first registers for what uprobes, anyone's, do to them. The kernel changes a
 * probed thread's pc and sp one at a time, and a sample can come in between. The rule at that pc
 * would then give a false caller.
 *
 * Include vmlinux.h or linux/bpf.h first.
 */
#ifndef DELTAC_UPROBE_BPF_H
#define DELTAC_UPROBE_BPF_H

#include <deltac/internal/uprobe_code.bpf.h>

#define DELTAC_X86_64_INT3 0xcc
#define DELTAC_UPROBE_FIX_CALL 2 /* in defparam.fixups */

/* From Linux 6.12 auprobe is set while the programs of an entry probe run. */
DELTAC_INLINE int deltac_is_in_entry_probe(const struct uprobe_task___deltac *utask)
{
	return bpf_core_field_exists(utask->auprobe) && utask->auprobe;
}

/* Do the three words at an address hold these registers of x86-64, as a trampoline pushes them? */
DELTAC_INLINE int deltac_holds_pushes(struct deltac_walk *w, __u64 address, int is_entry)
{
	return !deltac_read(w, w->words, 24, address) && w->words[is_entry ? 0 : 2] == w->regs[0] &&
	       w->words[is_entry] == w->regs[DELTAC_X86_64_R11] &&
	       w->words[is_entry + 1] == w->regs[DELTAC_X86_64_CX];
}

/* Does a call of the entry trampoline end at this address? */
DELTAC_INLINE int deltac_called_trampoline(struct deltac_walk *w, __u64 end)
{
	__u64 call = deltac_peek(w, end - 8);

	return (call >> 24 & 0xff) == 0xe8 &&
	       deltac_peek(w, end + ((__s64)call >> 32)) == DELTAC_ENTRY_TRAMPOLINE_CODE;
}

/*
 * If the thread is between the two instructions that have replaced a probed nop of 10 bytes, this
 * moves the walk back to the first. `code` is the 8 bytes before the pc.
 */
DELTAC_INLINE void deltac_rewind_red_zone_skip(struct deltac_walk *w, __u64 code)
{
	if (w->arch == DELTAC_ARCH_X86_64 && code >> 24 == DELTAC_SKIP_RED_ZONE_CODE &&
	    deltac_called_trampoline(w, w->pc + 5)) {
		*deltac_register(w, DELTAC_X86_64_SP) += 128;
		w->pc -= 5;
	}
}

/*
 * Is this the program of a uretprobe, so that the walk's pc is a return address? The kernel has
 * no flag for that, but leaves traces. Call this before the first step, if the pc follows a call.
 */
DELTAC_GLOBAL int deltac_is_in_uretprobe(struct deltac_walk *w)
{
	struct uprobe_task___deltac *utask = deltac_uprobe_task();
	struct return_instance___deltac *instance;
	__u64 sp;

	if (!w || !utask || deltac_is_in_entry_probe(utask))
		return 0;
	/* Before Linux 6.11 the kernel still has its record of this return. */
	sp = *deltac_register(w, deltac_sp_number(w));
	instance = deltac_pending_return(w, sp);
	if (instance)
		return (instance->orig_ret_vaddr & w->address_mask) == w->pc;
	/* Later, a link register still leads to the trampoline, or else its pushes lie below sp. */
	if (DELTAC_ARCH(w->arch, link) != DELTAC_NO_REGISTER)
		return *deltac_register(w, DELTAC_ARCH(w->arch, link)) == deltac_xol_page();
	return deltac_xol_page() && deltac_holds_pushes(w, sp - 24, 0);
}

/*
 * In a trampoline's system call the pc can be the program's while sp is the trampoline's. If so,
 * this takes the pushes off the stack, and returns 1.
 */
DELTAC_GLOBAL int deltac_pop_trampoline(struct deltac_walk *w)
{
	__u64 sp, length;

	if (!w)
		return 0;
	sp = w->regs[DELTAC_X86_64_SP];
	if (deltac_dropped_return(w, sp + 24) == w->pc && deltac_holds_pushes(w, sp, 0)) {
		w->regs[DELTAC_X86_64_SP] += 24;
		return 1;
	}
	/* Above the entry trampoline's pushes lies the address of the probed nop's end. */
	length = deltac_peek(w, sp + 24) - w->pc;
	if ((length != 5 && length != 10) || !deltac_holds_pushes(w, sp, 1) ||
	    !deltac_called_trampoline(w, w->pc + length))
		return 0;
	w->regs[DELTAC_X86_64_SP] += length == 10 ? 32 + 128 : 32;
	return 1;
}

/*
 * If the kernel is midway through a probed call, this moves back to the call, and returns 1.
 * `code` is the 8 bytes before the pc.
 */
DELTAC_GLOBAL int deltac_rewind_call(struct deltac_walk *w, __u64 code)
{
	struct uprobe_task___deltac *utask = deltac_uprobe_task();
	struct uprobe___deltac *uprobe;
	__u64 top;

	if (!w || !utask)
		return 0;
	top = deltac_peek(w, w->regs[DELTAC_X86_64_SP]);
	/* To emulate a direct call, it moves the pc past the call, pushes that, and then jumps. */
	if (top == w->pc && (code >> 24 & 0xff) == DELTAC_X86_64_INT3) {
		w->regs[DELTAC_X86_64_SP] += 8;
		w->pc -= 5;
		return 1;
	}
	/* After a call that ran out of line, it pops the slot's address, and pushes the true one.
	 */
	uprobe = utask->active_uprobe;
	if (!bpf_core_field_exists(uprobe->arch.defparam.fixups) || !uprobe ||
	    !(uprobe->arch.defparam.fixups & DELTAC_UPROBE_FIX_CALL) ||
	    w->pc - utask->xol_vaddr < DELTAC_XOL_SLOT_BYTES)
		return 0;
	top -= uprobe->arch.defparam.ilen;
	if (top == utask->xol_vaddr || top == utask->vaddr)
		return 0;
	w->pc = utask->vaddr;
	return 1;
}

/* How far the CFA is above sp at an address near the pc; 0 for any other rule. */
DELTAC_INLINE int deltac_frame_size(struct deltac_walk *w, __u64 address)
{
	const struct deltac_cfa *cfa = &w->rule.cfa;

	return !deltac_find_rule(w, address) && w->rule.kind == DELTAC_FRAME &&
			       cfa->form == DELTAC_CFA_REGISTER && cfa->reg == deltac_sp_number(w)
		       ? cfa->offset
		       : 0;
}

/* Is the word at sp the value of some register, as it is just after a push? */
DELTAC_GLOBAL int deltac_may_have_pushed(struct deltac_walk *w)
{
	__u64 top;

	if (!w || deltac_read(w, &top, sizeof(top), *deltac_register(w, deltac_sp_number(w))))
		return 1;
	for (int i = 0; i < 32; i++)
		if (w->regs[i] == top && deltac_knows(w, i))
			return 1;
	return 0;
}

/*
 * Call this before the first step. It allows for what uprobes do to the thread's registers.
 * Returns 1 if deltac_rewind_breakpoint must follow, once the pc's rules can be found.
 */
DELTAC_GLOBAL int deltac_correct_first_frame(struct deltac_walk *w)
{
	struct uprobe_task___deltac *utask = deltac_uprobe_task();
	int may_be_midway;
	__u64 code;

	if (!w)
		return 0;
	code = deltac_peek(w, w->pc - sizeof(code));
	deltac_rewind_red_zone_skip(w, code);
	w->has_returned =
		DELTAC_ARCH_CALL(w->arch, ends_in_call, code) && deltac_is_in_uretprobe(w);
	if (w->has_returned)
		return 0;
	may_be_midway = w->arch == DELTAC_ARCH_X86_64 && utask && !deltac_is_in_entry_probe(utask);
	if (may_be_midway && (deltac_pop_trampoline(w) || deltac_rewind_call(w, code)))
		return 0;
	if (DELTAC_ARCH_CALL(w->arch, ends_in_breakpoint, code >> 48) && !deltac_may_have_pushed(w))
		return 1;
	return may_be_midway && (__u8)deltac_peek(w, w->pc) == DELTAC_X86_64_INT3 &&
	       deltac_may_have_pushed(w);
}

/* Is the word this far above sp a return address, or a uretprobe's stand-in for one? */
DELTAC_GLOBAL int deltac_has_return_at(struct deltac_walk *w, int offset)
{
	__u64 pc, code;

	if (!w || !(pc = deltac_peek(w, *deltac_register(w, deltac_sp_number(w)) + offset)))
		return 0;
	code = deltac_peek(w, pc - 8);
	return pc == deltac_xol_page() || DELTAC_ARCH_CALL(w->arch, ends_in_call, code) ||
	       DELTAC_ARCH_CALL(w->arch, ends_in_probed_call, code);
}

/*
 * Moves back to before a probed push, where only one of the pc and sp is past it. Both states
 * have a pc that is also right at another moment, so the stack must tell them apart.
 */
DELTAC_GLOBAL int deltac_rewind_breakpoint(struct deltac_walk *w)
{
	int size;

	if (!w)
		return 0;
	size = deltac_frame_size(w, w->pc);
	if (!size)
		return 0;
	if (!deltac_may_have_pushed(w)) {
		/* The int3 has run, and the kernel has yet to move the pc back to it. */
		if (size > 8 && deltac_frame_size(w, w->pc - 1) == size - 8)
			w->pc--;
	} else if ((deltac_frame_size(w, w->pc + 1) == size + 8 ||
		    deltac_frame_size(w, w->pc + 2) == size + 8) &&
		   !deltac_has_return_at(w, size - 8) && deltac_has_return_at(w, size)) {
		/* The kernel has emulated a push of 1 or 2 bytes, and not yet moved the pc. */
		*deltac_register(w, deltac_sp_number(w)) += 8;
	}
	return 0;
}

#endif
