/*
 * The BPF side of `deltac profile`: one stack for each sample or probe hit. The walk finds
 * its mappings as deltac_trace does, in a private map of inodes whose cookies number
 * user space's objects. At a file that is not entered there, it is handed over.
 */
#include <linux/bpf.h>

#include "profile/records.h"

#define DELTAC_NO_PINNING
#define DELTAC_ANY_LAYOUT
#define DELTAC_LANES SLOTS_PER_CPU
#include <deltac/internal/span.bpf.h>
#include <deltac/internal/walker.bpf.h>

#include "profile/cgroup.bpf.h"
#include "profile/filter.bpf.h"
#include "profile/interpreted.bpf.h"
#include "profile/output.bpf.h"

#define TASK_DEAD 0x80

char licence[] SEC("license") = "Dual MIT/GPL";

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct sample_counters);
} counters SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u64);
} kernel_time SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct kernel_name);
} kernel_name SEC(".maps");

/* Anonymous code in the program's text, or just before a file's later segment. */
static __always_inline int may_be_copied_text(struct deltac_vma *vma,
					      const struct deltac_mapping *mapping)
{
	struct mm_struct___deltac *mm = (void *)vma->mm;

	return (mapping->start < BPF_CORE_READ(mm, end_code) &&
		mapping->end > BPF_CORE_READ(mm, start_code)) ||
	       (deltac_find_vma(vma, mapping->end) && vma->file && vma->page_offset);
}

/* DELTAC_END_NO_PROCESS, from which no guess goes on, marks the walks to hand over. */
DELTAC_GLOBAL int deltac_on_new_mapping(struct deltac_scratch *s)
{
	const struct process_hint *hint;
	struct deltac_mapping *mapping;
	int has_jit_rules;

	if (!s)
		return 0;
	mapping = deltac_current_mapping(s);
	if (mapping->flags & DELTAC_INODE_HAS_TABLE ||
	    (mapping->failure && mapping->failure != DELTAC_END_NOT_LOADED))
		return 0;
	hint = find_hint(s);
	has_jit_rules = hint && hint->has_jit_rules;
	if (mapping->cookie && !has_jit_rules)
		return 0;
	if (!mapping->cookie && !mapping->failure && !s->search.vma.file) {
		if (!has_jit_rules && !may_be_copied_text(&s->search.vma, mapping))
			return 0;
		s->search.vma.key = (struct deltac_inode_key){ .inode = ANONYMOUS_INODE };
	}
	mapping->failure = DELTAC_END_NO_PROCESS;
	return 0;
}

static __always_inline void put_native_frame(void *box, __u64 index, __u64 frame,
					     const struct deltac_mapping *mapping)
{
	if (mapping->cookie)
		frame = (frame - mapping->bias) | FRAME_IN_OBJECT |
			(__u64)(mapping->cookie - 1) << FRAME_ADDRESS_BITS;
	put_frame(box, index, frame);
}

static __always_inline void put_interpreted(struct deltac_scratch *s, struct deltac_iter *it,
					    void *box)
{
	put_interpreted_frame(s, it, box);
}

/* Groups are matched with loops from the root, so a count that is cut short must be repeated. */
static __always_inline void begin_handover(struct deltac_scratch *s, struct record_buffer *box)
{
	box->header.flags |= SAMPLE_IS_HANDED_OVER;
	box->handover.address = deltac_rule_address(&s->walk);
	box->handover.id.key = s->search.vma.key;
	box->handover.id.state = s->search.vma.state;
	box->handover.kept = s->depth - !s->runtimes.frames_to_count;
	bpf_probe_read_kernel(&box->handover.walk, sizeof(s->runtimes.saved_walk),
			      s->runtimes.frames_to_count ? (void *)s->runtimes.saved_walk
							  : &s->walk);
	box->last_anchor = s->runtimes.current_anchor = 0;
}

static long sample_pass(__u32 pass, const struct deltac_loop *loop)
{
	struct deltac_scratch *s = loop->scratch;
	struct record_buffer *box = loop->to;

	/* Runtimes' frames cannot be read later, as native ones can from a copy of the stack. */
	if (box->header.flags & SAMPLE_IS_HANDED_OVER)
		put_anchor(s, box);
	else if (s->walk.end == DELTAC_END_NO_PROCESS &&
		 (s->runtimes.frames_to_count ||
		  deltac_has_left_native(&s->walk, &s->run, &s->runtimes)))
		begin_handover(s, box);
	return deltac_pass(loop, put_native_frame, put_interpreted);
}

struct sampling {
	struct record_buffer *box;
	__u64 instance; /* the next probed return to copy */
};

