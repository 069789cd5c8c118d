/* The frequent opcodes of x86-64. */
#include "arch/x86_64_opcodes.h"

/* clang-format off */
#define E_8 (HAS_MODRM | ON_BYTES)
#define E_ANY (HAS_MODRM | TAKES_16_BITS)

#define ARITHMETIC(first) \
	[(first) + 0] = { FORM_ARITHMETIC_E_G, E_8 | SETS_FLAGS }, \
	[(first) + 1] = { FORM_ARITHMETIC_E_G, E_ANY | SETS_FLAGS }, \
	[(first) + 2] = { FORM_ARITHMETIC_G_E, E_8 | SETS_FLAGS }, \
	[(first) + 3] = { FORM_ARITHMETIC_G_E, E_ANY | SETS_FLAGS }, \
	[(first) + 4] = { FORM_ARITHMETIC_AX_I, ON_BYTES | IMMEDIATE_8 | SETS_FLAGS }, \
	[(first) + 5] = { FORM_ARITHMETIC_AX_I, TAKES_16_BITS | IMMEDIATE_32 | SETS_FLAGS }

const struct opcode x86_64_opcodes[2 * TWO_BYTE] = {
	ARITHMETIC(0x00), ARITHMETIC(0x08), ARITHMETIC(0x10), ARITHMETIC(0x18),
	ARITHMETIC(0x20), ARITHMETIC(0x28), ARITHMETIC(0x30), ARITHMETIC(0x38),
	[0x50 ... 0x57] = { FORM_PUSH, 0 },
	[0x58 ... 0x5f] = { FORM_POP, 0 },
	[0x62] = { FORM_VECTOR, 0 },						/* EVEX */
	[0x63] = { FORM_EXTEND, HAS_MODRM },
	[0x68] = { FORM_PUSH_I, IMMEDIATE_32 },
	[0x69] = { FORM_WRITES_G, E_ANY | IMMEDIATE_32 | SETS_FLAGS },		/* imul */
	[0x6a] = { FORM_PUSH_I, IMMEDIATE_8 },
	[0x6b] = { FORM_WRITES_G, E_ANY | IMMEDIATE_8 | SETS_FLAGS },		/* imul */
	[0x70 ... 0x7f] = { FORM_BRANCH, IMMEDIATE_8 },
	[0x80] = { FORM_ARITHMETIC_E_I, E_8 | IMMEDIATE_8 | SETS_FLAGS },
	[0x81] = { FORM_ARITHMETIC_E_I, E_ANY | IMMEDIATE_32 | SETS_FLAGS },
	[0x83] = { FORM_ARITHMETIC_E_I, E_ANY | IMMEDIATE_8 | SETS_FLAGS },
	[0x84] = { FORM_WRITES_NOTHING, E_8 | SETS_FLAGS },			/* test */
	[0x85] = { FORM_WRITES_NOTHING, E_ANY | SETS_FLAGS },
	[0x88] = { FORM_MOVE_E_G, E_8 },
	[0x89] = { FORM_MOVE_E_G, E_ANY },
	[0x8a] = { FORM_MOVE_G_E, E_8 },
	[0x8b] = { FORM_MOVE_G_E, E_ANY },
	[0x8d] = { FORM_LEA, HAS_MODRM },
	[0x90] = { FORM_NOP, TAKES_16_BITS },
	[0x98] = { FORM_EXTEND_AX, 0 },
	[0x99] = { FORM_WRITES_DX, 0 },						/* cdq, cqo */
	[0xa8] = { FORM_WRITES_NOTHING, IMMEDIATE_8 | SETS_FLAGS },		/* test */
	[0xa9] = { FORM_WRITES_NOTHING, TAKES_16_BITS | IMMEDIATE_32 | SETS_FLAGS },
	[0xb0 ... 0xb7] = { FORM_MOVE_REGISTER_I, ON_BYTES | IMMEDIATE_8 },
	[0xb8 ... 0xbf] = { FORM_MOVE_REGISTER_I, TAKES_16_BITS | IMMEDIATE_32 },
	[0xc0] = { FORM_WRITES_E, E_8 | IMMEDIATE_8 | SETS_FLAGS },		/* shifts */
	[0xc1] = { FORM_WRITES_E, E_ANY | IMMEDIATE_8 | SETS_FLAGS },
	[0xc3] = { FORM_RETURN, 0 },
	[0xc4 ... 0xc5] = { FORM_VECTOR, 0 },					/* VEX */
	[0xc6] = { FORM_MOVE_E_I, E_8 | IMMEDIATE_8 },
	[0xc7] = { FORM_MOVE_E_I, E_ANY | IMMEDIATE_32 },
	[0xc9] = { FORM_LEAVE, 0 },
	[0xd0] = { FORM_WRITES_E, E_8 | SETS_FLAGS },				/* shifts */
	[0xd1] = { FORM_WRITES_E, E_ANY | SETS_FLAGS },
	[0xd2] = { FORM_WRITES_E, E_8 | SETS_FLAGS },
	[0xd3] = { FORM_WRITES_E, E_ANY | SETS_FLAGS },
	[0xe8] = { FORM_CALL, IMMEDIATE_32 },
	[0xe9] = { FORM_JUMP, IMMEDIATE_32 },
	[0xeb] = { FORM_JUMP, IMMEDIATE_8 },
	[0xf6] = { FORM_GROUP_3, E_8 },
	[0xf7] = { FORM_GROUP_3, E_ANY },
	[0xff] = { FORM_GROUP_5, HAS_MODRM },

	[0x110 ... 0x117] = { FORM_VECTOR, 0 },
	[0x11e] = { FORM_ENDBR, HAS_MODRM },
	[0x11f] = { FORM_LONG_NOP, E_ANY },
	[0x128 ... 0x12f] = { FORM_VECTOR, 0 },
	[0x138 ... 0x13a] = { FORM_VECTOR, 0 },
	[0x140 ... 0x14f] = { FORM_WRITES_G, E_ANY },				/* cmovcc */
	[0x150 ... 0x17f] = { FORM_VECTOR, 0 },
	[0x180 ... 0x18f] = { FORM_BRANCH, IMMEDIATE_32 },
	[0x190 ... 0x19f] = { FORM_WRITES_E, E_8 },				/* setcc */
	[0x1a3] = { FORM_WRITES_NOTHING, E_ANY | SETS_FLAGS },			/* bt */
	[0x1af] = { FORM_WRITES_G, E_ANY | SETS_FLAGS },			/* imul */
	[0x1b6 ... 0x1b7] = { FORM_EXTEND, E_ANY },
	[0x1bc ... 0x1bd] = { FORM_WRITES_G, E_ANY | SETS_FLAGS },		/* bsf, bsr */
	[0x1be ... 0x1bf] = { FORM_EXTEND, E_ANY },
	[0x1c2 ... 0x1c6] = { FORM_VECTOR, 0 },
	[0x1d0 ... 0x1fe] = { FORM_VECTOR, 0 },
};

