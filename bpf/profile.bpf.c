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

char licence[] SEC("license") = "Dual MIT/GPL";

struct lane {
	__u32 is_busy;
	struct deltac_stack stack;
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
	const struct sample_header *header;
	__u64 first_page;
};

static long copy_page(__u32 index, const struct copy *copy)
{
	__u64 address = copy->first_page + (__u64)index * PIECE_BYTES;
	struct stack_piece *piece;
	char probe;

	/* The last of the room is for the samples themselves. */
	if (bpf_ringbuf_query(&records, BPF_RB_AVAIL_DATA) > RING_BYTES / 8 * 7)
		return 1;
	/* Large frames have pages that were never touched. */
	if (bpf_probe_read_user(&probe, 1, (const void *)address))
		return 0;
	piece = bpf_ringbuf_reserve(&records, sizeof(*piece), 0);
	if (!piece)
		return 1;
	piece->type = RECORD_PIECE;
	piece->lane = copy->header->lane;
	piece->time_ns = copy->header->time_ns;
	piece->address = address;
	piece->size = bpf_probe_read_user(piece->bytes, PIECE_BYTES, (const void *)address)
			      ? 0
			      : PIECE_BYTES;
	bpf_ringbuf_submit(piece, BPF_RB_NO_WAKEUP);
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
	struct copy copy = { &lane->header, (sp - RED_ZONE_BYTES) & -(__u64)PIECE_BYTES };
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
	if (lane->header.has_walk) {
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
	lane->header.has_walk = end == DELTAC_END_NO_PROCESS || end == DELTAC_END_NO_MAPPING;
	bpf_get_current_comm(lane->header.command, sizeof(lane->header.command));
	if (lane->header.has_walk)
		copy_stack(lane);

	/* User space comes by often enough, unless it has mappings to register or falls behind. */
	wake = lane->header.has_walk || bpf_ringbuf_query(&records, BPF_RB_AVAIL_DATA) > 1 << 20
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
