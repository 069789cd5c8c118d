/*
 * Skims x86-64 code: finds the lengths of the commonest instructions, and the registers that they
 * name, from tables and with few branches. Mispredicting those is most of what a decoder costs.
 */
#include <endian.h>

#include "arch/skim.h"

/*
 * The opcode, the ModRM byte, the REX prefix and the filter each give a word with these fields, and
 * their AND says whether to stop. A field of registers has a bit for each, in the encoding's order.
 */
#define G 0x000000000000ffffULL	   /* the general register in ModRM.reg */
#define E 0x00000000ffff0000ULL	   /* that in ModRM.rm, or in the opcode */
#define BASE 0x0000ffff00000000ULL /* the base of an address; any SIB counts as rsp or r12 */
#define IF_WIDE (1ULL << 48)	   /* with REX.W */
#define IF_F8 (1ULL << 49)	   /* with that ModRM byte, which makes a move xbegin */
#define SIZE_SHIFT 56		   /* the bytes of a ModRM, with its SIB and displacement */
#define MEMORY (BASE | 0xffULL << SIZE_SHIFT)

struct skimmed_opcode {
	uint64_t fields;  /* those that apply */
	uint32_t implied; /* the field E, for a register in the opcode */
	uint8_t size;	  /* of the opcode's last byte and the immediate; 0 to stop */
	uint8_t is_sse;	  /* a prefix only selects the type of its operands */
	uint8_t is_transfer;
	uint8_t kind; /* as in struct skimmed_transfer */
};

#define OP(fields, immediate)                     \
	{                                         \
		(fields), .size = 1 + (immediate) \
	}
#define OP_E(immediate) OP(E | MEMORY, immediate)
#define OP_GE(immediate) OP(G | E | MEMORY, immediate)
#define OP_SSE(fields, immediate)                                          \
	{                                                                  \
		(fields) | MEMORY, .size = 1 + (immediate), .is_sse = true \
	}
#define MOVE_TO(reg) [0xb8 + (reg)] = { IF_WIDE, 0x01010000U << (reg), .size = 5 }
#define TRANSFER(immediate, what)                                               \
	{                                                                       \
		0, .size = 1 + (immediate), .is_transfer = true, .kind = (what) \
	}

#define ESCAPED 0x100 /* added to the opcode after 0f */
#define ARITHMETIC(first) \
	[(first)...(first) + 3] = OP_GE(0), [(first) + 4] = OP(0, 1), [(first) + 5] = OP(0, 4)