#define AVX (AS_VEX_128 | AS_VEX_256)
#define BINARY (AS_SSE | AVX)
#define UNARY (BINARY | NO_VVVV)
#define BINARY_128 (AS_SSE | AS_VEX_128)
#define UNARY_128 (BINARY_128 | NO_VVVV)
#define EVEX (AS_EVEX_128 | AS_EVEX_256 | AS_EVEX_512)
#define WIDE_EVEX (AS_EVEX_256 | AS_EVEX_512)
#define IB VECTOR_IMMEDIATE
#define INSERT_128 (AS_VEX_256 | WIDE_EVEX | NO_W | IB)
#define EXTRACT_128 (INSERT_128 | NO_VVVV | STORES(16))

/* Moves, shuffles and arithmetic of floats, alike for single and double precision. */
#define PACKED_FLOATS \
	[0x10] = UNARY, [0x11] = UNARY | STORES_VECTOR, \
	[0x13] = UNARY_128 | NO_REGISTER | STORES(8), \
	[0x14 ... 0x15] = BINARY, [0x17] = UNARY_128 | NO_REGISTER | STORES(8), \
	[0x28] = UNARY, [0x29] = UNARY | STORES_VECTOR, \
	[0x2e ... 0x2f] = UNARY_128 | VECTOR_SETS_FLAGS, \
	[0x50] = UNARY | NO_MEMORY | WRITES_G, [0x51] = UNARY, [0x54 ... 0x59] = BINARY, \
	[0x5a ... 0x5b] = UNARY, [0x5c ... 0x5f] = BINARY, [0xc2] = BINARY | IB, [0xc6] = BINARY | IB

#define SCALAR_FLOATS(bytes) \
	[0x10] = UNARY, [0x11] = UNARY | STORES(bytes), [0x12] = UNARY, [0x2a] = BINARY, \
	[0x2c ... 0x2d] = UNARY | WRITES_G, [0x51] = BINARY, [0x58 ... 0x5a] = BINARY, \
	[0x5c ... 0x5f] = BINARY, [0x70] = UNARY | IB, [0xc2] = BINARY | IB

/* The integer arithmetic that MMX has too. `evex` is added for those that EVEX leaves alike. */
#define PACKED_INTEGERS(traits, evex) \
	[0x60 ... 0x63] = (traits) | (evex), [0x64 ... 0x66] = (traits), \
	[0x67 ... 0x6b] = (traits) | (evex), [0x74 ... 0x76] = (traits), \
	[0xd1 ... 0xd4] = (traits), [0xd5] = (traits) | (evex), [0xd8 ... 0xe5] = (traits) | (evex), \
	[0xe8 ... 0xef] = (traits) | (evex), [0xf1 ... 0xf4] = (traits), \
	[0xf5 ... 0xf6] = (traits) | (evex), [0xf8 ... 0xfa] = (traits) | (evex), [0xfb] = (traits), \
	[0xfc ... 0xfe] = (traits) | (evex)

