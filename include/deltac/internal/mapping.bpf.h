/* SPDX-License-Identifier: MIT */
/*
 * From a run-time address to a file and a load bias, with no registration: vma.bpf.h
 * gives the inode that is mapped there, and the map deltac_inodes gives that inode's
 * file ID and segments. Include vmlinux.h or linux/bpf.h first.
 */
#ifndef DELTAC_MAPPING_BPF_H
#define DELTAC_MAPPING_BPF_H

#include <deltac/internal/vma.bpf.h>

/* Define DELTAC_NO_PINNING for a loader that hands over the maps by itself. */
#ifdef DELTAC_NO_PINNING
#define DELTAC_PINNED
#else
#define DELTAC_PINNED __uint(pinning, LIBBPF_PIN_BY_NAME);
#endif

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(key_size, sizeof(struct deltac_inode_key));
	__uint(value_size, sizeof(struct deltac_inode));
	__uint(max_entries, DELTAC_MAX_INODES);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	DELTAC_PINNED
} deltac_inodes SEC(".maps") DELTAC_WEAK;

/* Beside those of enum deltac_inode_flag. */
#define DELTAC_MAPPING_HAS_RUNTIME 0x100
#define DELTAC_MAPPING_IS_GENERATED 0x200 /* anonymous or shared memory, as JIT compilers use */
#define DELTAC_MAPPING_IS_SHARED 0x400

/* A range of code with one load bias: the part of a VMA that one segment covers, or all of it. */
struct deltac_mapping {
	__u64 start, end;
	__u64 bias; /* run-time address - ELF address; 0 without a file */
	/* From the inode's entry, or 0. For a file that is not loaded, `file` may be its tag. */
	__u64 file, digest, code_digest;
	__u32 cookie;
	__u16 flags;
	__u16 failure; /* the enum deltac_end that a walk meets here, or 0 */
};

/* The working memory of deltac_read_mapping. */
struct deltac_mapping_search {
	struct deltac_vma vma;
	struct deltac_inode entry; /* of its runtime, only the digest */
	__u64 has_entry;	   /* with the inode's state, whether or not it fits the mapping */
};

DELTAC_INLINE int deltac_mapping_holds(const struct deltac_mapping *mapping, __u64 address)
{
	return address - mapping->start < mapping->end - mapping->start;
}

/* Copies the entry for the inode in search->vma, and returns 1 if there is one. */
DELTAC_GLOBAL int deltac_copy_entry(struct deltac_mapping_search *search)
{
	/* Linux 6.1 takes no key from a global function's argument, so it is copied here. */
	struct deltac_inode_key key = { .inode = DELTAC_BTRFS_MAGIC };
	const struct deltac_inode *entry;

	if (!search)
		return 0;
	if (search->vma.magic == DELTAC_BTRFS_MAGIC &&
	    (entry = bpf_map_lookup_elem(&deltac_inodes, &key)))
		deltac_read_subvolume(&search->vma, &entry->btrfs);
	key = search->vma.key;
	entry = bpf_map_lookup_elem(&deltac_inodes, &key);
	if (entry)
		__builtin_memcpy(&search->entry, entry,
				 __builtin_offsetof(struct deltac_inode, runtime.number));
	return entry != NULL;
}

DELTAC_GLOBAL int deltac_check_entry(const struct deltac_mapping_search *search)
{
	return search &&
	       search->entry.check == deltac_inode_check(&search->vma.key, &search->entry) &&
	       deltac_inode_is_unchanged(&search->entry.state, &search->vma.state);
}

/* Returns 1 if the inode in search->vma has an entry that is still true, and has copied that. */
DELTAC_INLINE int deltac_find_entry(struct deltac_mapping_search *search)
{
	return deltac_copy_entry(search) && deltac_check_entry(search);
}

/* For a private VMA of a file that has the entry just found: may it hold an embedded image? */
DELTAC_GLOBAL int deltac_lies_outside_entry(const struct deltac_mapping_search *search)
{
	return search && deltac_inode_lacks_pages(&search->entry, search->vma.page_offset,
						  search->vma.end - search->vma.start);
}

/*
 * As deltac_find_entry, but for a private VMA that the inode's own entry does not cover, it looks
 * for an embedded image. The key in search->vma then keeps that page offset.
 */
DELTAC_INLINE int deltac_find_mapped_entry(struct deltac_mapping_search *search)
{
	struct deltac_vma *vma = &search->vma;
	int found = deltac_find_entry(search);

	if (!vma->page_offset || vma->flags & DELTAC_VM_MAYSHARE ||
	    (found && !deltac_lies_outside_entry(search)))
		return found;
	vma->key.page_offset = vma->page_offset;
	return deltac_find_entry(search);
}

/*
 * Two segments can begin in one page of the file, so that their VMAs have the same
 * offset. The segment is therefore chosen by the file offset of the very address.
 */
DELTAC_GLOBAL int deltac_narrow_to_segment(struct deltac_mapping *mapping,
					   const struct deltac_mapping_search *search,
					   __u64 address)
{
	const struct deltac_inode *entry;
	__u64 file_start;

	if (!mapping || !search)
		return 0;
	entry = &search->entry;
	file_start = mapping->start - (search->vma.page_offset << (entry->page_shift & 63));
	for (unsigned long i = 0; i < DELTAC_MAX_SEGMENTS && i < entry->segment_count; i++) {
		__u64 offset = address - file_start - entry->segments[i].offset;
		__u64 left = entry->segments[i].size - offset;

		if (offset >= entry->segments[i].size)
			continue;
		if (offset < address - mapping->start)
			mapping->start = address - offset;
		if (left < mapping->end - address)
			mapping->end = address + left;
		mapping->bias = address - offset - entry->segments[i].address;
		mapping->file = entry->file;
		mapping->digest = entry->digest;
		mapping->code_digest = entry->code_digest;
		mapping->cookie = entry->cookie;
		mapping->flags |=
			entry->flags | (entry->runtime.digest ? DELTAC_MAPPING_HAS_RUNTIME : 0);
		return 0;
	}
	mapping->start = address;
	mapping->end = address + 1;
	return 0;
}

