/* The layout of the OpenTelemetry eBPF profiler from v0.0.202622. */
#include <stddef.h>

#include "layout/otel.h"

static uint8_t number_for(unsigned int base, enum deltac_arch arch)
{
	for (uint8_t number = 0; number < DELTAC_OTEL2026_BASES; number++)
		if (deltac_otel2026_base(number, arch) == base)
			return number;
	return 0;
}

static void lower(const struct arch *arch, const struct deltac_rule *rule,
		  struct deltac_otel_info *info)
{
	/* The second operand locates the return address if there is a link register, else fp. */
	bool has_link = arch->link != ARCH_NO_REGISTER;
	struct deltac_saved aux = has_link ? rule->ra : rule->fp;

	info->v2026.base = number_for(rule->cfa.reg, arch->number);
	info->param = otel_pack_cfa(&rule->cfa);
	if (rule->cfa.form == DELTAC_CFA_LOADED)
		info->v2026.flags |= DELTAC_OTEL2026_DEREF_CFA;

	if (rule->ra.place == DELTAC_IN_REG) {
		info->v2026.aux_base = number_for(rule->ra.reg, arch->number);
		info->v2026.flags |= has_link ? 0 : DELTAC_OTEL2026_REGISTER_RA;
	} else if (aux.place != DELTAC_AT_REG || aux.reg == arch->sp || aux.reg == arch->fp) {
		info->v2026.aux_base = number_for(otel_base_of(aux), arch->number);
		info->aux_param = aux.offset;
		info->v2026.flags |= has_link && otel_is_paired(rule) ? DELTAC_OTEL2026_FRAME : 0;
	}
	if (MAX(info->v2026.base, info->v2026.aux_base) >= DELTAC_OTEL2026_FIRST_GENERAL)
		info->v2026.flags |= DELTAC_OTEL2026_LEAF_ONLY;
}

static const struct otel_codec codec = {
	.lower = lower,
	.raise = deltac_otel2026_raise,
	.merge_at = offsetof(struct deltac_otel_info, v2026.merge),
};

const struct layout layout_otel2026 = {
	.name = "otel-2026",
	.number = DELTAC_LAYOUT_OTEL2026,
	.codec = &codec,
	.version = DELTAC_PINS_VERSION,
	OTEL_LAYOUT_OPERATIONS,
};
