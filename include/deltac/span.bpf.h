/* SPDX-License-Identifier: MIT */
/*
 * From a run-time address to a file and a load bias, with no registration: vma.bpf.h
 * gives the inode that is mapped there, and the map deltac_inodes gives that inode's
 * file ID and segments. Include vmlinux.h or linux/bpf.h first.
 */
#ifndef DELTAC_SPAN_BPF_H
#define DELTAC_SPAN_BPF_H

#include <deltac/uprobe.bpf.h>
#include <deltac/vma.bpf.h>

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
} deltac_inodes SEC(".maps");

/* Addresses with one meaning: the part of a VMA that one segment covers, or all of it. */
struct deltac_span {
	__u64 start, end;
	__u64 bias; /* run-time address - ELF address; 0 without a file */
	/* From the inode's entry, or 0. For a file that is not loaded, `file` may be its tag. */
	__u64 file, digest, code_digest;
	__u32 cookie;
	__u16 flags;
	__u16 failure; /* the enum deltac_end that a walk meets here, or 0 */
};

/* The working memory of deltac_read_span. */
struct deltac_span_search {
	struct deltac_vma vma;
	struct deltac_inode entry;
	__u64 has_entry; /* with the inode's state, whether or not it fits the mapping */
};

DELTAC_INLINE int deltac_span_holds(const struct deltac_span *span, __u64 address)
{
	return address - span->start < span->end - span->start;
}

/* Copies the entry for the inode in search->vma. Returns 1 if there is one that is still true. */
DELTAC_APART int deltac_find_entry(struct deltac_span_search *search)
{
	/* Linux 6.1 takes no key from a global function's argument, so it is copied here. */
	struct deltac_inode_key key = { DELTAC_BTRFS_MAGIC };
	const struct deltac_inode *entry;

	if (!search)
		return 0;
	if (search->vma.magic == DELTAC_BTRFS_MAGIC &&
	    (entry = bpf_map_lookup_elem(&deltac_inodes, &key)))
		deltac_read_subvolume(&search->vma, &entry->btrfs);
	key = search->vma.key;
	entry = bpf_map_lookup_elem(&deltac_inodes, &key);
	if (!entry)
		return 0;
	search->entry = *entry;
	/* What follows must read the copy, and not the map. */
	__asm__ volatile("" ::: "memory");
	entry = &search->entry;
	return entry->check == deltac_inode_check(&search->vma.key, entry) &&
	       deltac_inode_is_unchanged(&entry->state, &search->vma.state);
}

/*
 * The same, but for a private VMA that the inode's own entry does not cover, it looks for an
 * embedded image. The key in search->vma then keeps that page offset.
 */
DELTAC_APART int deltac_find_mapped_entry(struct deltac_span_search *search)
{
	struct deltac_vma *vma;
	int found;

	if (!search)
		return 0;
	vma = &search->vma;
	found = deltac_find_entry(search);
	if (!vma->page_offset || vma->flags & DELTAC_VM_MAYSHARE ||
	    (found &&
	     !deltac_inode_lacks_pages(&search->entry, vma->page_offset, vma->end - vma->start)))
		return found;
	vma->key.page_offset = vma->page_offset;
	return deltac_find_entry(search);
}

/*
 * Two segments can begin in one page of the file, so that their VMAs have the same
 * offset. The segment is therefore chosen by the file offset of the very address.
 */
DELTAC_INLINE void deltac_narrow_to_segment(struct deltac_span *span,
					    const struct deltac_span_search *search, __u64 address)
{
	const struct deltac_inode *entry = &search->entry;
	__u64 file_start = span->start - (search->vma.page_offset << (entry->page_shift & 63));

	for (unsigned long i = 0; i < DELTAC_MAX_SEGMENTS && i < entry->segment_count; i++) {
		__u64 offset = address - file_start - entry->segments[i].offset;
		__u64 left = entry->segments[i].size - offset;

		if (offset >= entry->segments[i].size)
			continue;
		if (offset < address - span->start)
			span->start = address - offset;
		if (left < span->end - address)
			span->end = address + left;
		span->bias = address - offset - entry->segments[i].address;
		span->file = entry->file;
		span->digest = entry->digest;
		span->code_digest = entry->code_digest;
		span->cookie = entry->cookie;
		span->flags = entry->flags;
		return;
	}
	span->start = address;
	span->end = address + 1;
}

/* Has the VMA exactly the pages of a segment? Its file offset then needs no other evidence. */
DELTAC_APART int deltac_maps_whole_segment(const struct deltac_span_search *search)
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
 * Does the process hold another build of the span's file than the entry was made for? Not every
 * write shows in an inode's state. It overwrites the result of deltac_find_vma.
 */
DELTAC_APART int deltac_has_other_build(struct deltac_span_search *search, __u64 bias)
{
	__u64 address, file, found;

	if (!search || !search->entry.build_id_address)
		return 0;
	address = search->entry.build_id_address + bias;
	if (bpf_probe_read_user(&found, sizeof(found), (const void *)address) ||
	    found == search->entry.build_id)
		return 0;
	/* V8 maps a part of its text a second time, with nothing of the file around it. */
	file = search->vma.file;
	return deltac_find_vma(&search->vma, address) && search->vma.file == file;
}

/*
 * Sets the span around an address of the process search->vma.mm. Its failure is
 * DELTAC_END_NOT_LOADED if the inode, which search->vma then names, has no entry.
 * Code in no file has no failure, and file 0.
 */
DELTAC_APART int deltac_read_span(struct deltac_span_search *search, struct deltac_span *span,
				  __u64 address)
{
	struct mm_struct___deltac *mm;
	struct deltac_vma *vma;

	if (!search || !span)
		return 0;
	vma = &search->vma;
	mm = (void *)vma->mm;
	*span = (struct deltac_span){ address, address + 1, .failure = DELTAC_END_NO_MAPPING };
	if (!deltac_find_vma(vma, address) || !(vma->flags & DELTAC_VM_EXEC) ||
	    (vma->file && !deltac_read_inode(vma)))
		return 0;
	span->start = vma->start;
	span->end = vma->end;
	span->failure = 0;
	if (!vma->file) {
		if (vma->start == deltac_xol_page())
			span->failure = DELTAC_END_RETURN_PROBE;
		/* A 32-bit process, whose addresses are all low, has another vDSO. */
		if (vma->start != (__u64)BPF_CORE_READ(mm, context.vdso) || !(vma->start >> 32))
			return 0;
		vma->magic = vma->page_offset = 0;
		vma->key = (struct deltac_inode_key){ 0 };
		vma->state = (struct deltac_inode_state){ 0 };
	}
	search->has_entry = deltac_find_mapped_entry(search);
	if (!search->has_entry || (vma->file && search->entry.flags & DELTAC_INODE_HAS_TABLE &&
				   deltac_is_mapped_writable(vma))) {
		span->failure = DELTAC_END_NOT_LOADED;
		return 0;
	}
	deltac_narrow_to_segment(span, search, address);
	if (!vma->file)
		return 0;
	if (!deltac_maps_whole_segment(search) &&
	    !deltac_confirm_offset(vma, search->entry.page_shift & 63))
		*span = (struct deltac_span){ address, address + 1,
					      .failure = DELTAC_END_NO_MAPPING };
	else if (span->file && deltac_has_other_build(search, span->bias))
		*span = (struct deltac_span){ span->start, span->end,
					      .failure = DELTAC_END_NOT_LOADED };
	return 0;
}

#endif
