/* The BPF half of inode_probe.c. User space runs each program with BPF_PROG_TEST_RUN. */
#include <linux/bpf.h>

#include <deltac/internal/vma.bpf.h>

#include "load/inode_id.h"

char licence[] SEC("license") = "Dual MIT/GPL";

/* Each thread has its own, so any number of processes can run one pinned program. */
struct {
	__uint(type, BPF_MAP_TYPE_TASK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct deltac_vma);
} scratch SEC(".maps");

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct btrfs_key___deltac {
	__u64 objectid;
};

struct btrfs_root___deltac {
	struct btrfs_key___deltac root_key;
};

struct btrfs_inode___deltac {
	struct btrfs_root___deltac *root;
	struct inode___deltac vfs_inode;
};
#pragma clang attribute pop

/* Returns 1 if it could read the inode that the caller has mapped at the address. */
SEC("syscall")
int read_inode(struct inode_query *query)
{
	const struct deltac_btrfs_offsets btrfs = query->btrfs;
	struct deltac_vma *vma = bpf_task_storage_get(&scratch, bpf_get_current_task_btf(), NULL,
						      BPF_LOCAL_STORAGE_GET_F_CREATE);

	if (!vma || !deltac_find_vma(vma, query->address) || !vma->file || !deltac_read_inode(vma))
		return 0;
	query->is_on_btrfs = vma->magic == DELTAC_BTRFS_MAGIC;
	query->is_mapped_writable = vma->is_mapped_writable;
	if (vma->magic == DELTAC_BTRFS_MAGIC && btrfs.root_at)
		deltac_read_subvolume(vma, &btrfs);
	query->id.key = vma->key;
	query->id.state = vma->state;
	return 1;
}

/*
 * It is loaded only for a file on btrfs, since libbpf may have to read
 * every module's BTF for it.
 */
SEC("syscall")
int read_btrfs_offsets(struct inode_query *query)
{
	const struct btrfs_inode___deltac *inode = NULL;
	const struct btrfs_root___deltac *root = NULL;

	query->btrfs.root_at =
		(__s32)(DELTAC_FIELD_AT(inode->root) - DELTAC_FIELD_AT(inode->vfs_inode));
	query->btrfs.id_at = DELTAC_FIELD_AT(root->root_key.objectid);
	return 1;
}