const uint32_t x86_64_vector_opcodes[VECTOR_MAPS][VECTOR_PREFIXES][256] = {
	[MAP_0F][WITH_NONE] = {
		PACKED_FLOATS, PACKED_INTEGERS(AS_SSE, 0),
		[0x12] = BINARY_128, [0x16] = BINARY_128,			/* movlps, movhps */
		[0x6e ... 0x6f] = AS_SSE, [0x7f] = AS_SSE | STORES(8),		/* movd, movq */
	},
	[MAP_0F][WITH_66] = {
		PACKED_FLOATS, PACKED_INTEGERS(BINARY, EVEX),
		[0x12] = BINARY_128 | NO_REGISTER, [0x16] = BINARY_128 | NO_REGISTER,
		[0x6c ... 0x6d] = BINARY,					/* punpck*qdq */
		[0x6e] = UNARY_128, [0x7e] = UNARY_128 | NO_W | WRITES_E | STORES(4), /* movd */
		[0x6f] = UNARY | EVEX, [0x7f] = UNARY | EVEX | STORES_VECTOR,	/* movdqa */
		[0x70] = UNARY | EVEX | IB,					/* pshufd */
		[0x71 ... 0x73] = BINARY | EVEX | NO_MEMORY | IB,		/* shifts */
		[0xc4] = BINARY_128 | IB,					/* pinsrw */
		[0xc5] = UNARY_128 | NO_MEMORY | IB | WRITES_G,			/* pextrw */
		[0xd6] = UNARY_128 | STORES(8),					/* movq */
		[0xd7] = UNARY | NO_MEMORY | WRITES_G,				/* pmovmskb */
	},
	[MAP_0F][WITH_F3] = {
		SCALAR_FLOATS(4),
		[0x6f] = UNARY | EVEX, [0x7f] = UNARY | EVEX | STORES_VECTOR,	/* movdqu */
		[0x7e] = UNARY_128,						/* movq */
	},
	[MAP_0F][WITH_F2] = { SCALAR_FLOATS(8), [0xf0] = UNARY | NO_REGISTER },	/* lddqu */
	[MAP_0F38][WITH_66] = {
		[0x00] = BINARY | EVEX, [0x01 ... 0x03] = BINARY,		/* pshufb, phadd */
		[0x04] = BINARY | EVEX, [0x05 ... 0x0a] = BINARY,		/* pmaddubsw to psignd */
		[0x0b] = BINARY | EVEX,						/* pmulhrsw */
		[0x18] = AVX | NO_VVVV | NO_W,					/* vbroadcastss */
		[0x1c ... 0x1e] = UNARY | EVEX,				/* pabs */
		[0x20 ... 0x25] = UNARY | EVEX, [0x30 ... 0x35] = UNARY | EVEX,	/* pmovsx, pmovzx */
		[0x28 ... 0x29] = BINARY, [0x2b] = BINARY | EVEX,		/* pmuldq to packusdw */
		[0x36] = AS_VEX_256 | WIDE_EVEX | NO_W,			/* vpermd */
		[0x37 ... 0x40] = BINARY,					/* pcmpgtq to pmulld */
		[0x58 ... 0x59] = AVX | EVEX | NO_VVVV | NO_W,			/* vpbroadcast */
		[0x5a] = AS_VEX_256 | NO_VVVV | NO_W | NO_REGISTER,
		[0x78 ... 0x79] = AVX | NO_VVVV | NO_W,
		[0x96 ... 0x9f] = AVX, [0xa6 ... 0xaf] = AVX, [0xb6 ... 0xbf] = AVX, /* FMA */
		[0xdc ... 0xdf] = BINARY_128,					/* AES */
	},
	[MAP_0F3A][WITH_66] = {
		[0x02] = AVX | NO_W | IB,					/* vpblendd */
		[0x0c ... 0x0f] = BINARY | IB,					/* blends, palignr */
		[0x14] = UNARY_128 | IB | WRITES_E | STORES(1),			/* pextrb */
		[0x15] = UNARY_128 | IB | WRITES_E | STORES(2),			/* pextrw */
		[0x16] = UNARY_128 | IB | NO_W | WRITES_E | STORES(4),		/* pextrd */
		[0x00] = AS_VEX_256 | NO_VVVV | NEEDS_W | IB,			/* vpermq */
		[0x06] = AS_VEX_256 | NO_W | IB, [0x46] = AS_VEX_256 | NO_W | IB, /* vperm2*128 */
		[0x18] = INSERT_128, [0x38] = INSERT_128,
		[0x19] = EXTRACT_128, [0x39] = EXTRACT_128,
		[0x3a] = AS_EVEX_512 | IB,					/* vinserti32x8 */
		[0x3b] = AS_EVEX_512 | NO_VVVV | IB | STORES(32),		/* vextracti32x8 */
		[0x20 ... 0x22] = BINARY_128 | IB,				/* pinsr* */
	},
};
/* clang-format on */
