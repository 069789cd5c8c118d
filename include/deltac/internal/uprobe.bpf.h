/* SPDX-License-Identifier: MIT */
/*
 * Takes a walk out of the code that the kernel runs on behalf of uprobes, anyone's, and
 * back into the probed program. Such code never gets a frame of its own. There are three kinds:
 *
 *  - The return trampoline, whose address a uretprobe puts in place of a return address.
 *    It begins the process's XOL page.
 *  - The other slots of that page, where probed instructions are executed out of line.
 *  - From Linux 6.18 on x86-64, the entry trampoline, which a probed nop is made to call.
 *
 * Include vmlinux.h or linux/bpf.h first.
 */
#ifndef DELTAC_UPROBE_BPF_H
#define DELTAC_UPROBE_BPF_H

#include <deltac/internal/step_frame.h>
#include <deltac/internal/task.bpf.h>

#define DELTAC_XOL_SLOT_BYTES 128 /* at most */

/*
 * x86-64's two trampolines push three registers in their first 4 bytes, make a system call
 * that ends at byte 13, pop registers and return. These are their first 8 bytes.
 */
#define DELTAC_RETURN_TRAMPOLINE_CODE 0x4fc0c74853415150ULL
#define DELTAC_ENTRY_TRAMPOLINE_CODE 0x50c0c74850534151ULL
#define DELTAC_TRAMPOLINE_SYSCALL_END 13
#define DELTAC_TRAMPOLINE_BYTES 18
#define DELTAC_X86_64_R11 11
#define DELTAC_X86_64_SYSCALL_CLOBBERS (1U | 1U << DELTAC_X86_64_CX | 1U << DELTAC_X86_64_R11)
/* `lea -128(%rsp), %rsp`, with which a nop of 10 bytes skips the red zone before its call. */
#define DELTAC_SKIP_RED_ZONE_CODE 0x8024648d48ULL

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct return_instance___deltac {
	unsigned long stack, orig_ret_vaddr;
	struct return_instance___deltac *next;
};

struct uprobe_task___deltac {
	struct return_instance___deltac *return_instances;
	unsigned long vaddr, xol_vaddr;
	void *auprobe;
};

struct task_struct___deltac_uprobe {
	struct uprobe_task___deltac *utask;
};
#pragma clang attribute pop

/* NULL until the current thread has hit a uprobe. The verifier allows direct loads through it. */
DELTAC_INLINE struct uprobe_task___deltac *deltac_uprobe_task(void)
{
	struct task_struct___deltac_uprobe *task = (void *)bpf_get_current_task_btf();

	return bpf_core_field_exists(task->utask) ? task->utask : NULL;
}

/* The kernel's record of the innermost return address that a uretprobe has replaced, or 0. */
DELTAC_INLINE __u64 deltac_first_probed_return(void)
{
	struct uprobe_task___deltac *utask = deltac_uprobe_task();

	return utask ? (__u64)BPF_CORE_READ(utask, return_instances) : 0;
}

/*
 * Copies the record at *next and moves that to the following one. Returns 0 if there is none.
 *
 * Linux 6.1 verifies the body of bpf_loop for its first pass only, and removes the branches
 * that this pass cannot take. A loop's state must therefore never start as a constant.
 */
DELTAC_INLINE int deltac_next_probed_return(__u64 *next, struct deltac_probed_return *found)
{
	struct return_instance___deltac *instance = (void *)*next;

	if (!bpf_core_type_exists(struct return_instance___deltac) || !instance)
		return 0;
	found->sp = BPF_CORE_READ(instance, stack);
	found->address = BPF_CORE_READ(instance, orig_ret_vaddr);
	*next = (__u64)BPF_CORE_READ(instance, next);
	return 1;
}

struct deltac_return_search {
	struct deltac_walk *walk;
	__u64 instance;
};

/* The body of bpf_loop; 1 ends the loop. */
static long deltac_try_probed_return(__u32 index, struct deltac_return_search *search)
{
	struct deltac_probed_return found = { 0 };

	return !deltac_next_probed_return(&search->instance, &found) ||
	       deltac_take_probed_return(search->walk, &found);
}

/* The bytes that an x86-64 trampoline has pushed before its instruction at this offset. */
DELTAC_INLINE __u64 deltac_trampoline_depth(__u64 offset, int is_entry)
{
	/* One pushes rcx, r11 and rax, and pops them. The other rax, rcx and r11, and pops two. */
	if (offset <= 4)
		return offset < 2 ? 8 * offset : offset < 4 ? 16 : 24;
	if (offset <= DELTAC_TRAMPOLINE_SYSCALL_END)
		return 24;
	if (is_entry)
		return offset == 14 ? 16 : offset == 16 ? 8 : 0;
	return offset == 15 ? 16 : 8;
}

/* Moves to the true return address if it can, and else stays at the trampoline's start. */
DELTAC_INLINE void deltac_leave_return_trampoline(struct deltac_walk *w, __u64 page)
{
	struct deltac_return_search search = { w, deltac_first_probed_return() };
	__u64 *sp = deltac_register(w, deltac_sp_number(w));
	__u64 offset = w->pc - page, pc;

	if (offset && deltac_peek(w, page) == DELTAC_RETURN_TRAMPOLINE_CODE) {
		*sp += deltac_trampoline_depth(offset, 0);
		w->known &= ~DELTAC_X86_64_SYSCALL_CLOBBERS;
	}
	/* Should the search fail, the byte before the trampoline belongs to another VMA. */
	w->pc = page;
	w->is_exact = 1;
	bpf_loop(DELTAC_MAX_PROBED_RETURNS, deltac_try_probed_return, &search, 0);
	if (w->pc != page || offset < DELTAC_TRAMPOLINE_SYSCALL_END)
		return;
	/* The system call has dropped the record, and put the address back on the stack. */
	pc = deltac_peek(w, *sp - 8);
	if (deltac_peek(w, pc - 8) && DELTAC_ARCH_CALL(w->arch, ends_in_call, w->words[0])) {
		w->pc = pc;
		w->is_exact = 0;
	}
}

