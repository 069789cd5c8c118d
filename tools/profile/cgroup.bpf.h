/* Part of profile.bpf.c: a sample's cgroup. Its path is read here, since it may soon be gone. */
#ifndef PROFILE_CGROUP_BPF_H
#define PROFILE_CGROUP_BPF_H

#include "profile/interpreted.bpf.h"

#define MAX_CGROUP_LEVELS 64

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct kernfs_node___profile {
	const char *name;
	__u64 id;
};

struct cgroup_subsys_state___profile {
	struct cgroup___profile *cgroup;
	struct cgroup_subsys_state___profile *parent;
};

struct cgroup___profile {
	struct cgroup_subsys_state___profile self;
	struct kernfs_node___profile *kn;
};

struct css_set___profile {
	struct cgroup___profile *dfl_cgrp;
};

struct task_struct___cgroups {
	struct css_set___profile *cgroups;
};
#pragma clang attribute pop

struct cgroup_walk {
	struct cgroup_record *record;
	struct cgroup___profile *cgroup;
};

static long take_cgroup_name(__u32 level, struct cgroup_walk *walk)
{
	struct cgroup___profile *cgroup = walk->cgroup;
	struct cgroup_subsys_state___profile *parent = BPF_CORE_READ(cgroup, self.parent);
	__u64 size = walk->record->size;
	long length;

	if (!parent || !deltac_is_at_most(&size, CGROUP_PATH_BYTES))
		return 1;
	length = bpf_probe_read_kernel_str(walk->record->names + size, 256,
					   BPF_CORE_READ(cgroup, kn, name));
	walk->record->size = size + (length > 0 ? length : 0);
	walk->cgroup = BPF_CORE_READ(parent, cgroup);
	return 0;
}

/* Sets the header's key, and sends the path unless user space has it. */
__attribute__((noinline)) int note_cgroup(struct record_buffer *box)
{
	struct task_struct___cgroups *task = (void *)bpf_get_current_task();
	const __u64 epoch = current_epoch();
	struct cgroup___profile *cgroup;
	struct cgroup_walk walk;
	__u64 size, *sent;

	if (!box || !bpf_core_field_exists(task->cgroups))
		return 0;
	cgroup = BPF_CORE_READ(task, cgroups, dfl_cgrp);
	walk = (struct cgroup_walk){ &box->cgroup, cgroup };
	box->header.cgroup =
		deltac_frame_address(deltac_hash_pair(BPF_CORE_READ(cgroup, kn, id), 0));
	sent = unsent_slot(box->header.cgroup, epoch);
	if (!sent)
		return 0;
	box->cgroup.type = RECORD_CGROUP;
	box->cgroup.key = box->header.cgroup;
	box->cgroup.size = 0;
	bpf_loop(MAX_CGROUP_LEVELS, take_cgroup_name, &walk, 0);
	size = __builtin_offsetof(struct cgroup_record, names) + box->cgroup.size;
	if (deltac_is_at_most(&size, sizeof(box->cgroup)) &&
	    !bpf_ringbuf_output(&records, &box->cgroup, size, BPF_RB_NO_WAKEUP))
		*sent = box->header.cgroup ^ epoch;
	return 0;
}

#endif
