/* The BPF side of `deltac profile`: one stack for each sample or probe hit. */
#include <linux/bpf.h>

#define DELTAC_MAX_FRAMES 1024
#include <deltac/unwind.bpf.h>

#include "profile/records.h"

_Static_assert(DELTAC_MAX_FRAMES == PROFILE_MAX_FRAMES, "user space walks as deep");

#define RING_BYTES (32U << 20)
#define COPY_MAX_BYTES (8U << 20)
#define COPY_GUESS_BYTES (64U << 10)
#define OTHER_STACK_PAGES 8
#define OTHER_STACK_HOPS 32
#define OWN_STACK_PAGES 512
#define RED_ZONE_BYTES 128
#define X86_64_RAX_AT 10 /* in words of struct pt_regs; aarch64 has x0 first */

char licence[] SEC("license") = "Dual MIT/GPL";

struct lane {
	__u32 is_busy;
	struct deltac_stack stack;
	__u64 sent_hashes[PIECE_SLOTS];
	struct stack_piece piece;
	struct sample_header header;
	__u64 body[DELTAC_MAX_FRAMES + MAX_KERNEL_FRAMES + sizeof(struct deltac_walk) / 8];
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, LANES_PER_CPU);
	__type(key, __u32);
	__type(value, struct lane);
} lanes SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct sample_counters);
} counters SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, RING_BYTES);
} records SEC(".maps");

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct thread_struct___x86 {
	unsigned long fsbase;
};

struct thread_struct___arm {
	struct {
		unsigned long tp_value;
	} uw;
};

struct task_struct___signal {
	unsigned long sas_ss_sp, sas_ss_size;
};

struct task_struct___x86 {
	struct thread_struct___x86 thread;
};

struct task_struct___arm {
	struct thread_struct___arm thread;
};
#pragma clang attribute pop

/* C libraries put a thread's own data just above its stack. */
static __u64 thread_pointer(void)
{
	struct task_struct___x86 *x86 = (void *)bpf_get_current_task();
	struct task_struct___arm *arm = (void *)x86;

	return deltac_config.aarch64 ? BPF_CORE_READ(arm, thread.uw.tp_value)
				     : BPF_CORE_READ(x86, thread.fsbase);
}

static __always_inline int is_on_alternate_stack(__u64 sp)
{
	struct task_struct___signal *task = (void *)bpf_get_current_task();

	return sp - BPF_CORE_READ(task, sas_ss_sp) < BPF_CORE_READ(task, sas_ss_size);
}

struct copy {
	struct lane *lane;
	__u64 first_page;
};

/* A bijection in each argument, so pages that differ in one word never have the same hash. */
static __always_inline __u64 mix(__u64 hash, __u64 word)
{
	hash = (hash ^ word) * 0x9e3779b97f4a7c15ULL;
	return hash ^ hash >> 32;
}

/* Global, so that the verifier goes through the loop once. Four chains hide the latency. */
__attribute__((noinline)) int hash_piece(const struct stack_piece *piece, __u64 *hash)
{
	__u64 a = 1, b = 2, c = 3, d = 4;

	if (!piece || !hash)
		return 0;
	for (unsigned long i = 0; i < PIECE_BYTES / 8; i += 4) {
		a = mix(a, piece->words[i]);
		b = mix(b, piece->words[i + 1]);
		c = mix(c, piece->words[i + 2]);
		d = mix(d, piece->words[i + 3]);
	}
	*hash = mix(mix(mix(mix(piece->address, a), b), c), d);
	return 0;
}

