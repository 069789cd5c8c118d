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
#ifndef DELTAC_UPROBE_CODE_BPF_H
#define DELTAC_UPROBE_CODE_BPF_H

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

/* x86-64's record of a probed instruction that is executed out of line. */
struct uprobe___deltac {
	struct {
		struct {
			__u8 fixups, ilen;
		} defparam;
	} arch;
};

struct uprobe_task___deltac {
	struct return_instance___deltac *return_instances, *ri_pool;
	struct uprobe___deltac *active_uprobe;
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

/*
 * From Linux 6.14 the kernel keeps its records for reuse, and the first in that pool is the one
 * that it has dropped last. Returns its address if it was of a return to this sp, or else 0.
 */
DELTAC_INLINE __u64 deltac_dropped_return(const struct deltac_walk *w, __u64 sp)
{
	struct uprobe_task___deltac *utask = deltac_uprobe_task();
	struct return_instance___deltac *instance =
		utask && bpf_core_field_exists(utask->ri_pool) ? utask->ri_pool : NULL;

	return instance && instance->stack + deltac_pushed_by_call(w) == sp
		       ? instance->orig_ret_vaddr
		       : 0;
}

/* The kernel's innermost record if it is of a return to this sp, or else NULL. */
DELTAC_INLINE struct return_instance___deltac *deltac_pending_return(const struct deltac_walk *w,
								     __u64 sp)
{
	struct uprobe_task___deltac *utask = deltac_uprobe_task();
	struct return_instance___deltac *instance = utask ? utask->return_instances : NULL;

	return instance && instance->stack + deltac_pushed_by_call(w) == sp ? instance : NULL;
}

/*
 * Takes off the stack what x86-64's return trampoline has pushed at this offset. Its system call
 * takes these steps, and a sample can come after any of them:
 *
 *  1. It restores the pushed registers, so that rcx is no longer the pc, and pops them.
 *  2. It sets the pc to the true address, drops its record, and runs the probe's programs.
 *  3. It takes sp back, and then the pc.
 *  4. It writes the true address over the pushed rax, and sets rcx to the pc.
 */
DELTAC_GLOBAL int deltac_pop_return_trampoline(struct deltac_walk *w, __u64 offset)
{
	if (!w || !offset || deltac_peek(w, w->pc - offset) != DELTAC_RETURN_TRAMPOLINE_CODE)
		return 0;
	if (offset != DELTAC_TRAMPOLINE_SYSCALL_END ||
	    !deltac_pending_return(w, w->regs[DELTAC_X86_64_SP]))
		w->regs[DELTAC_X86_64_SP] += deltac_trampoline_depth(offset, 0);
	w->known &= ~DELTAC_X86_64_SYSCALL_CLOBBERS;
	return 0;
}

/* Moves from the trampoline's start to the true address, for a thread that is past step 3. */
DELTAC_GLOBAL int deltac_take_dropped_return(struct deltac_walk *w, __u64 offset)
{
	__u64 pc;

	if (!w)
		return 0;
	if (offset == DELTAC_TRAMPOLINE_SYSCALL_END && w->regs[DELTAC_X86_64_CX] != w->pc + offset)
		pc = deltac_dropped_return(w, w->regs[DELTAC_X86_64_SP]);
	else
		pc = deltac_peek(w, w->regs[DELTAC_X86_64_SP] - 8);
	if (deltac_peek(w, pc - 8) && DELTAC_ARCH_CALL(w->arch, ends_in_call, w->words[0])) {
		w->pc = pc;
		w->is_exact = 0;
	}
	return 0;
}

/* Moves to the true return address if it can, and else stays at the trampoline's start. */
DELTAC_INLINE void deltac_leave_return_trampoline(struct deltac_walk *w, __u64 page)
{
	struct deltac_return_search search = { w, deltac_first_probed_return() };
	__u64 offset = w->pc - page;

	deltac_pop_return_trampoline(w, offset);
	/* Should the search fail, the byte before the trampoline belongs to another VMA. */
	w->pc = page;
	w->is_exact = 1;
	bpf_loop(DELTAC_MAX_PROBED_RETURNS, deltac_try_probed_return, &search, 0);
	if (w->pc == page && offset >= DELTAC_TRAMPOLINE_SYSCALL_END)
		deltac_take_dropped_return(w, offset);
}

/* Moves to the probed nop, from the call that has replaced it. Returns 1 if the pc was there. */
DELTAC_GLOBAL int deltac_leave_entry_trampoline(struct deltac_walk *w)
{
	__u64 slot, after, call;
	int is_absent, skips;

	if (!w || w->arch != DELTAC_ARCH_X86_64 || !w->is_exact ||
	    w->pc % 4096 >= DELTAC_TRAMPOLINE_BYTES)
		return 0;
	is_absent = deltac_read(w, w->words, 8, w->pc & -4096ULL);
	if (!is_absent && w->words[0] != DELTAC_ENTRY_TRAMPOLINE_CODE)
		return 0;
	slot = w->regs[DELTAC_X86_64_SP] + deltac_trampoline_depth(w->pc % 4096, 1);
	after = deltac_peek(w, slot);
	call = deltac_peek(w, after - 8);
	if ((call >> 24 & 0xff) != 0xe8 || after + ((__s64)call >> 32) != (w->pc & -4096ULL))
		return 0;
	/* During the page's first fault, only the way in which it was called shows what it is. */
	skips = deltac_peek(w, after - 13) >> 24 == DELTAC_SKIP_RED_ZONE_CODE;
	if (is_absent && !skips)
		return 0;
	w->regs[DELTAC_X86_64_SP] = slot + (skips ? 8 + 128 : 8);
	w->pc = after - (skips ? 10 : 5);
	w->known &= ~DELTAC_X86_64_SYSCALL_CLOBBERS;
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

#endif