static long take_probed_return(__u32 count, struct sampling *sampling)
{
	struct handover *handover = &sampling->box->handover;
	__u64 index = count;

	if (!deltac_is_at_most(&index, DELTAC_MAX_PROBED_RETURNS - 1) ||
	    !deltac_next_probed_return(&sampling->instance, &handover->probed[index]))
		return 1;
	handover->probed_count = index + 1;
	return 0;
}

static __always_inline void hand_over(struct deltac_scratch *s, struct record_buffer *box)
{
	struct sampling sampling = { box, deltac_first_probed_return() };

	box->handover.runtime_count = s->runtimes.count;
	for (int i = 0; i < DELTAC_MAX_RUNTIMES; i++) {
		box->handover.runtimes[i].bias = s->runtimes.iters[i].bias;
		box->handover.runtimes[i].grouping = s->runtimes.iters[i].grouping;
	}
	deltac_read_thread_pointer(&box->handover.thread_pointer);
	box->handover.probed_count = 0;
	bpf_loop(DELTAC_MAX_PROBED_RETURNS, take_probed_return, &sampling, 0);
	copy_stack(box, &box->handover.walk);
}

/* Appends the rest of the record to the user's frames. Returns its size. */
static __always_inline __u64 pack(void *context, struct record_buffer *box, int with_kernel)
{
	__u64 used = box->header.depth, probed = box->handover.probed_count, size = 0;
	long kernel_bytes = 0;

	if (!deltac_is_at_most(&used, PROFILE_MAX_FRAMES))
		return 0;
	if (with_kernel)
		kernel_bytes = bpf_get_stack(context, box->body + used, 8UL * MAX_KERNEL_FRAMES, 0);
	box->header.kernel_depth = kernel_bytes > 0 ? (__u64)kernel_bytes / 8 : 0;
	used += box->header.kernel_depth;
	if (!deltac_is_at_most(&used, PROFILE_MAX_FRAMES + MAX_KERNEL_FRAMES))
		return 0;
	if (box->header.flags & SAMPLE_IS_HANDED_OVER &&
	    deltac_is_at_most(&probed, DELTAC_MAX_PROBED_RETURNS)) {
		size = __builtin_offsetof(struct handover, probed) +
		       probed * sizeof(struct deltac_probed_return);
		bpf_probe_read_kernel(box->body + used, size, &box->handover);
	}
	if (box->header.flags & SAMPLE_HAS_TRAILER) {
		bpf_probe_read_kernel((char *)(box->body + used) + size, sizeof(box->trailer),
				      &box->trailer);
		size += sizeof(box->trailer);
	}
	return sizeof(box->header) + 8 * used + size;
}

static __always_inline void send(void *context, struct record_buffer *box, int with_kernel,
				 struct sample_counters *counts)
{
	/* User space comes by often enough, unless it has a file or a page to load, or falls
	 * behind. */
	__u64 wake = box->header.flags & SAMPLE_IS_HANDED_OVER || box->trailer.unread ||
				     bpf_ringbuf_query(&records, BPF_RB_AVAIL_DATA) > 1 << 20
			     ? BPF_RB_FORCE_WAKEUP
			     : BPF_RB_NO_WAKEUP;
	__u64 size = pack(context, box, with_kernel), end = box->header.end;

	if (!deltac_is_at_most(&size, sizeof(box->header) + sizeof(box->body)) || !size ||
	    bpf_ringbuf_output(&records, &box->header, size, wake)) {
		__sync_fetch_and_add(&counts->dropped, 1);
	} else if (deltac_is_at_most(&end, DELTAC_END_COUNT - 1)) {
		__sync_fetch_and_add(&counts->bytes, size + BPF_RINGBUF_HDR_SZ);
		__sync_fetch_and_add(&counts->ends[end], 1);
	}
}

static __always_inline int take_stack(void *context, int with_kernel)
{
	const __u32 zero = 0;
	struct sample_counters *counts = bpf_map_lookup_elem(&counters, &zero);
	__u64 time_ns = bpf_ktime_get_ns();
	__u32 slot = deltac_claim_scratch();
	struct deltac_scratch *s = deltac_scratch_at(slot);
	struct record_buffer *box = bpf_map_lookup_elem(&record_buffers, &slot);
	struct sample_header *header;

	if (!counts)
		return 0;
	if (!s || !box) {
		__sync_fetch_and_add(&counts->dropped, 1);
		return 0;
	}
	header = &box->header;
	*header = (struct sample_header){
		.pid = current_pid(),
		.tid = tid_of(bpf_get_current_task()),
		.time_ns = time_ns,
		.slot = bpf_get_smp_processor_id() * SLOTS_PER_CPU + slot,
	};
	bpf_get_current_comm(header->command, sizeof(header->command));
	note_cgroup(box);
	box->trailer = (struct sample_trailer){ 0 };
	if (deltac_find_span(s)) {
		box->trailer.span = s->span;
		header->flags = SAMPLE_HAS_TRAILER;
	}
	deltac_begin_walk(s, DELTAC_FOLLOW_FP | DELTAC_INTERPRETED, PROFILE_MAX_FRAMES);
	s->runtimes.epoch = current_epoch();
	header->end = deltac_walk_frames(s, box, sample_pass);
	for (__u64 i = 0; i < DELTAC_MAX_RUNTIMES && i < s->runtimes.count; i++)
		box->trailer.unread = s->runtimes.iters[i].unread ?: box->trailer.unread;
	if (box->trailer.unread)
		header->flags |= SAMPLE_HAS_TRAILER;
	header->depth = s->depth < PROFILE_MAX_FRAMES ? s->depth : PROFILE_MAX_FRAMES;
	if (header->flags & SAMPLE_IS_HANDED_OVER)
		hand_over(s, box);
	send(context, box, with_kernel, counts);
	deltac_release_scratch(s);
	return 0;
}