static const struct skimmed_opcode opcodes[2 * ESCAPED] = {
	[0x01 ... 0x03] = OP_GE(0), /* 00 is more often filler than an addition */
	[0x04] = OP(0, 1),
	[0x05] = OP(0, 4),
	ARITHMETIC(0x08),
	ARITHMETIC(0x10),
	ARITHMETIC(0x18),
	ARITHMETIC(0x20),
	ARITHMETIC(0x28),
	ARITHMETIC(0x30),
	ARITHMETIC(0x38),
	[0x63] = OP_GE(0),
	[0x69] = OP_GE(4),
	[0x6b] = OP_GE(1),
	[0x70 ... 0x7f] = TRANSFER(1, SKIMMED_SHORT_BRANCH),
	[0x80] = OP_E(1),
	[0x81] = OP_E(4),
	[0x83] = OP_E(1),
	[0x84 ... 0x8b] = OP_GE(0),
	[0x8d] = OP_GE(0),
	[0x98 ... 0x99] = OP(0, 0),
	[0xa8] = OP(0, 1),
	[0xa9] = OP(0, 4),
	MOVE_TO(0),
	MOVE_TO(1),
	MOVE_TO(2),
	MOVE_TO(3),
	MOVE_TO(4),
	MOVE_TO(5),
	MOVE_TO(6),
	MOVE_TO(7),
	[0xc0 ... 0xc1] = OP_E(1),
	[0xc6] = OP(E | MEMORY | IF_F8, 1),
	[0xc7] = OP(E | MEMORY | IF_F8, 4),
	[0xd0 ... 0xd3] = OP_E(0),
	[0xe8] = TRANSFER(4, SKIMMED_CALL),
	[ESCAPED + 0x10 ... ESCAPED + 0x17] = OP_SSE(0, 0),
	[ESCAPED + 0x1f] = OP_SSE(0, 0),
	[ESCAPED + 0x28 ... ESCAPED + 0x2a] = OP_SSE(0, 0),
	[ESCAPED + 0x2e ... ESCAPED + 0x2f] = OP_SSE(0, 0),
	[ESCAPED + 0x40 ... ESCAPED + 0x4f] = OP_GE(0),
	[ESCAPED + 0x51 ... ESCAPED + 0x6f] = OP_SSE(0, 0),
	[ESCAPED + 0x70 ... ESCAPED + 0x73] = OP_SSE(0, 1),
	[ESCAPED + 0x74 ... ESCAPED + 0x76] = OP_SSE(0, 0),
	[ESCAPED + 0x7e] = OP_SSE(E, 0),
	[ESCAPED + 0x7f] = OP_SSE(0, 0),
	[ESCAPED + 0x80 ... ESCAPED + 0x8f] = TRANSFER(4, SKIMMED_BRANCH),
	[ESCAPED + 0x90 ... ESCAPED + 0x9f] = OP_E(0),
	[ESCAPED + 0xaf] = OP_GE(0),
	[ESCAPED + 0xb6 ... ESCAPED + 0xb7] = OP_GE(0),
	[ESCAPED + 0xbe ... ESCAPED + 0xbf] = OP_GE(0),
	[ESCAPED + 0xc6] = OP_SSE(0, 1),
	[ESCAPED + 0xd1 ... ESCAPED + 0xd6] = OP_SSE(0, 0),
	[ESCAPED + 0xd8 ... ESCAPED + 0xef] = OP_SSE(0, 0),
	[ESCAPED + 0xf1 ... ESCAPED + 0xf6] = OP_SSE(0, 0),
	[ESCAPED + 0xf8 ... ESCAPED + 0xfe] = OP_SSE(0, 0),
};

#define RM(mod, rm)                                                                          \
	((mod) == 3 ? 0x0101ULL << (16 + (rm)) | 1ULL << SIZE_SHIFT                          \
	 : (mod) == 0 && (rm) == 5                                                           \
		 ? 5ULL << SIZE_SHIFT                                                        \
		 : 0x0101ULL << (32 + (rm)) | (1ULL + ((rm) == 4) + (uint64_t)(mod) * (mod)) \
						      << SIZE_SHIFT)
#define MODRM(byte)                                                          \
	(RM((byte) >> 6, (byte)&7) | 0x0101 << ((byte) >> 3 & 7) | IF_WIDE | \
	 ((byte) == 0xf8 ? IF_F8 : 0))
/* The bits W, R and B choose. */
#define REX(bits)                                                          \
	(IF_F8 | ((bits)&8 ? IF_WIDE : 0) | ((bits)&4 ? 0xff00 : 0x00ff) | \
	 ((bits)&1 ? 0xff00ff000000ULL : 0x00ff00ff0000ULL))
#define TIMES_4(f, n) f(n), f((n) + 1), f((n) + 2), f((n) + 3)
#define TIMES_16(f, n) TIMES_4(f, n), TIMES_4(f, (n) + 4), TIMES_4(f, (n) + 8), TIMES_4(f, (n) + 12)
#define TIMES_64(f, n) \
	TIMES_16(f, n), TIMES_16(f, (n) + 16), TIMES_16(f, (n) + 32), TIMES_16(f, (n) + 48)

static const uint64_t modrms[256] = { TIMES_64(MODRM, 0), TIMES_64(MODRM, 64), TIMES_64(MODRM, 128),
				      TIMES_64(MODRM, 192) };
static const uint64_t rexes[16] = { TIMES_16(REX, 0) };

