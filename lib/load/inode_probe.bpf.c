/* The BPF half of inode_probe.c. User space runs each program with BPF_PROG_TEST_RUN. */
#include <linux/bpf.h>

#include <deltac/internal/vma.bpf.h>

#include "load/inode_id.h"

char licence[] SEC("license") = "Dual MIT/GPL";

/*
 * An entry for each thread that is in the program. Task storage would not do: in Linux 6.1 it fails
 * on a CPU for as long as another thread is preempted in the midst of allocating its own.
 */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 64);
	__type(key, __u64);
	__type(value, struct deltac_vma);
} scratch SEC(".maps");

static const struct deltac_vma zeros;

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

static __always_inline int answer(struct inode_query *query, struct deltac_vma *vma)
{
	const struct deltac_btrfs_offsets btrfs = query->btrfs;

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

/* Returns 1 if it could read the inode that the caller has mapped at the address. */
SEC("syscall")
int read_inode(struct inode_query *query)
{
	const __u64 thread = bpf_get_current_pid_tgid();
	int is_read;

	bpf_map_update_elem(&scratch, &thread, &zeros, BPF_NOEXIST);
	is_read = answer(query, bpf_map_lookup_elem(&scratch, &thread));
	bpf_map_delete_elem(&scratch, &thread);
	return is_read;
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