/* Has the VMA exactly the pages of a segment? Its file offset then needs no other evidence. */
DELTAC_GLOBAL int deltac_maps_whole_segment(const struct deltac_mapping_search *search)
{
	__u32 shift;

	if (!search)
		return 0;
	shift = search->entry.page_shift & 63;
	for (unsigned long i = 0; i < DELTAC_MAX_SEGMENTS && i < search->entry.segment_count; i++) {
		const struct deltac_segment *segment = &search->entry.segments[i];
		__u64 first = segment->offset >> shift;
		__u64 last = (segment->offset + segment->size - 1) >> shift;

		if (search->vma.page_offset == first &&
		    search->vma.end - search->vma.start == (last - first + 1) << shift)
			return 1;
	}
	return 0;
}

/*
 * Does the process hold another build of the mapping's file than the entry was made for? Not every
 * write shows in an inode's state. It overwrites the result of deltac_find_vma.
 */
DELTAC_INLINE int deltac_has_other_build(struct deltac_mapping_search *search, __u64 bias)
{
	struct deltac_vma *vma = &search->vma;

	if (!search->entry.build_id_address ||
	    bpf_probe_read_user(vma->copy, 8,
				(const void *)(search->entry.build_id_address + bias)) ||
	    vma->copy[0] == search->entry.build_id)
		return 0;
	/* V8 maps a part of its text a second time, with nothing of the file around it. */
	vma->first.file = vma->file;
	return deltac_find_vma(vma, search->entry.build_id_address + bias) &&
	       vma->file == vma->first.file;
}

/* Leaves the mapping only its range. */
DELTAC_INLINE void deltac_fail_mapping(struct deltac_mapping *mapping, int end)
{
	*mapping = (struct deltac_mapping){ mapping->start, mapping->end, .failure = end };
}

/* For a VMA without a file. Returns 1 if it is the vDSO, and gives it the key and state of that. */
DELTAC_GLOBAL int deltac_take_vdso(struct deltac_vma *vma)
{
	struct mm_struct___deltac *mm = deltac_current_mm();

	/* A 32-bit process, whose addresses are all low, has another vDSO. */
	if (!vma || !mm || vma->start != (__u64)mm->context.vdso || !(vma->start >> 32))
		return 0;
	vma->magic = vma->page_offset = vma->inode = vma->is_mapped_writable = 0;
	vma->key = (struct deltac_inode_key){ 0 };
	vma->state = (struct deltac_inode_state){ 0 };
	return 1;
}

/*
 * Sets the mapping around an address of the current process. Its failure is
 * DELTAC_END_NOT_LOADED if the inode, which search->vma then names, has no entry.
 * Code in no file has no failure, and file 0. deltac_confirm_mapping must follow.
 */
DELTAC_GLOBAL int deltac_read_mapping(struct deltac_mapping_search *search,
				      struct deltac_mapping *mapping, __u64 address)
{
	struct deltac_vma *vma;
	int is_anonymous;

	if (!search || !mapping)
		return 0;
	vma = &search->vma;
	*mapping =
		(struct deltac_mapping){ address, address + 1, .failure = DELTAC_END_NO_MAPPING };
	if (!deltac_find_vma(vma, address))
		return 0;
	is_anonymous = !vma->file && !deltac_take_vdso(vma);
	if (is_anonymous && vma->start == deltac_xol_page())
		mapping->failure = DELTAC_END_RETURN_PROBE;
	else if (vma->flags & DELTAC_VM_MAYSHARE)
		mapping->flags = DELTAC_MAPPING_IS_GENERATED | DELTAC_MAPPING_IS_SHARED;
	else if (is_anonymous)
		mapping->flags = DELTAC_MAPPING_IS_GENERATED;
	/* A JIT's pages are not executable while it writes to them. It may still have a rule. */
	if (!(vma->flags & DELTAC_VM_EXEC) || (vma->file && !deltac_read_inode(vma)))
		return 0;
	mapping->start = vma->start;
	mapping->end = vma->end;
	if (is_anonymous) {
		mapping->failure = mapping->flags ? 0 : mapping->failure;
		return 0;
	}
	mapping->failure = DELTAC_END_NOT_LOADED;
	search->has_entry = deltac_find_mapped_entry(search);
	if (!search->has_entry ||
	    (search->entry.flags & DELTAC_INODE_HAS_TABLE && vma->is_mapped_writable))
		return 0;
	mapping->failure = 0;
	return deltac_narrow_to_segment(mapping, search, address);
}

/* Checks a mapping that has just been read against races and unseen writes. */
DELTAC_GLOBAL int deltac_confirm_mapping(struct deltac_mapping_search *search,
					 struct deltac_mapping *mapping)
{
	if (!search || !mapping || mapping->failure || !search->vma.file)
		return 0;
	if (!deltac_maps_whole_segment(search) &&
	    !deltac_confirm_offset(&search->vma, search->entry.page_shift & 63))
		deltac_fail_mapping(mapping, DELTAC_END_NO_MAPPING);
	else if (mapping->file && deltac_has_other_build(search, mapping->bias))
		deltac_fail_mapping(mapping, DELTAC_END_NOT_LOADED);
	return 0;
}

#endif
