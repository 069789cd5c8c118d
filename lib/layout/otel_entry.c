/* Converts one rule to an OpenTelemetry command or record, and back. */
#include "layout/otel.h"

/* Rewrites [reg + offset] as [cfa + offset] if the CFA is based on that register. */
static struct deltac_saved from_cfa(const struct deltac_cfa *cfa, struct deltac_saved saved)
{
	int64_t offset = (int64_t)saved.offset - cfa->offset;

	if (saved.place == DELTAC_AT_REG && cfa->form == DELTAC_CFA_REGISTER &&
	    saved.reg == cfa->reg && fits_s32(offset))
		return saved_at_cfa((int32_t)offset);
	return saved;
}

static struct deltac_rule normalise(struct deltac_rule rule)
{
	rule.ra = from_cfa(&rule.cfa, rule.ra);
	rule.fp = from_cfa(&rule.cfa, rule.fp);
	return rule;
}

/* The maps do not record a rule's source, so it is reported as .eh_frame. */
struct deltac_rule otel_entry_rule(const struct otel_codec *codec, const struct arch *arch,
				   const struct otel_entry *entry, uint32_t distance)
{
	struct deltac_rule rule = { .source = DELTAC_FROM_EH_FRAME };

	if (entry->command)
		rule.kind = deltac_otel_command_kind(entry->command);
	else
		codec->raise(&entry->info, distance, arch->number, &rule);
	return rule_is_valid(arch, &rule) ? normalise(rule) : (struct deltac_rule){ 0 };
}

struct otel_entry otel_entry_for(const struct otel_codec *codec, const struct arch *arch,
				 const struct deltac_rule *rule)
{
	static const uint16_t commands[] = {
		[DELTAC_NONE] = DELTAC_OTEL_INVALID,	    [DELTAC_STOP] = DELTAC_OTEL_STOP,
		[DELTAC_SIGNAL] = DELTAC_OTEL_SIGNAL,	    [DELTAC_PLT] = DELTAC_OTEL_PLT,
		[DELTAC_UNSUPPORTED] = DELTAC_OTEL_INVALID,
	};
	const struct otel_entry invalid = { .command = DELTAC_OTEL_INVALID, .fit = OTEL_INVALID };
	struct otel_entry entry = { .command = commands[rule->kind] };
	struct deltac_rule wanted = normalise(*rule), got;

	if (entry.command)
		return entry;
	/*
	 * Blobs from 0.1.0 can put the CFA below the stack pointer. OpenTelemetry's unwinder would
	 * follow that to a stale word, and take a 0 there for the end of a complete stack.
	 */
	if (rule->cfa.form == DELTAC_CFA_REGISTER && rule->cfa.reg == arch->sp &&
	    rule->cfa.offset < 0)
		return invalid;
	codec->lower(arch, &wanted, &entry.info);
	got = otel_entry_rule(codec, arch, &entry, 0);
	if (got.kind != DELTAC_FRAME || memcmp(&got.cfa, &wanted.cfa, sizeof(got.cfa)) != 0 ||
	    !saved_equal(got.ra, wanted.ra))
		return invalid;
	entry.fit = saved_equal(got.fp, wanted.fp) ? OTEL_EXACT : OTEL_NO_FP;
	return entry;
}

struct deltac_rule otel_express(const struct layout *layout, const struct arch *arch,
				const struct deltac_rule *rule)
{
	struct otel_entry entry = otel_entry_for(layout->codec, arch, rule);

	return otel_entry_rule(layout->codec, arch, &entry, 0);
}
