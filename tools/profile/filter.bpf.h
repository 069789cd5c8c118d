/* Part of profile.bpf.c: the IDs of the current thread, and whether it is to be profiled. */
#ifndef PROFILE_FILTER_BPF_H
#define PROFILE_FILTER_BPF_H

#include <deltac/internal/otel.bpf.h>
#include <deltac/internal/task.bpf.h>

#include "profile/records.h"

const volatile struct profile_config config SEC(".rodata.profile") = {};

/* The processes to sample, if the events are those of whole CPUs. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, MEMBER_WORDS);
	__uint(map_flags, BPF_F_MMAPABLE);
	__type(key, __u32);
	__type(value, __u64);
} members SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_CGROUP_ARRAY);
	__uint(max_entries, 1);
	__uint(key_size, 4);
	__uint(value_size, 4);
} cgroups SEC(".maps");

/* Global functions, since the loop over PID namespaces has many ways out. */
__attribute__((noinline)) int pid_of(__u64 task)
{
	return deltac_pid_in((void *)task, deltac_config.pid_namespace);
}

__attribute__((noinline)) int tid_of(__u64 task)
{
	return deltac_id_in(BPF_CORE_READ((struct task_struct___deltac *)task, thread_pid),
			    deltac_config.pid_namespace);
}

static __always_inline __u32 current_pid(void)
{
	return deltac_config.pid_namespace ? pid_of(bpf_get_current_task())
					   : bpf_get_current_pid_tgid() >> 32;
}

static __always_inline __u64 *member_word(__u32 pid)
{
	__u32 index = pid / 64;

	return pid ? bpf_map_lookup_elem(&members, &index) : NULL;
}

static __always_inline int is_member(__u32 pid)
{
	const __u64 *word = member_word(pid);

	return word && *word >> pid % 64 & 1;
}

static __always_inline void set_member(__u32 pid, int is_one)
{
	__u64 *word = member_word(pid), bit = 1ULL << pid % 64;

	if (word && is_one && !(*word & bit))
		__sync_fetch_and_or(word, bit);
	else if (word && !is_one && *word & bit)
		__sync_fetch_and_and(word, ~bit);
}

struct task_struct___exec {
	struct task_struct___exec *real_parent;
	__u64 parent_exec_id, self_exec_id;
} __attribute__((preserve_access_index));

/* Until its exec, the process of a command runs our own code. */
static __always_inline int is_command_before_exec(void)
{
	struct task_struct___exec *task = (void *)bpf_get_current_task();

	return BPF_CORE_READ(task, self_exec_id) == BPF_CORE_READ(task, parent_exec_id) &&
	       (__u32)pid_of((__u64)BPF_CORE_READ(task, real_parent)) == config.own_pid;
}

static __always_inline int passes_filter(void)
{
	__u32 pid;

	if (config.filter == FILTER_NONE)
		return 1;
	if (config.filter == FILTER_CGROUP && bpf_current_task_under_cgroup(&cgroups, 0) != 1)
		return 0;
	pid = current_pid();
	if (config.filter == FILTER_CGROUP && pid != config.own_pid)
		set_member(pid, 1);
	return is_member(pid) && !is_command_before_exec();
}

#endif
