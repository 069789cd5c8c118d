/* The BPF half of consumer.c. With ONLY_PERF it has one program, for loaders that load them all. */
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

static __always_inline int send(enum hook hook)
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
	deltac_trace(&record->trace, FLAGS);
	__sync_fetch_and_add(under_way, -1);
	bpf_ringbuf_submit(record, 0);
	return 0;
}

#define PROGRAM(name, section, hook) \
	SEC(section)                 \
	int on_##name(void *context) \
	{                            \
		return send(hook);   \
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