SEC("perf_event")
int on_sample(void *context)
{
	return passes_filter() ? take_stack(context, 1) : 0;
}

/* A member's child is one too. Another's may have got the ID of a member that has ended. */
SEC("raw_tp/sched_process_fork")
int on_fork(const __u64 *tasks)
{
	set_member(pid_of(tasks[1]), passes_filter());
	return 0;
}

/* Our own waits would feed on themselves, and a kernel thread's are mostly idleness. */
static __always_inline int has_waits(struct task_struct___deltac *task, __u32 pid)
{
	return pid && pid != config.own_pid && BPF_CORE_READ(task, mm);
}

struct task_struct___state {
	unsigned int __state;
} __attribute__((preserve_access_index));

/*
 * The first argument says whether the current thread was preempted. The state is read from the
 * task: in older kernels the fourth argument says "asleep" also if a signal has kept it running.
 */
SEC("raw_tp/sched_switch")
int on_switch(__u64 *arguments)
{
	__u32 state = BPF_CORE_READ((struct task_struct___state *)deltac_current_task(), __state);

	if ((__u8)arguments[0] || !state || state & TASK_DEAD || !passes_filter() ||
	    !has_waits(deltac_current_task(), current_pid()))
		return 0;
	return take_stack(arguments, 1);
}

SEC("raw_tp/sched_wakeup")
int on_wakeup(const __u64 *tasks)
{
	struct sample_header header = { .type = RECORD_WAKE, .pid = pid_of(tasks[0]) };
	const __u32 zero = 0;
	struct sample_counters *counts = bpf_map_lookup_elem(&counters, &zero);

	if (!counts || (config.filter != FILTER_NONE && !is_member(header.pid)) ||
	    !has_waits((void *)tasks[0], header.pid))
		return 0;
	header.tid = tid_of(tasks[0]);
	header.time_ns = bpf_ktime_get_ns();
	if (bpf_ringbuf_output(&records, &header, sizeof(header), BPF_RB_NO_WAKEUP))
		__sync_fetch_and_add(&counts->dropped, 1);
	return 0;
}

SEC("uprobe")
int on_probe(void *context)
{
	return passes_filter() ? take_stack(context, 0) : 0;
}

SEC("uretprobe")
int on_choice(void *context)
{
	const __u32 zero = 0;
	struct sample_counters *counts = bpf_map_lookup_elem(&counters, &zero);
	struct choice_record choice = { .header.type = RECORD_CHOICE };
	struct task_struct___deltac *task = deltac_current_task();

	choice.header.pid = current_pid();
	choice.header.time_ns = bpf_ktime_get_ns();
	choice.stack_top = BPF_CORE_READ(task, mm, start_stack);
	/* The context is the user's registers. */
	bpf_probe_read_kernel(&choice.address, sizeof(choice.address),
			      (const __u64 *)context +
				      DELTAC_ARCH(deltac_host_arch(), result_word));
	if (bpf_ringbuf_output(&records, &choice, sizeof(choice), BPF_RB_FORCE_WAKEUP) && counts)
		__sync_fetch_and_add(&counts->dropped, 1);
	return 0;
}

/* For BPF_PROG_TEST_RUN. In a time namespace, user space's monotonic clock differs from this. */
SEC("raw_tp")
int read_clock(void *context)
{
	const __u32 zero = 0;
	__u64 now = bpf_ktime_get_ns();

	return bpf_map_update_elem(&kernel_time, &zero, &now, BPF_ANY) != 0;
}

/* For BPF_PROG_TEST_RUN. The kernel takes tens of milliseconds to print all of /proc/kallsyms. */
SEC("raw_tp")
int name_in_kernel(const __u64 *arguments)
{
	static const char format[] = "%ps";
	const __u32 zero = 0;
	struct kernel_name *name = bpf_map_lookup_elem(&kernel_name, &zero);
	__u64 address = arguments[0];

	return name && bpf_snprintf(name->text, sizeof(name->text), format, &address, 8) > 0;
}