static long copy_page(__u32 index, const struct copy *copy)
{
	__u64 address = copy->first_page + (__u64)index * PIECE_BYTES;
	__u64 slot = PIECE_SLOT(address), size = sizeof(struct stack_piece), hash = 0;
	struct lane *lane = copy->lane;
	struct stack_piece *piece = &lane->piece;

	/* Large frames have pages that were never touched. A failed read clears all its bytes. */
	if (bpf_probe_read_user(piece->words, 1, (const void *)address) ||
	    bpf_probe_read_user(piece->words, PIECE_BYTES, (const void *)address) ||
	    !deltac_is_at_most(&slot, PIECE_SLOTS - 1))
		return 0;
	piece->type = RECORD_PIECE;
	piece->lane = lane->header.lane;
	piece->time_ns = lane->header.time_ns;
	piece->address = address;
	hash_piece(piece, &hash);
	if (lane->sent_hashes[slot] == hash) {
		piece->type = RECORD_SAME_PIECE;
		size -= PIECE_BYTES;
	}
	/* The last of the room is for the samples themselves. */
	if (bpf_ringbuf_query(&records, BPF_RB_AVAIL_DATA) > RING_BYTES / 8 * 7 ||
	    bpf_ringbuf_output(&records, piece, size, BPF_RB_NO_WAKEUP)) {
		lane->header.flags |= SAMPLE_COPY_IS_CUT;
		return 1;
	}
	lane->sent_hashes[slot] = hash;
	return 0;
}

/* The page where frame pointers lead out of a stack, as from Go's runtime to a goroutine; or 0. */
static __always_inline __u64 find_other_stack(__u64 fp, __u64 start, __u64 size)
{
	if (fp - start >= size)
		return 0;
	for (int i = 0; i < OTHER_STACK_HOPS; i++) {
		if (bpf_probe_read_user(&fp, sizeof(fp), (const void *)fp))
			return 0;
		if (fp - start >= size)
			return fp & -(__u64)PIECE_BYTES;
	}
	return 0;
}

static __always_inline void copy_stack(struct lane *lane)
{
	struct deltac_walk *w = &lane->stack.walk;
	__u64 sp = *deltac_register(w, deltac_sp_number(w));
	struct copy copy = { lane, (sp - RED_ZONE_BYTES) & -(__u64)PIECE_BYTES };
	__u64 size = w->stack_top - sp, pages, thread = bpf_get_current_pid_tgid();

	if (size > COPY_MAX_BYTES)
		size = thread_pointer() - sp;
	if (size > COPY_MAX_BYTES)
		size = COPY_GUESS_BYTES;
	pages = (sp + size - copy.first_page) / PIECE_BYTES + 1;
	bpf_loop(pages, copy_page, &copy, 0);
	copy.first_page = find_other_stack(*deltac_register(w, deltac_fp_number(w)),
					   copy.first_page, pages * PIECE_BYTES);
	if (copy.first_page)
		bpf_loop(OTHER_STACK_PAGES, copy_page, &copy, 0);
	/* A handler on an alternate stack leads back to the thread's own, at a depth not known
	 * here. */
	if (is_on_alternate_stack(sp)) {
		copy.first_page =
			(thread >> 32 == (__u32)thread ? w->stack_top : thread_pointer()) &
			-(__u64)PIECE_BYTES;
		copy.first_page -= (OWN_STACK_PAGES - 1UL) * PIECE_BYTES;
		bpf_loop(OWN_STACK_PAGES, copy_page, &copy, 0);
	}
}

/* Packs the sample after its header, and returns its size. */
static __always_inline __u64 pack(void *context, struct lane *lane, int with_kernel)
{
	__u64 depth = lane->stack.depth, used;
	long kernel_bytes = 0;

	if (!deltac_is_at_most(&depth, DELTAC_MAX_FRAMES))
		return 0;
	bpf_probe_read_kernel(lane->body, 8 * depth, lane->stack.frames);
	if (with_kernel)
		kernel_bytes =
			bpf_get_stack(context, lane->body + depth, 8UL * MAX_KERNEL_FRAMES, 0);
	used = kernel_bytes > 0 ? (__u64)kernel_bytes / 8 : 0;
	lane->header.depth = depth;
	lane->header.kernel_depth = used;
	used += depth;
	if (!deltac_is_at_most(&used, DELTAC_MAX_FRAMES + MAX_KERNEL_FRAMES))
		return 0;
	if (lane->header.flags & SAMPLE_HAS_WALK) {
		bpf_probe_read_kernel(lane->body + used, sizeof(struct deltac_walk),
				      &lane->stack.walk);
		used += sizeof(struct deltac_walk) / 8;
	}
	return sizeof(lane->header) + 8 * used;
}

