/* SPDX-License-Identifier: MIT */
/*
 * Finds the VMA that holds an address, and reads the identity of its inode, from the
 * kernel's own structures. It declares no maps, and needs Linux 6.1 or later.
 *
 * bpf_find_vma will not do: it fails whenever another thread holds mmap_lock, and on
 * its second call from one perf event. So the maple tree of VMAs is read without a
 * lock. Its nodes may change or be freed meanwhile, and the result is trusted only if
 * the VMA agrees with the tree: it is this mm's, begins where its slot does, and holds
 * the address. Its file offset may still be a moment older or newer than its start,
 * while it is split or merged; deltac_confirm_offset tells.
 */
#ifndef DELTAC_VMA_BPF_H
#define DELTAC_VMA_BPF_H

#include <deltac/inodes.h>
#include <deltac/internal/native.bpf.h>
#include <deltac/internal/task.bpf.h>

#define DELTAC_FUSE_MAGIC 0x65735546
#define DELTAC_VM_EXEC 4
#define DELTAC_VM_SHARED 8
#define DELTAC_VM_MAYSHARE 0x80
#define DELTAC_MAPLE_NODE_BYTES 256
#define DELTAC_MAPLE_MAX_HEIGHT 12
#define DELTAC_VMA_TRIES 4 /* one for each way to take the pivots that dead nodes have lost */

/* The kernel's enum maple_type, which bits 3 to 6 of a pointer to a node hold. */
enum deltac_maple_type {
	DELTAC_MAPLE_LEAF = 1,
	DELTAC_MAPLE_RANGE,
	DELTAC_MAPLE_ARANGE,
};

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct maple_range_64___deltac {
	unsigned long pivot[1];
};

struct maple_arange_64___deltac {
	unsigned long pivot[1];
};

struct backing_dev_info___deltac {
	__u64 id;
};

struct super_block___deltac {
	__u32 s_dev;
	unsigned long s_magic;
	struct backing_dev_info___deltac *s_bdi;
};

struct timespec64___deltac {
	__s64 tv_sec;
	long tv_nsec;
};

struct address_space___deltac {
	struct {
		int counter;
	} i_mmap_writable;
	struct rw_semaphore___deltac i_mmap_rwsem;
};

/* The times have had three forms: i_ctime, __i_ctime from Linux 6.6, and two fields from 6.11. */
struct inode___deltac {
	struct super_block___deltac *i_sb;
	unsigned long i_ino;
	unsigned int i_nlink;
	__s64 i_size;
	__u32 i_generation;
	struct timespec64___deltac i_mtime, i_ctime, __i_mtime, __i_ctime;
	__s64 i_mtime_sec, i_ctime_sec;
	__u32 i_mtime_nsec, i_ctime_nsec;
	struct address_space___deltac i_data;
};

struct file___deltac {
	struct inode___deltac *f_inode;
	struct address_space___deltac *f_mapping;
};

struct vm_area_struct___deltac {
	unsigned long vm_start, vm_end, vm_flags, vm_pgoff;
	struct mm_struct___deltac *vm_mm;
	struct file___deltac *vm_file;
};
#pragma clang attribute pop

/* A search and its result. It is too large for a BPF stack. */
struct deltac_vma {
	__u64 mm;
	__u64 start, end, flags;
	__u64 file, page_offset; /* vm_file and vm_pgoff */

	/* From deltac_read_inode. */
	__u64 inode, magic;
	struct deltac_inode_key key;
	struct deltac_inode_state state;
	/*
	 * Some process maps it shared and writable, and so can change it
	 * and leave its times as they are.
	 */
	__u64 is_mapped_writable;

	/* What deltac_confirm_offset compares with. */
	struct {
		__u64 start, end, file, origin;
	} first;

	__u64 attempt; /* of deltac_find_vma, from 0 */
	__u64 entry;   /* the slot's contents: a node, or in a leaf a VMA */
	/* A part of the kernel object that was read last. One read is fast, and rarely torn. */
	__u64 copy[DELTAC_MAPLE_NODE_BYTES / 8];
};

