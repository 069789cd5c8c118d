/*
 * What the two OpenTelemetry layouts share. They have the same maps, pages and
 * deltas, and differ only in how a rule is coded in its 12-byte record. Upstream
 * defines that coding separately for each architecture that it supports.
 */
#ifndef LAYOUT_OTEL_H
#define LAYOUT_OTEL_H

#include "layout/layout.h"

struct otel_codec {
	/*
	 * Fills a zeroed record with the closest form of the rule. The caller decodes the
	 * result with `raise`, and discards it unless the CFA and the return address match.
	 */
	void (*lower)(const struct arch *arch, const struct deltac_rule *rule,
		      struct deltac_otel_info *info);
	/* Decodes a record as the unwinder would, `distance` bytes past its delta. */
	void (*raise)(const struct deltac_otel_info *info, uint32_t distance, int arch,
		      struct deltac_rule *rule);
	size_t merge_at; /* the offset of the merge opcode in a record */
};

#define OTEL_SHORT_GAP 16

#define OTEL_LAYOUT_OPERATIONS                                                       \
	.short_gap = OTEL_SHORT_GAP, .describe = otel_describe, .lower = otel_lower, \
	.fill = otel_fill, .read_back = otel_read_back, .express = otel_express

void otel_describe(const struct capacities *capacities, struct map maps[MAP_ROLES]);
bool otel_lower(const struct layout *layout, const struct blob *blob, struct lowered *lowered,
		struct deltac_error *err);
void otel_fill(const struct lowered *lowered, const uint16_t *slots, uint8_t *memory);
bool otel_read_back(const struct layout *layout, const struct map maps[MAP_ROLES], uint64_t key,
		    unsigned int outer, struct table *table, struct deltac_error *err);
struct deltac_rule otel_express(const struct layout *layout, const struct arch *arch,
				const struct deltac_rule *rule);

/* A rule as the layout stores it, and how much of the rule that keeps. */
struct otel_entry {
	uint16_t command; /* or 0 if the rule needs the record in `info` */
	struct deltac_otel_info info;
	enum {
		OTEL_EXACT,
		OTEL_NO_FP,
		OTEL_INVALID,
	} fit;
};

struct otel_entry otel_entry_for(const struct otel_codec *codec, const struct arch *arch,
				 const struct deltac_rule *rule);
/* What the unwinder does with an entry, `distance` bytes past its delta. */
struct deltac_rule otel_entry_rule(const struct otel_codec *codec, const struct arch *arch,
				   const struct otel_entry *entry, uint32_t distance);

/* For the codecs: the param of a CFA, and the base of a saved register as otel.h numbers it. */
static inline int32_t otel_pack_cfa(const struct deltac_cfa *cfa)
{
	return (int32_t)((uint32_t)cfa->offset + cfa->addend / 8);
}

static inline unsigned int otel_base_of(struct deltac_saved saved)
{
	return saved.place == DELTAC_AT_CFA   ? DELTAC_OTEL_BASE_CFA
	       : saved.place == DELTAC_AT_REG ? saved.reg
					      : DELTAC_OTEL_BASE_NONE;
}

/* Is the caller's fp in the word below the return address? */
static inline bool otel_is_paired(const struct deltac_rule *rule)
{
	return rule->ra.place == DELTAC_AT_CFA && rule->fp.place == DELTAC_AT_CFA &&
	       rule->fp.offset == (int64_t)rule->ra.offset - 8;
}

#endif
