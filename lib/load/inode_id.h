/* An inode as the kernel sees it, and what inode_probe.c and its BPF half exchange. */
#ifndef LOAD_INODE_ID_H
#define LOAD_INODE_ID_H

#include <deltac/inodes.h>

struct inode_id {
	struct deltac_inode_key key;
	struct deltac_inode_state state;
};

/* A key that BPF made before it could tell subvolumes apart has subvolume 0. */
DELTAC_INLINE int inode_is_same(const struct deltac_inode_key *a, const struct deltac_inode_key *b)
{
	return a->inode == b->inode && a->device == b->device &&
	       (a->subvolume == b->subvolume || !a->subvolume || !b->subvolume);
}

DELTAC_INLINE int inode_key_is_same(const struct deltac_inode_key *a,
				    const struct deltac_inode_key *b)
{
	return inode_is_same(a, b) && a->page_offset == b->page_offset;
}

/* Is it the same inode, with the same contents? */
DELTAC_INLINE int inode_id_is_unchanged(const struct inode_id *then, const struct inode_id *now)
{
	return inode_is_same(&then->key, &now->key) &&
	       deltac_inode_is_unchanged(&then->state, &now->state);
}

/* The context of the probe's programs, which the kernel copies back when they end. */
struct inode_query {
	__u64 address;			   /* the question */
	struct deltac_btrfs_offsets btrfs; /* or zeros */
	struct inode_id id;		   /* the answer */
	__u32 is_on_btrfs, is_mapped_writable;
};

#endif
