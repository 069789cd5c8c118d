/* SPDX-License-Identifier: MIT */
/*
 * The maps that hold files' tables, and the rule at an address of a mapping. With
 * DELTAC_ANY_LAYOUT, deltac_maps_bind may also choose one of OpenTelemetry's layouts.
 */
#ifndef DELTAC_TABLES_BPF_H
#define DELTAC_TABLES_BPF_H

#include <deltac/internal/scratch.bpf.h>

#ifdef DELTAC_ANY_LAYOUT
#include <deltac/internal/otel.bpf.h>
#else
#define deltac_is_otel() 0
#define deltac_otel_lookup(file, address, rule) 0
#endif

struct deltac_table {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(key_size, 4);
	__uint(value_size, DELTAC_NATIVE_CHUNK);
	__uint(max_entries, 1);
	__uint(map_flags, BPF_F_MMAPABLE | BPF_F_INNER_MAP);
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH_OF_MAPS);
	__uint(key_size, 8);
	__uint(value_size, 4);
	__uint(max_entries, DELTAC_MAX_TABLES);
	DELTAC_PINNED
	__array(values, struct deltac_table);
} deltac_tables SEC(".maps") DELTAC_WEAK;

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(key_size, 4);
	__uint(value_size, DELTAC_NATIVE_CHUNK);
	__uint(max_entries, DELTAC_VDSO_CHUNKS);
	DELTAC_PINNED
} deltac_vdso SEC(".maps") DELTAC_WEAK;

/* The table of a mapping that has one, or NULL if it has gone. */
DELTAC_INLINE void *deltac_table_of(const struct deltac_mapping *mapping)
{
	/* On the stack, since Linux 6.1 takes no key from a global function's argument. */
	__u64 file = mapping->file;

	return mapping->flags & DELTAC_INODE_IS_VDSO ? &deltac_vdso
						     : bpf_map_lookup_elem(&deltac_tables, &file);
}

/* Returns the table's header and sets the stamp, unless that table is not the mapping's own. */
DELTAC_INLINE const struct deltac_native_header *
deltac_own_header(void *table, struct deltac_cached_mapping *cached)
{
	const struct deltac_mapping *mapping = &cached->mapping;
	const struct deltac_native_header *header = deltac_native_head(table, mapping->file);

	if (!header || !deltac_native_has_digests(header, mapping->digest, mapping->code_digest))
		return NULL;
	cached->stamp = header->stamp;
	return header;
}

/* Sets the stamp. Returns 0 if the mapping's table is loaded, or it needs none. */
DELTAC_GLOBAL int deltac_check_table(struct deltac_cached_mapping *cached)
{
	if (!cached)
		return DELTAC_END_NOT_LOADED;
	cached->stamp = 0;
	if (!(cached->mapping.flags & DELTAC_INODE_HAS_TABLE) || deltac_is_otel())
		return 0;
	return deltac_own_header(deltac_table_of(&cached->mapping), cached) ? 0
									    : DELTAC_END_NOT_LOADED;
}

/* walk.h asks for this. A step looks only near its pc, so the current mapping is enough. */
DELTAC_GLOBAL int deltac_find_rule(struct deltac_walk *w, __u64 address)
{
	struct deltac_scratch *s = w ? deltac_scratch_at(w->slot) : NULL;
	const struct deltac_native_header *header;
	struct deltac_cached_mapping *cached;
	void *table;

	if (!s)
		return DELTAC_END_BUSY;
	__builtin_memset(&s->walk.rule, 0, sizeof(s->walk.rule));
	cached = deltac_cached_mapping_at(s, s->current_mapping);
	if (!deltac_mapping_holds(&cached->mapping, address))
		return DELTAC_END_NO_MAPPING;
	if (cached->mapping.failure || !(cached->mapping.flags & DELTAC_INODE_HAS_TABLE))
		return cached->mapping.failure;
	/* In memory, since registers are short and so is the stack. */
	s->walk.words[0] = address - cached->mapping.bias;
	if (deltac_is_otel())
		return deltac_otel_lookup(cached->mapping.file, s->walk.words[0], &s->walk.rule);
	table = deltac_table_of(&cached->mapping);
	header = deltac_own_header(table, cached);
	if (!header)
		return DELTAC_END_NOT_LOADED;
	deltac_native_search(table, header, s->walk.words[0], &s->walk.rule);
	return 0;
}

#endif
