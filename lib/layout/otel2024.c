/* The layout of the OpenTelemetry eBPF profiler up to v0.0.202601. */
#include <stddef.h>

#include "layout/otel.h"

static uint8_t opcode_for(unsigned int base, enum deltac_arch arch)
{
	for (int opcode = DELTAC_OTEL2024_CFA; opcode <= DELTAC_OTEL2024_FP; opcode++)
		if (deltac_otel2024_base(opcode, arch) == base)
			return opcode;
	return 0;
}

static void lower_x86_64(const struct deltac_rule *rule, struct deltac_otel_info *info)
{
	const uint32_t general = 1U << 0 | 1U << 9 | 1U << 11 | 1U << 15;

	if (rule->cfa.form == DELTAC_CFA_REGISTER && rule->cfa.reg < 16 &&
	    general >> rule->cfa.reg & 1) {
		info->v2024.opcode = DELTAC_OTEL2024_REG;
		info->param = (int32_t)(2 * (uint32_t)(rule->cfa.offset & ~7) + rule->cfa.reg);
	}
	info->v2024.aux_opcode = opcode_for(otel_base_of(rule->fp), DELTAC_ARCH_X86_64);
	info->aux_param = info->v2024.aux_opcode ? rule->fp.offset : 0;
}

/*
 * The unwinder restores x29 if and only if the return address lies at offset 8 from
 * its base register. The base is chosen so that the offset is 8 just when x29 and x30
 * are saved as a pair.
 */
static void lower_aarch64(const struct deltac_rule *rule, struct deltac_otel_info *info)
{
	int64_t from_reg = (int64_t)rule->cfa.offset + rule->ra.offset;

	if (rule->ra.place == DELTAC_IN_REG) {
		info->v2024.aux_opcode = DELTAC_OTEL2024_LR;
	} else if (rule->ra.place == DELTAC_AT_CFA && rule->cfa.form == DELTAC_CFA_REGISTER &&
		   (otel_is_paired(rule) ? from_reg == 8 : rule->ra.offset == 8)) {
		info->v2024.aux_opcode = info->v2024.opcode;
		info->aux_param = (int32_t)from_reg;
	} else {
		info->v2024.aux_opcode = opcode_for(otel_base_of(rule->ra), DELTAC_ARCH_AARCH64);
		info->aux_param = rule->ra.offset;
	}
}

static void lower(const struct arch *arch, const struct deltac_rule *rule,
		  struct deltac_otel_info *info)
{
	info->v2024.opcode = opcode_for(rule->cfa.reg, arch->number);
	if (rule->cfa.form == DELTAC_CFA_LOADED)
		info->v2024.opcode |= DELTAC_OTEL2024_DEREF;
	info->param = otel_pack_cfa(&rule->cfa);
	if (arch->number == DELTAC_ARCH_AARCH64)
		lower_aarch64(rule, info);
	else
		lower_x86_64(rule, info);
}

static const struct otel_codec codec = {
	.lower = lower,
	.raise = deltac_otel2024_raise,
	.merge_at = offsetof(struct deltac_otel_info, v2024.merge),
};

const struct layout layout_otel2024 = {
	.name = "otel-2024",
	.number = DELTAC_LAYOUT_OTEL2024,
	.codec = &codec,
	.version = DELTAC_PINS_VERSION,
	OTEL_LAYOUT_OPERATIONS,
};