/* NOLINTBEGIN(bugprone-macro-parentheses,bugprone-sizeof-expression): they take field names. */
#define DELTAC_FIELD_AT(field) __builtin_preserve_field_info(field, BPF_FIELD_BYTE_OFFSET)

/*
 * A read takes time for each word, so only the part of an object with the usual fields is copied.
 * The other two give a field of 4 or 8 bytes: from that copy, or by a read if this kernel has it
 * elsewhere. The verifier drops the other arm.
 */
#define DELTAC_VMA_BYTES 128
#define DELTAC_INODE_BYTES 64
#define DELTAC_VMA_FIELD(vma, area, field)                                           \
	deltac_field(vma, area, 0, DELTAC_VMA_BYTES, DELTAC_FIELD_AT((area)->field), \
		     sizeof((area)->field))
#define DELTAC_INODE_FIELD(vma, inode, field)                                           \
	deltac_field(vma, inode, DELTAC_FIELD_AT((inode)->i_nlink), DELTAC_INODE_BYTES, \
		     DELTAC_FIELD_AT((inode)->field), sizeof((inode)->field))

#define DELTAC_READ_TIME(vma, inode, name)                                                         \
	do {                                                                                       \
		if (bpf_core_field_exists((inode)->i_##name##_sec)) {                              \
			(vma)->state.name##_sec = DELTAC_INODE_FIELD(vma, inode, i_##name##_sec);  \
			(vma)->state.name##_nsec =                                                 \
				DELTAC_INODE_FIELD(vma, inode, i_##name##_nsec);                   \
		} else if (bpf_core_field_exists((inode)->__i_##name)) {                           \
			(vma)->state.name##_sec =                                                  \
				DELTAC_INODE_FIELD(vma, inode, __i_##name.tv_sec);                 \
			(vma)->state.name##_nsec =                                                 \
				DELTAC_INODE_FIELD(vma, inode, __i_##name.tv_nsec);                \
		} else {                                                                           \
			(vma)->state.name##_sec = DELTAC_INODE_FIELD(vma, inode, i_##name.tv_sec); \
			(vma)->state.name##_nsec =                                                 \
				DELTAC_INODE_FIELD(vma, inode, i_##name.tv_nsec);                  \
		}                                                                                  \
	} while (0)

/* Reads a word of a kernel object into a word of a map's value, so that it takes no stack. */
#define DELTAC_READ_WORD(to, object, field) bpf_core_read(to, 8, &(object)->field)

#define DELTAC_PIVOT_BYTES(type) bpf_core_field_size(((type *)0)->pivot)
/* NOLINTEND(bugprone-macro-parentheses,bugprone-sizeof-expression) */

DELTAC_INLINE __u64 deltac_field(struct deltac_vma *vma, const void *object, __u64 copied_from,
				 __u64 copied, __u64 at, __u32 size)
{
	const char *field = (const char *)vma->copy + copied;
	__u64 within = at - copied_from;

	if (deltac_is_at_most(&within, copied - size))
		field = (const char *)vma->copy + within;
	else
		bpf_probe_read_kernel((void *)field, size, (const char *)object + at);
	return size == 4 ? *(const __u32 *)field : *(const __u64 *)field;
}

DELTAC_INLINE __u64 deltac_node_word(const struct deltac_vma *vma, __u64 at)
{
	return *(const __u64 *)((const char *)vma->copy + (at & (sizeof(vma->copy) - 8)));
}

/*
 * Leaves in vma->entry the leaf's slot for an address, and returns 1. After its parent, a node
 * has its pivots and then its slots. Pivot N is the last address of slot N.
 *
 * A dead node is its own parent. Linux 6.1 leaves it in the tree until its successors are built,
 * and meanwhile overwrites pivot 0 with a link. The attempts take that pivot as 0 and as the
 * highest address in turn. A slot that follows such a 0 seems to start at 1.
 */
DELTAC_GLOBAL int deltac_search_maple_tree(struct deltac_vma *vma, __u64 address)
{
	struct mm_struct___deltac *mm = deltac_current_mm();
	__u64 type, pivot_bytes, at;
	int level;

	if (!vma || !mm)
		return 0;
	vma->mm = (__u64)mm;
	vma->start = 0;
	vma->entry = (__u64)mm->mm_mt.ma_root;
	for (level = 0; level < DELTAC_MAPLE_MAX_HEIGHT; level++) {
		type = vma->entry >> 3 & 15;
		if (type < DELTAC_MAPLE_LEAF || type > DELTAC_MAPLE_ARANGE ||
		    bpf_probe_read_kernel(
			    vma->copy, sizeof(vma->copy),
			    (const void *)(vma->entry & -(__u64)DELTAC_MAPLE_NODE_BYTES)))
			return 0;
		pivot_bytes = type == DELTAC_MAPLE_ARANGE
				      ? DELTAC_PIVOT_BYTES(struct maple_arange_64___deltac)
				      : DELTAC_PIVOT_BYTES(struct maple_range_64___deltac);
		if (vma->copy[0] == (vma->entry & -(__u64)DELTAC_MAPLE_NODE_BYTES))
			vma->copy[1] = -(vma->attempt >> (type != DELTAC_MAPLE_LEAF) & 1);
		for (at = 8; at <= pivot_bytes && deltac_node_word(vma, at) < address; at += 8)
			vma->start = deltac_node_word(vma, at) + 1;
		vma->end = deltac_node_word(vma, at) + 1;
		vma->entry = deltac_node_word(vma, at + pivot_bytes);
		if (type == DELTAC_MAPLE_LEAF)
			return vma->entry != 0;
	}
	return 0;
}

/* Reads the VMA in vma->entry. Returns 1 if it agrees with the tree. */
DELTAC_GLOBAL int deltac_read_vma(struct deltac_vma *vma, __u64 address)
{
	struct vm_area_struct___deltac *area = vma ? (void *)vma->entry : NULL;

	if (!vma || bpf_probe_read_kernel(vma->copy, DELTAC_VMA_BYTES, area))
		return 0;
	/* If the slot's start is lost, its end must agree. */
	if (vma->start == 1 && vma->end == DELTAC_VMA_FIELD(vma, area, vm_end))
		vma->start = DELTAC_VMA_FIELD(vma, area, vm_start);
	vma->end = DELTAC_VMA_FIELD(vma, area, vm_end);
	vma->flags = DELTAC_VMA_FIELD(vma, area, vm_flags);
	vma->file = DELTAC_VMA_FIELD(vma, area, vm_file);
	vma->page_offset = DELTAC_VMA_FIELD(vma, area, vm_pgoff);
	return DELTAC_VMA_FIELD(vma, area, vm_mm) == vma->mm &&
	       DELTAC_VMA_FIELD(vma, area, vm_start) == vma->start && vma->start <= address &&
	       address < vma->end;
}

/* Returns 1 if it found the current process's VMA that holds the address. */
DELTAC_INLINE int deltac_find_vma(struct deltac_vma *vma, __u64 address)
{
	for (int i = 0; i < DELTAC_VMA_TRIES; i++) {
		vma->attempt = i;
		if (deltac_search_maple_tree(vma, address) && deltac_read_vma(vma, address))
			return 1;
	}
	return 0;
}

/* Where the file's first page would lie, in pages. Splitting and merging VMAs leave it the same. */
DELTAC_INLINE __u64 deltac_file_origin(const struct deltac_vma *vma, __u32 page_shift)
{
	return (vma->start >> page_shift) - vma->page_offset;
}

/*
 * May some thread be splitting or merging a VMA of this file? It would hold both the process's
 * mmap_lock and the file's i_mmap_rwsem. With PREEMPT_RT locks have another form, and count as
 * free.
 */
DELTAC_GLOBAL int deltac_has_vma_writer(__u64 vm_file)
{
	struct mm_struct___deltac *mm = deltac_current_mm();
	struct file___deltac *file = (void *)vm_file;

	return bpf_core_field_exists(mm->mmap_lock.count.counter) && mm &&
	       mm->mmap_lock.count.counter & DELTAC_RWSEM_WRITER_LOCKED &&
	       BPF_CORE_READ(file, f_mapping, i_mmap_rwsem.count.counter) &
		       DELTAC_RWSEM_WRITER_LOCKED;
}

/*
 * Do the start and the file offset of the VMA just found belong together? A split or a
 * merge writes them one after the other, but in one VMA only. So they do if they are the
 * same after a moment with no writer, or if the code on either side agrees. It
 * overwrites the result of deltac_find_vma, but not that of deltac_read_inode.
 */
DELTAC_INLINE int deltac_confirm_offset(struct deltac_vma *vma, __u32 page_shift)
{
	vma->first.start = vma->start;
	vma->first.end = vma->end;
	vma->first.file = vma->file;
	vma->first.origin = deltac_file_origin(vma, page_shift);
	for (int i = 0; i < 3; i++) {
		if (i == 0 && deltac_has_vma_writer(vma->first.file))
			continue;
		if (deltac_find_vma(vma, i == 1 ? vma->first.end : vma->first.start - i / 2) &&
		    vma->file == vma->first.file && vma->flags & DELTAC_VM_EXEC &&
		    deltac_file_origin(vma, page_shift) == vma->first.origin)
			return 1;
	}
	return 0;
}

/* Sets the state and is_mapped_writable of vma->inode. Returns 1 if it could. */
DELTAC_INLINE int deltac_read_state(struct deltac_vma *vma)
{
	struct inode___deltac *inode = (void *)vma->inode;

	if (bpf_probe_read_kernel(vma->copy, DELTAC_INODE_BYTES, &inode->i_nlink))
		return 0;
	vma->state.size = DELTAC_INODE_FIELD(vma, inode, i_size);
	vma->state.generation = DELTAC_INODE_FIELD(vma, inode, i_generation);
	vma->state.links = DELTAC_INODE_FIELD(vma, inode, i_nlink);
	DELTAC_READ_TIME(vma, inode, mtime);
	DELTAC_READ_TIME(vma, inode, ctime);
	/* From Linux 6.13 the top bit notes that the time has been queried. */
	vma->state.ctime_nsec &= 0x7fffffff;
	vma->is_mapped_writable =
		(int)DELTAC_INODE_FIELD(vma, inode, i_data.i_mmap_writable.counter) > 0;
	return 1;
}

/*
 * Sets the key and the state of the VMA's file, but for the subvolume. On overlayfs
 * they are those of the underlying file. Returns 1 if it could.
 */
DELTAC_GLOBAL int deltac_read_inode(struct deltac_vma *vma)
{
	struct super_block___deltac *system;
	struct inode___deltac *inode;
	struct file___deltac *file;

	if (!vma)
		return 0;
	file = (void *)vma->file;
	DELTAC_READ_WORD(&vma->inode, file, f_inode);
	inode = (void *)vma->inode;
	if (!deltac_read_state(vma))
		return 0;
	vma->key = (struct deltac_inode_key){ .inode = DELTAC_INODE_FIELD(vma, inode, i_ino) };
	system = (void *)DELTAC_INODE_FIELD(vma, inode, i_sb);
	if (bpf_core_read(&vma->key.device, sizeof(vma->key.device), &system->s_dev) ||
	    DELTAC_READ_WORD(&vma->magic, system, s_magic))
		return 0;
	/* A later mount gets the same device, and its server can repeat any inode and times. */
	if (vma->magic == DELTAC_FUSE_MAGIC)
		vma->key.subvolume = BPF_CORE_READ(system, s_bdi, id);
	return 1;
}

/* Completes the key of an inode on btrfs. */
DELTAC_INLINE void deltac_read_subvolume(struct deltac_vma *vma,
					 const struct deltac_btrfs_offsets *offsets)
{
	__u64 *word = &vma->key.subvolume;

	bpf_probe_read_kernel(word, 8, (const char *)vma->inode + offsets->root_at);
	bpf_probe_read_kernel(word, 8, (const char *)*word + offsets->id_at);
}

#endif
