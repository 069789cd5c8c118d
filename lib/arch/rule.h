/*
 * Making, checking and printing rules (struct deltac_rule). Rules are plain values. They have
 * no padding and their unused fields are 0, so they can be compared and hashed as bytes.
 */
#ifndef ARCH_RULE_H
#define ARCH_RULE_H

#include <deltac/rule.h>
#include <string.h>

#include "arch/arch.h"

_Static_assert(sizeof(struct deltac_rule) == 40, "rules have no padding");

#define SOURCE_COUNT (DELTAC_FROM_REPAIR + 1)
#define REASON_COUNT (DELTAC_WHY_FALSE_CFI + 1)

/* Sources that later releases add are all counted under this number, and named "other". */
#define SOURCE_OTHER SOURCE_COUNT

/* A source's bit in an 8-bit mask of sources. Those from 7 up share the last bit. */
#define SOURCE_BIT(source) (1U << ((source) < 7 ? (source) : 7))

/* Sources whose rules come from machine code. They say so in print, and --no-infer has none. */
#define SOURCES_OF_CODE (SOURCE_BIT(DELTAC_FROM_INFERENCE) | SOURCE_BIT(DELTAC_FROM_REPAIR))
/* In a blob's mask, the bit that no source has: the CFI of every function was checked. */
#define SOURCES_THOROUGH SOURCE_BIT(DELTAC_FROM_NOWHERE)

/* Tests a mask of SOURCE_BITs. SOURCE_OTHER matches the bit of any unknown source. */
static inline bool sources_include(unsigned int mask, unsigned int source)
{
	return source == SOURCE_OTHER ? mask >= SOURCE_BIT(source) : mask & SOURCE_BIT(source);
}

static inline struct deltac_saved saved_at_cfa(int32_t offset)
{
	return (struct deltac_saved){ .place = DELTAC_AT_CFA, .offset = offset };
}

static inline struct deltac_saved saved_in_reg(unsigned int reg)
{
	return (struct deltac_saved){ .place = DELTAC_IN_REG, .reg = reg };
}

static inline struct deltac_saved saved_as(enum deltac_place place)
{
	return (struct deltac_saved){ .place = place };
}

static inline bool saved_equal(struct deltac_saved a, struct deltac_saved b)
{
	return memcmp(&a, &b, sizeof(a)) == 0;
}

static inline bool cfas_equal(const struct deltac_cfa *a, const struct deltac_cfa *b)
{
	return memcmp(a, b, sizeof(*a)) == 0;
}

static inline bool rule_equal(const struct deltac_rule *a, const struct deltac_rule *b)
{
	return memcmp(a, b, sizeof(*a)) == 0;
}

/* For the kinds that have no other fields: none, stop, signal and plt. */
static inline struct deltac_rule rule_of_kind(enum deltac_kind kind, enum deltac_source source)
{
	return (struct deltac_rule){ .kind = kind, .source = source };
}

static inline struct deltac_rule rule_unsupported(enum deltac_reason why, enum deltac_source source)
{
	return (struct deltac_rule){ .kind = DELTAC_UNSUPPORTED, .source = source, .reason = why };
}

/* The rule at a function's first instruction. */
struct deltac_rule rule_at_entry(const struct arch *arch, enum deltac_source source);

/* Is the hint a known enum deltac_hint that can apply to this rule? */
bool hint_suits(const struct arch *arch, unsigned int hint, const struct deltac_rule *rule);

/*
 * Is every field in range for the machine, and every unused one 0? An unknown source or reason is
 * in range, since neither changes how a rule is applied.
 */
bool rule_is_valid(const struct arch *arch, const struct deltac_rule *rule);

/* Both return a static string, which is "other" for an unknown number. */
const char *source_name(unsigned int source);
const char *reason_name(unsigned int reason);

struct rule_text {
	char text[128];
};

/* Prints a valid rule in the notation of docs/rules.md, without its source and extra register. */
struct rule_text rule_format(const struct arch *arch, const struct deltac_rule *rule);
struct rule_text saved_format(const struct arch *arch, struct deltac_saved saved);

#endif
