/* SPDX-License-Identifier: MIT */
/*
 * What a walk takes from the kernel's record of the current thread: its user registers
 * and memory, and its process ID. Include vmlinux.h or linux/bpf.h first.
 */
#ifndef DELTAC_TASK_BPF_H
#define DELTAC_TASK_BPF_H

#include <bpf/bpf_helpers.h>
#include <deltac/internal/native.bpf.h>
#include <deltac/internal/walk.h>
#include <deltac/runtime.h>
/* After bpf_helpers.h, which it needs. */
#include <bpf/bpf_core_read.h>

#define DELTAC_MAX_PID_LEVELS 32
#define DELTAC_RWSEM_WRITER_LOCKED 1

/* The fields of the kernel's structs that are read. CO-RE finds their offsets by name. */
#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct xol_area___deltac {
	unsigned long vaddr;
};

struct rw_semaphore___deltac {
	struct {
		long counter;
	} count;
};

struct mm_struct___deltac {
	struct {
		void *ma_root;
	} mm_mt;
	struct rw_semaphore___deltac mmap_lock;
	int mm_lock_seq;
	unsigned long start_code, end_code, start_stack, exec_vm;
	struct {
		void *vdso;
	} context;
	struct {
		struct xol_area___deltac *xol_area;
	} uprobes_state;
};

/* From Linux 6.14. */
struct mm_struct___deltac_seqcount {
	struct {
		unsigned int sequence;
	} mm_lock_seq;
};

struct ns_common___deltac {
	unsigned int inum;
};

struct pid_namespace___deltac {
	struct ns_common___deltac ns;
};

struct upid___deltac {
	int nr;
	struct pid_namespace___deltac *ns;
};

struct pid___deltac {
	unsigned int level;
	struct upid___deltac numbers[1];
};

struct task_struct___deltac {
	struct mm_struct___deltac *mm;
	struct task_struct___deltac *group_leader;
	struct pid___deltac *thread_pid;
	void *robust_list;
	int tgid;
	__u64 start_time, self_exec_id;
};
#pragma clang attribute pop

DELTAC_INLINE struct task_struct___deltac *deltac_current_task(void)
{
	return (struct task_struct___deltac *)bpf_get_current_task();
}

/* The ID and the namespace at one level of a struct pid; level 0 is the first namespace. */
DELTAC_INLINE struct upid___deltac *deltac_upid_at(struct pid___deltac *pid, unsigned long level)
{
	return (void *)((char *)&pid->numbers[0] +
			level * bpf_core_type_size(struct upid___deltac));
}

/* The number of a struct pid in the PID namespace with this inode number, or 0 if it has none. */
DELTAC_INLINE int deltac_id_in(struct pid___deltac *pid, __u32 pid_namespace)
{
	unsigned int levels = BPF_CORE_READ(pid, level);
	struct upid___deltac *number;
	unsigned long i;

	for (i = 0; i < DELTAC_MAX_PID_LEVELS && i <= levels; i++) {
		number = deltac_upid_at(pid, i);
		if (!pid_namespace || BPF_CORE_READ(number, ns, ns.inum) == pid_namespace)
			return BPF_CORE_READ(number, nr);
	}
	return 0;
}

/* The same for a task's thread group. */
DELTAC_INLINE int deltac_pid_in(struct task_struct___deltac *task, __u32 pid_namespace)
{
	return deltac_id_in(BPF_CORE_READ(task, group_leader, thread_pid), pid_namespace);
}

/* The current thread's, as its C library has set it. */
DELTAC_INLINE void deltac_read_thread_pointer(__u64 *pointer)
{
	bpf_probe_read_kernel(pointer, sizeof(*pointer),
			      DELTAC_ARCH_CALL(deltac_host_arch(), thread_pointer_in,
					       (void *)bpf_get_current_task()));
}

DELTAC_INLINE __u64 deltac_thread_pointer(void)
{
	__u64 pointer = 0;

	deltac_read_thread_pointer(&pointer);
	return pointer;
}

/* A number that stands for the current process until it ends or calls exec. */
DELTAC_INLINE __u64 deltac_process_key(void)
{
	struct task_struct___deltac *task = (void *)bpf_get_current_task_btf();

	return deltac_mix(deltac_mix(task->self_exec_id, task->group_leader->start_time),
			  task->tgid);
}

/* The current thread's mm, as a pointer through which the verifier allows direct loads. */
DELTAC_INLINE struct mm_struct___deltac *deltac_current_mm(void)
{
	return ((struct task_struct___deltac *)bpf_get_current_task_btf())->mm;
}

/* The start of the page that the kernel has mapped for uprobes in the current process, or 0. */
DELTAC_INLINE __u64 deltac_xol_page(void)
{
	struct mm_struct___deltac *mm = deltac_current_mm();
	struct xol_area___deltac *area = bpf_core_field_exists(mm->uprobes_state.xol_area) && mm
						 ? mm->uprobes_state.xol_area
						 : NULL;

	return area ? area->vaddr : 0;
}

/* Sets the walk to the current thread's user registers, or ends it if the thread has no program. */
DELTAC_INLINE void deltac_start_walk(struct deltac_walk *w, __u32 arch, int flags)
{
	const void *regs = (const void *)bpf_task_pt_regs(bpf_get_current_task_btf());
	__u64 size = 8UL * DELTAC_ARCH(arch, pt_regs_words);
	struct mm_struct___deltac *mm;

	w->arch = arch;
	w->flags = flags;
	/* Clang 13 spills the size as 32 bits, and the verifier then forgets its value. */
	if (deltac_is_at_most(&size, sizeof(w->words)))
		bpf_probe_read_kernel(w->words, size, regs);
	deltac_take_registers(w, 0);
	mm = deltac_current_mm();
	deltac_set_stack_top(w, mm ? mm->start_stack : 0);
	/* exec sets start_code last; until then the registers belong to a program that is gone. */
	w->end = mm && mm->start_code && w->pc ? DELTAC_END_NOT_YET : DELTAC_END_KERNEL;
}

/*
 * A number that stands for the current process's VMAs as they are now, and changes with any of
 * them. It is 0 while a thread may be changing them, and before Linux 6.4, which has no
 * mm_lock_seq. That counts the releases of mmap_lock by writers. The other terms tell one mm from
 * the next at the same address.
 */
DELTAC_INLINE __u64 deltac_vmas_version(__u64 process_key)
{
	struct mm_struct___deltac *mm = deltac_current_mm();
	struct mm_struct___deltac_seqcount *later = (void *)mm;
	__u64 version;

	if (!mm || !bpf_core_field_exists(mm->mmap_lock.count.counter))
		return 0;
	if (bpf_core_field_exists(later->mm_lock_seq.sequence))
		version = later->mm_lock_seq.sequence;
	else if (bpf_core_field_exists(mm->mm_lock_seq))
		version = (__u32)mm->mm_lock_seq;
	else
		return 0;
	/* The lock must be seen free after the count was read. */
	__asm__ volatile("" : "+r"(version) : : "memory");
	if (mm->mmap_lock.count.counter & DELTAC_RWSEM_WRITER_LOCKED)
		return 0;
	return deltac_mix(deltac_mix(version, mm->start_stack), process_key);
}

#endif