/* Moves to the probed nop, from the call that has replaced it. Returns 1 if the pc was there. */
DELTAC_GLOBAL int deltac_leave_entry_trampoline(struct deltac_walk *w)
{
	__u64 slot, after, call;

	if (!w || w->arch != DELTAC_ARCH_X86_64 || !w->is_exact ||
	    w->pc % 4096 >= DELTAC_TRAMPOLINE_BYTES ||
	    deltac_peek(w, w->pc & -4096ULL) != DELTAC_ENTRY_TRAMPOLINE_CODE)
		return 0;
	slot = w->regs[DELTAC_X86_64_SP] + deltac_trampoline_depth(w->pc % 4096, 1);
	after = deltac_peek(w, slot);
	call = deltac_peek(w, after - 8);
	if ((call >> 24 & 0xff) != 0xe8 || after + ((__s64)call >> 32) != (w->pc & -4096ULL))
		return 0;
	w->regs[DELTAC_X86_64_SP] = slot + 8;
	w->pc = after - 5;
	w->known &= ~DELTAC_X86_64_SYSCALL_CLOBBERS;
	if (deltac_peek(w, after - 13) >> 24 == DELTAC_SKIP_RED_ZONE_CODE) {
		w->regs[DELTAC_X86_64_SP] += 128;
		w->pc -= 5;
	}
	return 1;
}

/*
 * Call this for a walk whose pc is in no file, or begins a page.
 * Returns 1 if the pc was in the kernel's code for uprobes.
 */
DELTAC_GLOBAL int deltac_leave_uprobe(struct deltac_walk *w)
{
	struct uprobe_task___deltac *utask;
	__u64 page, slot;

	if (!w || !w->pc)
		return 0;
	if (deltac_leave_entry_trampoline(w))
		return 1;
	page = deltac_xol_page();
	if (!page)
		return 0;
	/* A call that is executed out of line pushes an address in the slot, too. */
	utask = deltac_uprobe_task();
	slot = utask ? utask->xol_vaddr : 0;
	if (slot && w->pc - slot < DELTAC_XOL_SLOT_BYTES) {
		w->pc += utask->vaddr - slot;
		return 1;
	}
	if (w->pc - page >= DELTAC_TRAMPOLINE_BYTES)
		return 0;
	deltac_leave_return_trampoline(w, page);
	return 1;
}

/*
 * Call this before the first step, with the 8 bytes before the pc. If the thread is between the
 * two instructions that have replaced a probed nop of 10 bytes, it moves the walk back to the
 * first.
 */
DELTAC_INLINE void deltac_rewind_red_zone_skip(struct deltac_walk *w, __u64 code)
{
	__u64 call, target;

	if (w->arch != DELTAC_ARCH_X86_64 || code >> 24 != DELTAC_SKIP_RED_ZONE_CODE)
		return;
	call = deltac_peek(w, w->pc - 3);
	target = w->pc + 5 + ((__s64)call >> 32);
	if ((call >> 24 & 0xff) == 0xe8 && deltac_peek(w, target) == DELTAC_ENTRY_TRAMPOLINE_CODE) {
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

	/* From Linux 6.12 auprobe is set while the programs of an entry probe run. */
	if (!w || !utask || (bpf_core_field_exists(utask->auprobe) && utask->auprobe))
		return 0;
	/* Before Linux 6.11 the kernel still has its record of this return. */
	sp = *deltac_register(w, deltac_sp_number(w));
	instance = utask->return_instances;
	if (instance && instance->stack + deltac_pushed_by_call(w) == sp)
		return (instance->orig_ret_vaddr & w->address_mask) == w->pc;
	/* Later, a link register still leads to the trampoline, or else its pushes lie below sp. */
	if (DELTAC_ARCH(w->arch, link) != DELTAC_NO_REGISTER)
		return *deltac_register(w, DELTAC_ARCH(w->arch, link)) == deltac_xol_page();
	return deltac_xol_page() && !deltac_read(w, w->words, 24, sp - 24) &&
	       w->words[0] == w->regs[DELTAC_X86_64_R11] &&
	       w->words[1] == w->regs[DELTAC_X86_64_CX] && w->words[2] == w->regs[0];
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
	__u64 code;

	if (!w)
		return 0;
	code = deltac_peek(w, w->pc - sizeof(code));
	deltac_rewind_red_zone_skip(w, code);
	w->has_returned =
		DELTAC_ARCH_CALL(w->arch, ends_in_call, code) && deltac_is_in_uretprobe(w);
	return !w->has_returned && DELTAC_ARCH_CALL(w->arch, ends_in_breakpoint, code >> 48) &&
	       !deltac_may_have_pushed(w);
}

/*
 * A sample can come between a uprobe's int3 and the moment when the kernel moves the pc back
 * to it. If the int3 has replaced a push of one byte, the rule at the pc counts on a push that
 * has not run, and would give a false caller. The pc is the same once the kernel has emulated
 * the push, so the stack must tell the two apart.
 */
DELTAC_GLOBAL int deltac_rewind_breakpoint(struct deltac_walk *w)
{
	int before;

	if (!w)
		return 0;
	before = deltac_frame_size(w, w->pc - 1);
	if (before && deltac_frame_size(w, w->pc) == before + 8)
		w->pc--;
	return 0;
}

#endif
