/* SPDX-License-Identifier: MIT */
/*
 * The records of the two OpenTelemetry layouts, and what each means as a rule.
 * Programs and BPF programs share them. format-spec/maps.md describes the maps.
 * Upstream defines these records for x86-64 and aarch64 only, each in its own way;
 * `arch` is an enum deltac_arch.
 */
#ifndef DELTAC_OTEL_H
#define DELTAC_OTEL_H

#include <deltac/rule.h>

/* Upstream supports the architectures whose numbers are below this. */
#define DELTAC_OTEL_ARCHES (DELTAC_ARCH_AARCH64 + 1)

#define DELTAC_OTEL_FIRST_BUCKET 8
#define DELTAC_OTEL_BUCKETS 16

struct deltac_otel_page_key {
	__u64 file;
	__u64 page; /* an ELF address without its low 16 bits */
};

struct deltac_otel_page {
	__u32 first_delta;
	__u16 deltas;
	__u16 bucket;
};

struct deltac_otel_delta {
	__u16 low;
	__u16 info; /* an index in unwind_info_array, or a command */
};

enum deltac_otel_command {
	DELTAC_OTEL_INVALID = 0x8000,
	DELTAC_OTEL_STOP,
	DELTAC_OTEL_PLT,
	DELTAC_OTEL_SIGNAL,
};

/*
 * A record with a merge opcode stands for two rows around a push or pop. From
 * `merge & 0x7f` bytes past its delta, param is 8 more, or with this bit 8 less.
 */
#define DELTAC_OTEL_MERGE_DOWN 0x80

struct deltac_otel_info {
	union {
		struct {
			__u8 opcode, aux_opcode, merge, zero;
		} v2024;
		struct {
			__u8 flags, base, aux_base, merge;
		} v2026;
	};
	__s32 param;
	__s32 aux_param;
};

_Static_assert(sizeof(struct deltac_otel_info) == 12, "upstream's UnwindInfo");

/* The param that applies `distance` bytes past the delta. */
DELTAC_INLINE __s32 deltac_otel_param(__s32 param, __u8 merge, __u32 distance)
{
	if (!merge || distance < (merge & 0x7fU))
		return param;
	return (__s32)((__u32)param + (merge & DELTAC_OTEL_MERGE_DOWN ? -8 : 8));
}

/* A loaded CFA has its addend, in words, in the low 3 bits of its offset. */
DELTAC_INLINE void deltac_otel_unpack_cfa(struct deltac_cfa *cfa, __u8 reg, __s32 param, int loaded)
{
	cfa->form = loaded ? DELTAC_CFA_LOADED : DELTAC_CFA_REGISTER;
	cfa->reg = reg;
	cfa->offset = loaded ? param & ~7 : param;
	cfa->addend = loaded ? (param & 7) * 8 : 0;
}

DELTAC_INLINE __u8 deltac_otel_command_kind(__u16 command)
{
	return command == DELTAC_OTEL_STOP     ? DELTAC_STOP
	       : command == DELTAC_OTEL_PLT    ? DELTAC_PLT
	       : command == DELTAC_OTEL_SIGNAL ? DELTAC_SIGNAL
					       : DELTAC_NONE;
}

/* The functions below give an expression's base as a DWARF register number, or as one of these. */
#define DELTAC_OTEL_BASE_NONE 0xfe
#define DELTAC_OTEL_BASE_CFA 0xff

/*
 * Completes a rule that has its CFA. On x86-64 the second expression is the
 * address of the saved rbp. On aarch64 it is x30 itself, or the address of the
 * return address, with the saved x29 below it if `paired`.
 */
DELTAC_INLINE void deltac_otel_finish(struct deltac_rule *rule, int arch, __u8 base, __s32 offset,
				      int paired)
{
	struct deltac_saved slot = {
		.place = base == DELTAC_OTEL_BASE_CFA ? DELTAC_AT_CFA : DELTAC_AT_REG,
		.reg = base == DELTAC_OTEL_BASE_CFA ? 0 : base,
		.offset = offset,
	};

	rule->kind = DELTAC_FRAME;
	rule->fp.place = DELTAC_SAME;
	if (arch == DELTAC_ARCH_X86_64) {
		rule->ra.place = DELTAC_AT_CFA;
		rule->ra.offset = -8;
		if (base != DELTAC_OTEL_BASE_NONE)
			rule->fp = slot;
	} else if (base == DELTAC_AARCH64_LR) {
		rule->ra.place = DELTAC_IN_REG;
		rule->ra.reg = base;
	} else if (base == DELTAC_OTEL_BASE_NONE) {
		rule->kind = DELTAC_NONE;
	} else {
		rule->ra = slot;
		slot.offset = (__s32)((__u32)offset - 8);
		if (paired)
			rule->fp = slot;
	}
}

enum deltac_otel2024_opcode {
	DELTAC_OTEL2024_CFA = 1,
	DELTAC_OTEL2024_SP,
	DELTAC_OTEL2024_FP,
	DELTAC_OTEL2024_LR,
	DELTAC_OTEL2024_REG, /* param is 2 * offset + the DWARF number of rax, r9, r11 or r15 */
	DELTAC_OTEL2024_DEREF = 0x80,
};

