/* SPDX-License-Identifier: MIT */
/*
 * The mappings that walks have found, kept in their scratch space. Within one walk a mapping is
 * taken as true. A later walk may use it only if three things are unchanged: the process's VMAs,
 * by deltac_vmas_version; the inode's state and entry; and the table, whose stamp is read again.
 */
#ifndef DELTAC_MAPPING_CACHE_BPF_H
#define DELTAC_MAPPING_CACHE_BPF_H

#include <deltac/internal/tables.bpf.h>

DELTAC_INLINE __u8 *deltac_mapping_hint(struct deltac_scratch *s, __u64 address)
{
	__u64 index = address >> 14;

	DELTAC_OPAQUE(index);
	return &s->hints[index % DELTAC_MAPPING_HINTS];
}

DELTAC_INLINE int deltac_is_valid_at(const struct deltac_scratch *s,
				     const struct deltac_cached_mapping *cached, __u64 address)
{
	return deltac_mapping_holds(&cached->mapping, address) &&
	       cached->walk_number == s->walk_number;
}

/* Makes the address's hint current, if that is a mapping of this walk that holds it. Else NULL. */
DELTAC_INLINE struct deltac_cached_mapping *deltac_hinted_mapping(struct deltac_scratch *s,
								  __u64 address)
{
	__u64 hint = *deltac_mapping_hint(s, address);
	struct deltac_cached_mapping *cached = deltac_cached_mapping_at(s, hint);

	if (!deltac_is_valid_at(s, cached, address))
		return NULL;
	s->current_mapping = hint;
	return cached;
}

/* Is the current mapping, or else the hinted one, this walk's for the address? */
DELTAC_INLINE int deltac_recent_mapping(struct deltac_scratch *s, __u64 address)
{
	return deltac_is_valid_at(s, deltac_cached_mapping_at(s, s->current_mapping), address) ||
	       deltac_hinted_mapping(s, address);
}

/* Returns the index of a mapping of these same VMAs that holds the address, or -1. */
DELTAC_GLOBAL int deltac_search_mappings(struct deltac_scratch *s, __u64 address)
{
	__u64 index, i;

	if (!s)
		return -1;
	/* After the hint, the newest come first. */
	index = *deltac_mapping_hint(s, address);
	for (i = 1; i <= DELTAC_CACHED_MAPPINGS + 1; i++) {
		index = deltac_mapping_index(index);
		if (s->versions[index] == s->version &&
		    deltac_mapping_holds(&s->mappings[index].mapping, address))
			return (int)index;
		index = s->next_mapping - i;
	}
	return -1;
}

/* Rereads a cached mapping's inode, which its VMA keeps alive. Returns 1 if it is fit. */
DELTAC_GLOBAL int deltac_reread_state(struct deltac_vma *vma, __u64 inode)
{
	if (!vma)
		return 0;
	vma->inode = inode;
	return !inode || (deltac_read_state(vma) && !vma->is_mapped_writable);
}

/* Is the inode's entry as it was, and true of the state that has just been read? */
DELTAC_GLOBAL int deltac_has_same_entry(const struct deltac_vma *vma,
					const struct deltac_cached_mapping *cached)
{
	struct deltac_inode_key key;
	const struct deltac_inode *entry;

	if (!vma || !cached)
		return 0;
	key = cached->key;
	entry = bpf_map_lookup_elem(&deltac_inodes, &key);
	return entry && entry->check == cached->check &&
	       (!vma->inode || deltac_inode_is_unchanged(&entry->state, &vma->state));
}

/*
 * Makes the mapping around the walk's pc current, and returns 1, if the cache has one that is
 * true. Else it makes an entry current that may be overwritten.
 */
DELTAC_GLOBAL int deltac_use_cached_mapping(struct deltac_scratch *s)
{
	struct deltac_cached_mapping *cached;
	int index;

	if (!s)
		return 0;
	index = deltac_search_mappings(s, deltac_rule_address(&s->walk));
	s->current_mapping = index < 0 ? s->next_mapping++ % DELTAC_CACHED_MAPPINGS : index;
	*deltac_mapping_hint(s, deltac_rule_address(&s->walk)) = s->current_mapping;
	cached = deltac_cached_mapping_at(s, s->current_mapping);
	if (index < 0)
		return 0;
	if (cached->walk_number == s->walk_number)
		return 1;
	cached->walk_number = s->walk_number;
	/* Only a file with a table is worth the checks. */
	return cached->mapping.flags & DELTAC_INODE_HAS_TABLE &&
	       deltac_reread_state(&s->search.vma, cached->inode) &&
	       deltac_has_same_entry(&s->search.vma, cached) && !deltac_check_table(cached);
}

/* Completes the current entry, whose mapping deltac_read_mapping has just set. */
DELTAC_INLINE void deltac_cache_mapping(struct deltac_scratch *s)
{
	struct deltac_cached_mapping *cached = deltac_cached_mapping_at(s, s->current_mapping);
	const struct deltac_mapping_search *search = &s->search;

	cached->walk_number = s->walk_number;
	s->versions[deltac_mapping_index(s->current_mapping)] = s->version;
	cached->inode = search->vma.inode;
	cached->check = search->entry.check;
	cached->key = search->vma.key;
	/* The entry can outlive its table, and another file may have the ID by now. */
	if (deltac_check_table(cached)) {
		deltac_fail_mapping(&cached->mapping, DELTAC_END_NOT_LOADED);
		s->search.has_entry = 0;
	}
}

#endif
