/*
 * A layout is the set of BPF maps that one kind of unwinder reads. Each layout says
 * which maps it has, and converts ("lowers") a table of rows to their contents and
 * back. It never writes to the kernel itself: lib/load does, in the same way for all.
 */
#ifndef LAYOUT_LAYOUT_H
#define LAYOUT_LAYOUT_H

#include <deltac/otel.h>
#include <deltac/pins.h>

#include "deltas/blob.h"
#include "layout/bpfmap.h"
#include "layout/capacities.h"

#define MAX_OUTERS DELTAC_OTEL_BUCKETS

/* Every layout keeps an inner map for each file. Some add two maps that all files share. */
enum map_role {
	MAP_OUTER,
	MAP_PAGES = MAP_OUTER + MAX_OUTERS,
	MAP_RULES,
	/* For deltac/trace.bpf.h, beside pins of the native layout. */
	MAP_INODES,
	MAP_VDSO,
	MAP_MISSES,
	MAP_NAMES,
	/* The loader's records, which no unwinder reads. */
	MAP_WATCH, /* see pins/watch_status.h */
	MAP_INODE_PATHS,
	MAP_SLOTS, /* for each file, a bitmap of the slots in MAP_RULES that it uses */
	MAP_FILES,
	MAP_META,
	MAP_ROLES,
};

/* Rows that a layout cannot express at all, and rows for which it drops the saved fp. */
struct losses {
	uint64_t invalid_bytes, no_fp_bytes;
	uint32_t invalid_rows, no_fp_rows;
};

/* One file's rules in a layout's terms, before they reach the kernel. */
struct lowered {
	unsigned int outer; /* which outer map will hold its inner map */
	uint32_t entries;   /* the capacity of its inner map; 0 for a file without rules */
	size_t used_bytes;  /* of that map's memory */
	u32_vec words;	    /* the contents, in a form that only the layout's `fill` reads */
	VEC(struct deltac_otel_page_key) page_keys;
	VEC(struct deltac_otel_page) pages;
	struct intern infos; /* its records for MAP_RULES */
	struct losses losses;
};

void lowered_free(struct lowered *lowered);

struct layout {
	const char *name;
	uint32_t number, version; /* as the pins record them */
	/* A gap between rows that is shorter than this, in bytes, gets the rule before it. */
	unsigned int short_gap;
	const struct otel_codec *codec;

	/* Fills in the name, shapes and option of each of its maps. */
	void (*describe)(const struct capacities *capacities, struct map maps[MAP_ROLES]);
	bool (*lower)(const struct layout *layout, const struct blob *blob, struct lowered *lowered,
		      struct deltac_error *err);
	/* Writes the inner map; slots says where each of lowered->infos went. */
	void (*fill)(const struct lowered *lowered, const uint16_t *slots, uint8_t *memory);
	/* Adds to an empty table what an unwinder would find for a file. */
	bool (*read_back)(const struct layout *layout, const struct map maps[MAP_ROLES],
			  uint64_t key, unsigned int outer, struct table *table,
			  struct deltac_error *err);
	/* What read_back will give for a rule. */
	struct deltac_rule (*express)(const struct layout *layout, const struct arch *arch,
				      const struct deltac_rule *rule);
};

extern const struct layout layout_otel2024;
extern const struct layout layout_otel2026;
extern const struct layout layout_native;

/* The default comes first, and NULL last. */
extern const struct layout *const layouts[];

const struct layout *layout_by_name(const char *name);
const struct layout *layout_by_number(uint32_t number);

#endif