DELTAC_INLINE __u8 deltac_otel2024_base(__u8 opcode, int arch)
{
	switch (opcode) {
	case DELTAC_OTEL2024_CFA:
		return DELTAC_OTEL_BASE_CFA;
	case DELTAC_OTEL2024_SP:
		return arch == DELTAC_ARCH_AARCH64 ? DELTAC_AARCH64_SP : DELTAC_X86_64_SP;
	case DELTAC_OTEL2024_FP:
		return arch == DELTAC_ARCH_AARCH64 ? DELTAC_AARCH64_FP : DELTAC_X86_64_FP;
	case DELTAC_OTEL2024_LR:
		return arch == DELTAC_ARCH_AARCH64 ? DELTAC_AARCH64_LR : DELTAC_OTEL_BASE_NONE;
	default:
		return DELTAC_OTEL_BASE_NONE;
	}
}

/*
 * Turns a record into the rule that applies `distance` bytes past its delta. The rule
 * must start zeroed, and stays "none" for an invalid record.
 */
DELTAC_INLINE void deltac_otel2024_raise(const struct deltac_otel_info *info, __u32 distance,
					 int arch, struct deltac_rule *rule)
{
	__s32 param = deltac_otel_param(info->param, info->v2024.merge, distance);
	__u8 opcode = info->v2024.opcode;
	__u8 base = deltac_otel2024_base(opcode & ~DELTAC_OTEL2024_DEREF, arch);
	__u8 aux = deltac_otel2024_base(info->v2024.aux_opcode, arch);

	if (opcode == DELTAC_OTEL2024_REG && arch == DELTAC_ARCH_X86_64) {
		base = param & 15;
		param = (param & ~15) >> 1;
	}
	if (base >= DELTAC_OTEL_BASE_NONE)
		return;
	deltac_otel_unpack_cfa(&rule->cfa, base, param, opcode & DELTAC_OTEL2024_DEREF);
	deltac_otel_finish(rule, arch, aux, info->aux_param, info->aux_param == 8);
	if (arch == DELTAC_ARCH_X86_64 && aux == DELTAC_OTEL_BASE_NONE &&
	    opcode == DELTAC_OTEL2024_FP)
		rule->fp.place = DELTAC_UNDEFINED;
}

enum deltac_otel2026_flag {
	DELTAC_OTEL2026_FRAME = 0x02,
	DELTAC_OTEL2026_LEAF_ONLY = 0x04,
	DELTAC_OTEL2026_DEREF_CFA = 0x08,
	DELTAC_OTEL2026_REGISTER_RA = 0x10,
};

#define DELTAC_OTEL2026_FIRST_GENERAL 6
#define DELTAC_OTEL2026_BASES 13

DELTAC_INLINE __u8 deltac_otel2026_base(__u8 number, int arch)
{
	/* A byte each for rax, rdi, r8, r9, r11, r13 and r15: BPF programs then need no table. */
	const __u64 general = 0x0f0d0b09080500;

	switch (number) {
	case 1:
		return DELTAC_OTEL_BASE_CFA;
	case 3:
		return arch == DELTAC_ARCH_AARCH64 ? DELTAC_AARCH64_SP : DELTAC_X86_64_SP;
	case 4:
		return arch == DELTAC_ARCH_AARCH64 ? DELTAC_AARCH64_FP : DELTAC_X86_64_FP;
	case 5:
		return arch == DELTAC_ARCH_AARCH64 ? DELTAC_AARCH64_LR : DELTAC_OTEL_BASE_NONE;
	default:
		if (arch != DELTAC_ARCH_X86_64 || number < DELTAC_OTEL2026_FIRST_GENERAL ||
		    number >= DELTAC_OTEL2026_BASES)
			return DELTAC_OTEL_BASE_NONE;
		return general >> 8 * (number - DELTAC_OTEL2026_FIRST_GENERAL);
	}
}

DELTAC_INLINE void deltac_otel2026_raise(const struct deltac_otel_info *info, __u32 distance,
					 int arch, struct deltac_rule *rule)
{
	__u8 flags = info->v2026.flags;
	__u8 base = deltac_otel2026_base(info->v2026.base, arch);
	__u8 aux = deltac_otel2026_base(info->v2026.aux_base, arch);

	if (base >= DELTAC_OTEL_BASE_NONE)
		return;
	deltac_otel_unpack_cfa(&rule->cfa, base,
			       deltac_otel_param(info->param, info->v2026.merge, distance),
			       arch == DELTAC_ARCH_X86_64 && flags & DELTAC_OTEL2026_DEREF_CFA);
	if (arch == DELTAC_ARCH_X86_64 && flags & DELTAC_OTEL2026_REGISTER_RA) {
		rule->kind = aux < DELTAC_OTEL_BASE_NONE ? DELTAC_FRAME : DELTAC_NONE;
		rule->ra.place = DELTAC_IN_REG;
		rule->ra.reg = aux;
		rule->fp.place = DELTAC_UNDEFINED;
		return;
	}
	deltac_otel_finish(rule, arch, aux, info->aux_param, flags & DELTAC_OTEL2026_FRAME);
	if (arch == DELTAC_ARCH_X86_64 && aux == DELTAC_OTEL_BASE_NONE && base == DELTAC_X86_64_FP)
		rule->fp.place = DELTAC_UNDEFINED;
}

/* pid_page_to_mapping_info: an LPM trie from a process and an address to a file. */
struct deltac_otel_mapping_key {
	__u32 prefix_bits;
	__be32 pid;
	__be64 address;
};

struct deltac_otel_mapping {
	__u64 file;
	__u64 bias_and_program; /* the low 56 bits are run-time address - ELF address */
};

#define DELTAC_OTEL_BIAS_BITS 56

#endif
