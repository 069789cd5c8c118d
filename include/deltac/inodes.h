/* SPDX-License-Identifier: MIT */
/*
 * The records that lead from a mapped file's inode to its rules, and the report of a
 * file that has none. format-spec/maps.md explains them. libbpf reuses a pin only if
 * its sizes are those that the program declares, so a new size means compiling again.
 */
#ifndef DELTAC_INODES_H
#define DELTAC_INODES_H

#include <deltac/runtime.h>

#define DELTAC_MAX_TABLES 16384
#define DELTAC_MAX_INODES 65536
#define DELTAC_MAX_SEGMENTS 8
#define DELTAC_VDSO_CHUNKS 8
#define DELTAC_MISSES_BYTES (256 << 10)
#define DELTAC_MISS_PIDS 8

#define DELTAC_BTRFS_MAGIC 0x9123683e
#define DELTAC_SPANS_MAGIC 0x7370616e

/*
 * The key of deltac_inodes, with the kernel's own numbers, which stat(2) does not
 * always show. No file has device 0. With it, inode 0 stands for the vDSO;
 * DELTAC_BTRFS_MAGIC for the entry that tells how to find a subvolume; and DELTAC_SPANS_MAGIC for
 * one whose `file` changes whenever a tracing library has been entered.
 */
struct deltac_inode_key {
	__u64 inode;
	/* On btrfs, whose subvolumes share a device and inode numbers; on FUSE, the mount. */
	__u64 subvolume;
	__u32 device;	   /* super_block.s_dev */
	__u32 page_offset; /* 0; or for an ELF image inside the file, its VMA's vm_pgoff */
};

/* What changes when a file is rewritten, or when its inode number is used again. */
struct deltac_inode_state {
	__u64 size;
	__s64 mtime_sec, ctime_sec;
	__u32 mtime_nsec, ctime_nsec;
	__u32 generation;
	__u32 links;
};

/* The part of an executable PT_LOAD segment that the file holds. */
struct deltac_segment {
	__u64 offset, size;
	__u64 address;
};

/* Offsets in btrfs's private structs, which a consumer's loader may have no BTF for. */
struct deltac_btrfs_offsets {
	__s32 root_at; /* from the struct inode to the pointer to its struct btrfs_root */
	__u32 id_at;   /* from there to the subvolume's ID */
};

enum deltac_inode_flag {
	DELTAC_INODE_HAS_TABLE = 1, /* else the file has no rules at all */
	DELTAC_INODE_IS_VDSO = 2,   /* its table is the map deltac_vdso */
	/* These concern only deltac. */
	DELTAC_INODE_BY_WATCH = 4,    /* `deltac watch` has entered it, and may take it out */
	DELTAC_INODE_PROVISIONAL = 8, /* better rules are to follow */
};

/* The value of deltac_inodes. */
struct deltac_inode {
	__u64 file;
	__u64 digest, code_digest;
	struct deltac_inode_state state; /* when the file was read */
	__u8 flags;			 /* enum deltac_inode_flag */
	__u8 page_shift;		 /* the unit of a VMA's file offset */
	__u8 segment_count;
	__u8 zero;
	__u32 cookie; /* for whoever has entered it */
	__u64 check;  /* deltac_inode_check */
	__extension__ union {
		struct deltac_segment segments[DELTAC_MAX_SEGMENTS];
		struct deltac_btrfs_offsets btrfs;
	};
	/* The first 8 bytes of the file's build ID, and their ELF address; or zeros. */
	__u64 build_id, build_id_address;
	struct deltac_runtime runtime; /* zeros for most files */
};

struct deltac_pid {
	__u32 pid_namespace; /* its inode number, as in /proc/PID/ns/pid; 0 ends the list */
	__u32 pid;
};

/* A record of the ring buffer deltac_misses: a walk met a file that has no rules in the pins. */
struct deltac_miss {
	struct deltac_inode_key key;
	struct deltac_inode_state state;
	__u64 address; /* at run time */
	/* The process's ID in the first PID namespace, and in those below that it is in. */
	struct deltac_pid pids[DELTAC_MISS_PIDS];
	__u64 has_entry; /* the inode has one with this state, but that does not fit the mapping */
};

DELTAC_INLINE __u64 deltac_inode_key_hash(const struct deltac_inode_key *key)
{
	return deltac_mix(deltac_mix(deltac_mix(0, key->inode), key->subvolume),
			  (__u64)key->page_offset << 32 | key->device);
}

/* It leaves out the number of links. */
DELTAC_INLINE __u64 deltac_inode_state_hash(const struct deltac_inode_state *state)
{
	__u64 hash = deltac_mix(deltac_mix(state->size, state->generation), state->mtime_sec);

	return deltac_mix(deltac_mix(hash, state->ctime_sec),
			  (__u64)state->mtime_nsec << 32 | state->ctime_nsec);
}

/*
 * What stands for one version of a file while its ID is unknown. A frame with
 * DELTAC_FRAME_NOT_LOADED has this plus the run-time address of the file's first byte.
 */
DELTAC_INLINE __u64 deltac_inode_tag(const struct deltac_inode_key *key,
				     const struct deltac_inode_state *state)
{
	return deltac_mix(deltac_mix(deltac_inode_state_hash(state), key->inode), key->device);
}

/*
 * The kernel can reuse a hash element while a program reads it. A reader copies the
 * entry and compares this sum, which fails for a torn copy and for another key's entry.
 */
DELTAC_INLINE __u64 deltac_inode_check(const struct deltac_inode_key *key,
				       const struct deltac_inode *entry)
{
	const __u64 *words = (const __u64 *)entry;
	__u64 hash = deltac_inode_key_hash(key);

	for (unsigned long i = 0; i < __builtin_offsetof(struct deltac_inode, check) / 8; i++)
		hash = deltac_mix(hash, words[i]);
	for (unsigned long i = 0; i < DELTAC_MAX_SEGMENTS && i < entry->segment_count; i++)
		hash = deltac_mix(deltac_mix(deltac_mix(hash, entry->segments[i].offset),
					     entry->segments[i].size),
				  entry->segments[i].address);
	hash = deltac_mix(deltac_mix(hash, entry->build_id), entry->build_id_address);
	return entry->runtime.digest ? deltac_mix(hash, entry->runtime.digest) : hash;
}

/* Do these pages of the file miss all of its code? They may then hold an embedded image. */
DELTAC_INLINE int deltac_inode_lacks_pages(const struct deltac_inode *entry, __u64 page_offset,
					   __u64 bytes)
{
	__u64 offset = page_offset << (entry->page_shift & 63);

	for (unsigned long i = 0; i < DELTAC_MAX_SEGMENTS && i < entry->segment_count; i++)
		if (offset - entry->segments[i].offset < entry->segments[i].size ||
		    entry->segments[i].offset - offset < bytes)
			return 0;
	return entry->segment_count < DELTAC_MAX_SEGMENTS;
}

/*
 * Does the inode still hold the bytes that it held in the state `then`? `cp -p` can
 * keep all but ctime. Unlinking a file changes its ctime too, but a library that an
 * upgrade has unlinked must keep its rules for as long as it is mapped.
 */
DELTAC_INLINE int deltac_inode_is_unchanged(const struct deltac_inode_state *then,
					    const struct deltac_inode_state *now)
{
	return then->generation == now->generation && then->size == now->size &&
	       then->mtime_sec == now->mtime_sec && then->mtime_nsec == now->mtime_nsec &&
	       ((then->links && !now->links) ||
		(then->ctime_sec == now->ctime_sec && then->ctime_nsec == now->ctime_nsec));
}

#endif
