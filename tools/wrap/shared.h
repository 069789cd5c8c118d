/*
 * The memory that `deltac wrap` shares with its library in the tool's process, and with its
 * watcher. It is a memfd, which the library maps by the path in WRAP_VARIABLE.
 */
#ifndef WRAP_SHARED_H
#define WRAP_SHARED_H

#include <limits.h>
#include <linux/bpf.h>
#include <linux/futex.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define WRAP_VARIABLE "DELTAC_WRAP"
#define WRAP_REQUESTS 32
#define WALKER_MAX_INSNS 16384
#define WALKER_MAX_FUNCTIONS 128
#define WALKER_MAX_MAPS 16

/* The sources of a 64-bit load, which older kernels' headers lack. */
enum {
	LOAD_MAP_FD = 1,
	LOAD_MAP_VALUE,
	LOAD_FUNCTION = 4,
	LOAD_MAP_INDEX,
};

enum walker_entry {
	ENTRY_STACK,
	ENTRY_STACKID,
	ENTRIES,
};

struct walker_function {
	uint32_t start, end; /* its instructions */
	char name[64];
	bool is_global;
	/* Of a global one: for each parameter the bytes that it points to, or 0 for a number. */
	uint32_t parameter_count, pointee_sizes[5];
};

/* wrap.bpf.c, relocated for this kernel. An instruction names a map by its index in map_ids. */
struct walker_code {
	uint32_t insn_count, function_count, map_count;
	uint32_t entries[ENTRIES]; /* indices of functions */
	uint32_t map_ids[WALKER_MAX_MAPS];
	struct walker_function functions[WALKER_MAX_FUNCTIONS];
	struct bpf_insn insns[WALKER_MAX_INSNS];
};

enum wrap_state {
	WRAP_STARTING,
	WRAP_HAS_WALKER, /* `code` is complete */
	WRAP_READY,	 /* and what was running has rules */
	WRAP_ABSENT,	 /* wrap could not set up, or has ended */
};

struct wrap_shared {
	/* The path for LD_PRELOAD, and the file that it leads to under wrap's /proc. */
	char library[32];
	uint64_t library_device, library_inode;
	uint32_t uprobe_type;	   /* of a perf event */
	uint32_t state;		   /* enum wrap_state; a futex */
	uint32_t watcher_is_ready; /* a futex */

	/*
	 * To get rules for a file and its libraries, a process puts PID << 32 | descriptor into a
	 * slot that is 0, and increments the futex `asked`. Once they are loaded, wrap clears the
	 * slot and increments the futex `answered`.
	 */
	uint64_t requests[WRAP_REQUESTS];
	uint32_t asked, answered;

	/* From the library: how many programs it has seen, rewritten, and failed to rewrite. */
	uint32_t programs, rewritten, refused;
	bool has_perf_callchains; /* the tool has asked perf events for stacks, without BPF */

	struct walker_code code;
};

static inline uint32_t shared_read(const uint32_t *word)
{
	return __atomic_load_n(word, __ATOMIC_SEQ_CST);
}

static inline void shared_wake(uint32_t *word)
{
	syscall(SYS_futex, word, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
}

static inline void shared_announce(uint32_t *word, uint32_t value)
{
	__atomic_store_n(word, value, __ATOMIC_SEQ_CST);
	shared_wake(word);
}

static inline void shared_increment(uint32_t *word)
{
	__atomic_add_fetch(word, 1, __ATOMIC_SEQ_CST);
	shared_wake(word);
}

/* Sleeps while the word has that value. It may return early, and does at the optional timeout. */
static inline void shared_await_change(uint32_t *word, uint32_t value,
				       const struct timespec *timeout)
{
	syscall(SYS_futex, word, FUTEX_WAIT, value, timeout, NULL, 0);
}

static inline bool insn_is_load(const struct bpf_insn *insn, unsigned int source)
{
	return insn->code == (BPF_LD | BPF_IMM | BPF_DW) && insn->src_reg == source;
}

#endif
