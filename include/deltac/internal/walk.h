/* SPDX-License-Identifier: MIT */
/*
 * A walk's registers, and the two functions through which it sees the process: deltac_read
 * and deltac_find_rule. BPF programs and user space compile this same code, and differ in those.
 */
#ifndef DELTAC_WALK_H
#define DELTAC_WALK_H

#ifdef __bpf__
#include <bpf/bpf_helpers.h>
#endif
#include <deltac/internal/arch.h>

#ifdef __bpf__
/*
 * Weak symbols let libbpf link several source files that include these headers. cilium/ebpf
 * refuses them before 0.21.
 */
#ifdef DELTAC_NO_WEAK
#define DELTAC_WEAK
#else
#define DELTAC_WEAK __attribute__((weak))
#endif
/*
 * A global function, which the verifier checks once and not again on each path to it. Such
 * a function must allow for NULL pointers, and can return only an int, so these leave a 64-bit
 * result in w->words[0].
 *
 * Linux 6.1 gives a chain of calls 512 bytes of stack, and rounds each frame up to 32. So that
 * the program keeps 400, a walk without runtimes' frames is three calls deep, its loop's body
 * included, and no function takes more than 32 bytes. tests/guest/budget.sh checks that.
 *
 * A loop that returns a value has its variables declared before it. Otherwise clang -O1 may copy
 * the result's register before that is set, which the verifier refuses.
 */
#define DELTAC_GLOBAL DELTAC_WEAK __attribute__((noinline))
/* Keeps the compiler from moving or dropping a bound that the verifier must see. */
#define DELTAC_OPAQUE(variable) __asm__ volatile("" : "+r"(variable))

/* Copies from the memory of the process. Returns 0; or, having written zeros, 1 if it cannot. */
DELTAC_INLINE int deltac_read(struct deltac_walk *w, void *to, __u32 size, __u64 address)
{
	return bpf_probe_read_user(to, size, (const void *)address) != 0;
}
#else
#define DELTAC_GLOBAL static inline
#define DELTAC_OPAQUE(variable) ((void)0)

int deltac_read(struct deltac_walk *w, void *to, __u32 size, __u64 address);
#endif

/*
 * Sets w->rule to the rule at a run-time address, which may be "none". Returns 0,
 * or the enum deltac_end that says why the address has no table.
 */
int deltac_find_rule(struct deltac_walk *w, __u64 address);

#define DELTAC_LOWEST_ADDRESS 4096

/* No code is mapped in the first page, or at an address with any of the top 8 bits set. */
DELTAC_INLINE int deltac_may_be_code(__u64 address)
{
	return address >= DELTAC_LOWEST_ADDRESS && !(address >> 56);
}

DELTAC_INLINE __u32 deltac_sp_number(const struct deltac_walk *w)
{
	return DELTAC_ARCH(w->arch, sp);
}

DELTAC_INLINE __u32 deltac_fp_number(const struct deltac_walk *w)
{
	return DELTAC_ARCH(w->arch, fp);
}

/* The register's bit in w->known; 0 for DELTAC_NO_REGISTER. */
DELTAC_INLINE __u32 deltac_register_bit(__u32 reg)
{
	return (__u32)(1ULL << reg);
}

/* Does the register hold its value in the current frame, and not in some callee's? */
DELTAC_INLINE int deltac_knows(const struct deltac_walk *w, __u32 reg)
{
	return w->known >> (reg & 31) & 1;
}

DELTAC_INLINE __u64 *deltac_register(struct deltac_walk *w, __u64 reg)
{
	DELTAC_OPAQUE(reg);
	return &w->regs[reg & 31];
}

/* The word at an address, or 0. It is also left in w->words[0]. */
DELTAC_INLINE __u64 deltac_peek(struct deltac_walk *w, __u64 address)
{
	deltac_read(w, w->words, 8, address);
	return w->words[0];
}

/*
 * The address whose rule holds.
 * A call can end a function, so it is one byte before a return address.
 */
DELTAC_INLINE __u64 deltac_rule_address(const struct deltac_walk *w)
{
	return w->pc - !w->is_exact;
}

/* The current frame's address and flags. */
DELTAC_INLINE __u64 deltac_current_frame(const struct deltac_walk *w)
{
	return deltac_frame_address(w->pc) |
	       (w->is_exact > w->has_returned ? DELTAC_FRAME_EXACT : 0) |
	       (w->guessed | w->assumed ? DELTAC_FRAME_GUESS : 0);
}

/*
 * Makes the current frame an interrupted one, of which every register is known.
 * w->words holds a struct pt_regs, which begins a new walk, or a signal frame's registers.
 */
DELTAC_INLINE void deltac_take_registers(struct deltac_walk *w, int from_signal)
{
	w->is_exact = 1;
	w->guessed = w->has_returned = w->is_unchecked = w->has_rule = 0;
	if (!from_signal) {
		w->assumed = 0;
		w->descents = 0;
	}
	(void)DELTAC_ARCH_CALL(w->arch, take_registers, w, from_signal);
}

/*
 * Also sets the mask that strips a signature from a return address. The main stack
 * lies at the top of the address space, so its address gives the number of valid
 * bits; without one, 48 are assumed.
 */
DELTAC_INLINE void deltac_set_stack_top(struct deltac_walk *w, __u64 stack_top)
{
	w->stack_top = stack_top;
	if (DELTAC_ARCH(w->arch, has_signed_returns))
		w->address_mask = stack_top ? stack_top : 1ULL << 47;
	else
		w->address_mask = ~0ULL;
	for (int shift = 1; shift < 64; shift *= 2)
		w->address_mask |= w->address_mask >> shift;
}

/* How far a function's sp on entry lies below its caller's. */
DELTAC_INLINE __u64 deltac_pushed_by_call(const struct deltac_walk *w)
{
	return DELTAC_ARCH(w->arch, link) == DELTAC_NO_REGISTER ? 8 : 0;
}

/* The kernel nests no more uretprobes than this in one thread. */
#define DELTAC_MAX_PROBED_RETURNS 64

/* A return address that a uretprobe has replaced by that of the kernel's trampoline. */
struct deltac_probed_return {
	__u64 sp; /* on entry to the probed function */
	__u64 address;
};

/* The trampoline begins a page, which few return addresses do. */
DELTAC_INLINE int deltac_may_be_trampoline(__u64 pc)
{
	return !(pc % 4096);
}

/* For a walk at the trampoline: takes the address, and returns 1, if it is this frame's. */
DELTAC_INLINE int deltac_take_probed_return(struct deltac_walk *w,
					    const struct deltac_probed_return *probed)
{
	if (*deltac_register(w, deltac_sp_number(w)) != probed->sp + deltac_pushed_by_call(w))
		return 0;
	w->pc = probed->address & w->address_mask;
	w->is_exact = 0;
	return 1;
}

/*
 * Counts a step that does not go up the stack, as every loop must have. Returns
 * 1 if an earlier one led to the same sp. This is Brent's cycle detection, with
 * the sp of each 2^n-th such step kept in w->cycle_sp.
 */
DELTAC_INLINE int deltac_closes_loop(struct deltac_walk *w, __u64 new_sp)
{
	__u32 count;

	if (w->descents && w->cycle_sp == new_sp)
		return 1;
	count = w->descents + 1U;
	if (!(count & (count - 1)))
		w->cycle_sp = new_sp;
	w->descents = count;
	return 0;
}

#endif