static __always_inline struct lane *take_lane(void)
{
	for (__u32 i = 0; i < LANES_PER_CPU; i++) {
		__u32 index = i;
		struct lane *lane = bpf_map_lookup_elem(&lanes, &index);

		if (lane && !__sync_val_compare_and_swap(&lane->is_busy, 0, 1)) {
			lane->header.lane = bpf_get_smp_processor_id() * LANES_PER_CPU + i;
			return lane;
		}
	}
	return NULL;
}

static __always_inline int take_stack(void *context, int with_kernel)
{
	__u32 zero = 0;
	struct sample_counters *counts = bpf_map_lookup_elem(&counters, &zero);
	struct lane *lane = counts ? take_lane() : NULL;
	__u64 end, size, wake;

	if (!lane) {
		if (counts)
			__sync_fetch_and_add(&counts->dropped, 1);
		return 0;
	}
	lane->header.time_ns = bpf_ktime_get_ns();
	lane->header.pid = deltac_current_pid();
	lane->header.cookie = deltac_begin(&lane->stack.walk, DELTAC_FOLLOW_FP);
	end = deltac_finish(&lane->stack);
	lane->header.end = end;
	lane->header.flags =
		end == DELTAC_END_NO_PROCESS || end == DELTAC_END_NO_MAPPING ? SAMPLE_HAS_WALK : 0;
	bpf_get_current_comm(lane->header.command, sizeof(lane->header.command));
	if (lane->header.flags & SAMPLE_HAS_WALK)
		copy_stack(lane);

	/* User space comes by often enough, unless it has mappings to register or falls behind. */
	wake = lane->header.flags & SAMPLE_HAS_WALK ||
			       bpf_ringbuf_query(&records, BPF_RB_AVAIL_DATA) > 1 << 20
		       ? BPF_RB_FORCE_WAKEUP
		       : BPF_RB_NO_WAKEUP;
	size = pack(context, lane, with_kernel);
	if (!deltac_is_at_most(&size, sizeof(lane->header) + sizeof(lane->body)) || !size ||
	    bpf_ringbuf_output(&records, &lane->header, size, wake)) {
		__sync_fetch_and_add(&counts->dropped, 1);
	} else if (deltac_is_at_most(&end, DELTAC_END_COUNT - 1)) {
		__sync_fetch_and_add(&counts->bytes, size + BPF_RINGBUF_HDR_SZ);
		__sync_fetch_and_add(&counts->ends[end], 1);
	}
	lane->is_busy = 0;
	return 0;
}

SEC("perf_event")
int on_sample(void *context)
{
	return take_stack(context, 1);
}

SEC("uprobe")
int on_probe(void *context)
{
	return take_stack(context, 0);
}

SEC("uretprobe")
int on_choice(void *context)
{
	__u32 zero = 0;
	struct sample_counters *counts = bpf_map_lookup_elem(&counters, &zero);
	struct choice_record choice = { .header.type = RECORD_CHOICE };
	struct task_struct___deltac *task = deltac_current_task();

	choice.header.pid = deltac_current_pid();
	choice.header.time_ns = bpf_ktime_get_ns();
	choice.stack_top = BPF_CORE_READ(task, mm, start_stack);
	/* The context is the user's registers. */
	bpf_probe_read_kernel(&choice.address, sizeof(choice.address),
			      (const __u64 *)context + (deltac_config.aarch64 ? 0 : X86_64_RAX_AT));
	if (bpf_ringbuf_output(&records, &choice, sizeof(choice), BPF_RB_FORCE_WAKEUP) && counts)
		__sync_fetch_and_add(&counts->dropped, 1);
	return 0;
}
