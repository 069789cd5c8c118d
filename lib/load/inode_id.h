/* An inode as the kernel sees it, and what inode_probe.c and its BPF half exchange. */
#ifndef LOAD_INODE_ID_H
#define LOAD_INODE_ID_H

#include <deltac/inodes.h>

struct inode_id {
	struct deltac_inode_key key;
	struct deltac_inode_state state;
};

/* Is it the same inode, with the same contents? */
DELTAC_INLINE int inode_id_is_unchanged(const struct inode_id *then, const struct inode_id *now)
{
	return then->key.inode == now->key.inode && then->key.subvolume == now->key.subvolume &&
	       then->key.device == now->key.device &&
	       deltac_inode_is_unchanged(&then->state, &now->state);
}

/* The context of a raw tracepoint's program, in which every field is a word. */
struct inode_question {
	__u64 address;
	__u64 root_at, id_at; /* as in struct deltac_btrfs_offsets, or 0 */
};

struct inode_answer {
	struct inode_id id;
	__u64 is_on_btrfs;
	struct deltac_btrfs_offsets btrfs;
};

#endif
