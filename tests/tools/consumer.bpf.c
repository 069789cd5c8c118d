/*
 * The BPF half of consumer.c. With ONLY_PERF it has one program, for loaders that load them all.
 * With BY_ID a trace is taken through deltac_trace_id, and ends as "busy" unless deltac_get_stack
 * and deltac_get_stackid give the same frames. With SPAN the thread's span takes the place of its
 * frames.
 */
#ifdef WITH_VMLINUX_H
#include "vmlinux.h"
#else
#include <linux/bpf.h>
#endif

#include <deltac/trace.bpf.h>

#include "consumer.h"

#define GENERATIONS 8
#ifndef FLAGS
#define FLAGS 0
#endif

char licence[] SEC("license") = "Dual MIT/GPL";

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 1 << 24);
} records SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct filter);
} filters SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u64);
} walks SEC(".maps");

struct task_struct___test {
	struct task_struct___test *real_parent;
} __attribute__((preserve_access_index));

/* A global function, so that the verifier checks its loop once. */
__attribute__((noinline)) int pid_of(__u64 task, __u32 pid_namespace)
{
	return deltac_pid_in((void *)task, pid_namespace);
}

/* The current process's ID if it passes the filter, or else 0. */
__attribute__((noinline)) int traced_pid(void)
{
	struct task_struct___test *task = (void *)bpf_get_current_task();
	const __u32 zero = 0;
	const struct filter *filter = bpf_map_lookup_elem(&filters, &zero);
	__u64 name[2] = {};

	bpf_get_current_comm(name, sizeof(name));
	if (!filter || !filter->ancestor || name[0] != ((const __u64 *)filter->name)[0] ||
	    name[1] != ((const __u64 *)filter->name)[1])
		return 0;
	for (int i = 0; i < GENERATIONS; i++) {
		task = BPF_CORE_READ(task, real_parent);
		if (pid_of((__u64)task, filter->pid_namespace) == (int)filter->ancestor)
			return pid_of(bpf_get_current_task(), filter->pid_namespace);
	}
	return 0;
}

#ifdef BY_ID
#define STACK_WORDS 127

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1024);
	__uint(key_size, 4);
	__uint(value_size, sizeof(struct deltac_trace));
} traces SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1024);
	__uint(key_size, 4);
	__uint(value_size, 8 * STACK_WORDS);
} stacks SEC(".maps");

static __always_inline void take_trace(void *context, struct deltac_trace *trace)
{
	__u64 *direct = (__u64 *)&trace->frames[STACK_WORDS], difference;
	__u32 id = deltac_trace_id(&traces, DELTAC_FOLLOW_FP);
	const void *found = bpf_map_lookup_elem(&traces, &id);
	const __u64 *stack;

	bpf_probe_read_kernel(trace, sizeof(*trace), found);
	difference = deltac_get_stack(context, direct, 8 * STACK_WORDS, BPF_F_USER_STACK) ^
		     8ULL * trace->depth;
	id = deltac_get_stackid(context, &stacks, BPF_F_USER_STACK);
	stack = bpf_map_lookup_elem(&stacks, &id);
	for (int i = 0; stack && i < STACK_WORDS; i++)
		difference |= (stack[i] ^ direct[i]) | (stack[i] ^ trace->frames[i].address) % 4096;
	if (!stack || difference)
		trace->end = DELTAC_END_BUSY;
}
#elif defined(SPAN)
static __always_inline void take_trace(void *context, struct deltac_trace *trace)
{
	deltac_trace(trace, FLAGS);
	trace->depth = 2 * deltac_get_span((struct deltac_span *)trace->frames);
}
#else
#define take_trace(context, trace) deltac_trace(trace, FLAGS)
#endif

static __always_inline int send(void *context, enum hook hook)
{
	const __u32 zero = 0;
	__u64 *under_way = bpf_map_lookup_elem(&walks, &zero);
	struct record *record;
	int pid = traced_pid();

	if (!pid || !under_way || !(record = bpf_ringbuf_reserve(&records, sizeof(*record), 0)))
		return 0;
	record->pid = pid;
	record->hook = hook;
	record->is_nested = *under_way != 0;
	__sync_fetch_and_add(under_way, 1);
	take_trace(context, &record->trace);
	__sync_fetch_and_add(under_way, -1);
	bpf_ringbuf_submit(record, 0);
	return 0;
}

#define PROGRAM(name, section, hook)        \
	SEC(section)                        \
	int on_##name(void *context)        \
	{                                   \
		return send(context, hook); \
	}

PROGRAM(perf, "perf_event", PERF)
#ifndef ONLY_PERF
PROGRAM(uprobe, "uprobe", UPROBE)
PROGRAM(uretprobe, "uretprobe", URETPROBE)
PROGRAM(tracepoint, "tracepoint/syscalls/sys_enter_getppid", TRACEPOINT)
/* getppid calls this on every machine. */
PROGRAM(kprobe, "kprobe/__task_pid_nr_ns", KPROBE)
PROGRAM(fentry, "fentry/__task_pid_nr_ns", FENTRY)
#endif
