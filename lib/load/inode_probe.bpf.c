/* The BPF half of inode_probe.c. User space runs each program with BPF_PROG_TEST_RUN. */
#include <linux/bpf.h>

#include <deltac/internal/vma.bpf.h>

#include "load/inode_id.h"

char licence[] SEC("license") = "Dual MIT/GPL";

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, INODE_PROBE_SLOTS);
	__type(key, __u32);
	__type(value, struct deltac_vma);
} scratch SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, INODE_PROBE_SLOTS);
	__type(key, __u32);
	__type(value, struct inode_answer);
} answers SEC(".maps");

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
SEC("raw_tp")
int read_inode(const struct inode_question *question)
{
	struct deltac_btrfs_offsets btrfs = { (__s32)question->root_at, question->id_at };
	const __u32 slot = question->slot;
	struct inode_answer *answer = bpf_map_lookup_elem(&answers, &slot);
	struct deltac_vma *vma = bpf_map_lookup_elem(&scratch, &slot);

	if (!answer || !vma)
		return 0;
	if (!deltac_find_vma(vma, question->address) || !vma->file || !deltac_read_inode(vma))
		return 0;
	answer->is_on_btrfs = vma->magic == DELTAC_BTRFS_MAGIC;
	answer->is_mapped_writable = vma->is_mapped_writable;
	if (answer->is_on_btrfs && btrfs.root_at)
		deltac_read_subvolume(vma, &btrfs);
	answer->id = (struct inode_id){ vma->key, vma->state };
	return 1;
}

/*
 * It is loaded only for a file on btrfs, since libbpf may have to read
 * every module's BTF for it.
 */
SEC("raw_tp")
int read_btrfs_offsets(const struct inode_question *question)
{
	const struct btrfs_inode___deltac *inode = NULL;
	const struct btrfs_root___deltac *root = NULL;
	const __u32 slot = question->slot;
	struct inode_answer *answer = bpf_map_lookup_elem(&answers, &slot);

	if (!answer)
		return 0;
	answer->btrfs.root_at =
		(__s32)(DELTAC_FIELD_AT(inode->root) - DELTAC_FIELD_AT(inode->vfs_inode));
	answer->btrfs.id_at = DELTAC_FIELD_AT(root->root_key.objectid);
	return 1;
}