/* Renumbers a mask from DWARF's order of the first eight registers to that of the encoding. */
static ALWAYS_INLINE uint64_t as_encoded(uint32_t mask)
{
	return (mask & 0xff09) | (mask & 0x02) << 1 | (mask & 0x04) >> 1 | (mask & 0x30) << 2 |
	       (mask & 0x40) >> 1 | (mask & 0x80) >> 3;
}

uint64_t skim_filter_x86_64(uint32_t registers, uint32_t bases)
{
	return as_encoded(registers) | as_encoded(registers) << 16 | as_encoded(bases) << 32 |
	       IF_WIDE | IF_F8;
}

/* An instruction without its prefixes and escapes. */
struct core {
	uint64_t bytes; /* from the opcode on */
	size_t skipped;
	unsigned int rex;
	const struct skimmed_opcode *op;
};

/* Each instruction waits for the length of the one before, so here branches beat arithmetic. */
static ALWAYS_INLINE struct core plain_core(uint64_t word)
{
	struct core core = { word, .op = opcodes };

	if ((word & 0xf0) == 0x40)
		core = (struct core){ word >> 8, 1, word & 15, opcodes };
	if (unlikely((uint8_t)core.bytes == 0x0f))
		core = (struct core){ core.bytes >> 8, core.skipped + 1, core.rex,
				      opcodes + ESCAPED };
	core.op += (uint8_t)core.bytes;
	return core;
}

/* VEX and EVEX have the bits of REX inverted. Few of their opcodes write a general register. */
static ALWAYS_INLINE struct core vex_core(uint64_t word)
{
	static const struct skimmed_opcode map_2 = OP_SSE(0, 0), map_3 = OP_SSE(0, 1);
	const bool is_short = (uint8_t)word == 0xc5;
	const size_t skipped = is_short ? 2 : (uint8_t)word == 0xc4 ? 3 : 4;
	const unsigned int map = is_short ? 1 : word >> 8 & 15,
			   opcode = (uint8_t)(word >> 8 * skipped);
	const struct skimmed_opcode *op = &opcodes[map == 1 ? ESCAPED + opcode : 0];

	if (map == 2 && opcode < 0xe0)
		op = &map_2;
	else if (map == 3 && opcode < 0x60 && opcode - 0x14 > 3)
		op = &map_3;
	return (struct core){ word >> 8 * skipped, skipped, ~word >> 13 & (is_short ? 4 : 5), op };
}

CPU_CLONES size_t skim_x86_64(const uint8_t *code, size_t size, uint64_t filter, struct skim *out)
{
	enum {
		PLAIN,
		PREFIXED,
		VEX
	};
	static const uint8_t leads[256] = { [0x66] = PREFIXED, [0xf2] = PREFIXED, [0xf3] = PREFIXED,
					    [0xc4] = VEX,      [0xc5] = VEX,	  [0x62] = VEX };
	struct skimmed_transfer *transfer = out->transfers;
	uint64_t starts = 0;
	size_t at = 0;

	for (;;) {
		uint64_t word, fields;
		struct core core;
		size_t end;

		memcpy(&word, code + at, sizeof(word));
		word = le64toh(word);
		if (likely(leads[(uint8_t)word] == PLAIN)) {
			core = plain_core(word);
		} else {
			const bool is_prefixed = leads[(uint8_t)word] == PREFIXED;

			core = is_prefixed ? plain_core(word >> 8) : vex_core(word);
			core.skipped += is_prefixed;
			if (!core.op->is_sse)
				break;
		}
		fields = modrms[(uint8_t)(core.bytes >> 8)] & core.op->fields;
		end = at + core.skipped + core.op->size + (fields >> SIZE_SHIFT);
		/* The third test is for an SIB without a base, which has a displacement instead. */
		if ((fields | core.op->implied) & rexes[core.rex] & filter || !core.op->size ||
		    (core.bytes & 0x07c700) == 0x050400 || end > size)
			break;
		starts |= 1ULL << at;
		at = end;
		*transfer = (struct skimmed_transfer){ core.bytes >> 8, end, core.op->kind };
		transfer += core.op->is_transfer;
	}
	out->starts = starts;
	out->count = transfer - out->transfers;
	return at;
}
