/* A DWARF expression compiles to an equivalent rule or to "unsupported", never an approximation. */
#include <dwarf.h>

#include "sample.h"

#define RSP "\x77"
#define RBP "\x76"
#define R9 "\x79"
#define DEREF "\x06"
#define DROP "\x13"
#define DUP "\x12"
#define OVER "\x14"
#define PICK "\x15"
#define SWAP "\x16"
#define ROT "\x17"
#define MINUS "\x1c"
#define MUL "\x1e"
#define NEG "\x1f"
#define PLUS "\x22"
#define PLUS_UCONST "\x23"
#define SHL "\x24"
#define LIT3 "\x33"
#define LIT8 "\x38"
#define NOT_CFA "unsupported cfa"
#define FP_IS "cfa=rsp+8 ra=[cfa-8] fp="

struct expression {
	const char *name;
	struct bytes bytes;
	const char *rule;
};

static const struct expression cfas[] = {
	{ "breg", BYTES(RSP "\x18"), "cfa=rsp+24" RA_FP },
	{ "bregx", BYTES("\x92\6\x70"), "cfa=rbp-16" RA_FP },
	{ "deref", BYTES(RBP "\x58" DEREF), "cfa=[rbp-40]+0" RA_FP },
	{ "deref_size 8", BYTES(RBP "\0\x94\x08"), "cfa=[rbp+0]+0" RA_FP },
	{ "addend", BYTES(RSP "\x10" DEREF PLUS_UCONST "\x40"), "cfa=[rsp+16]+64" RA_FP },
	{ "negative addend", BYTES(RSP "\0" DEREF LIT8 MINUS), "cfa=[rsp+0]-8" RA_FP },
	{ "constant first", BYTES(LIT8 RSP "\x08" PLUS), "cfa=rsp+16" RA_FP },
	{ "const1u", BYTES(RSP "\0\x08\xf0" PLUS), "cfa=rsp+240" RA_FP },
	{ "const1s", BYTES(RBP "\0\x09\xf0" PLUS), "cfa=rbp-16" RA_FP },
	{ "const2u", BYTES(RSP "\0\x0a\0\x80" PLUS), "cfa=rsp+32768" RA_FP },
	{ "const2s", BYTES(RBP "\0\x0b\0\x80" PLUS), "cfa=rbp-32768" RA_FP },
	{ "const4u", BYTES(RSP "\0\x0c\0\0\1\0" PLUS), "cfa=rsp+65536" RA_FP },
	{ "const4s", BYTES(RBP "\0\x0d\xf8\xff\xff\xff" PLUS), "cfa=rbp-8" RA_FP },
	{ "const8u", BYTES(RSP "\0\x0e\x20\0\0\0\0\0\0\0" PLUS), "cfa=rsp+32" RA_FP },
	{ "constu", BYTES(RSP "\0\x10\x78" PLUS), "cfa=rsp+120" RA_FP },
	{ "consts", BYTES(RBP "\0\x11\x78" PLUS), "cfa=rbp-8" RA_FP },
	{ "OpenSSL's index", BYTES(RSP "\x08" R9 "\0" LIT8 MUL PLUS DEREF PLUS_UCONST "\x08"),
	  "cfa=[rsp+8+r9*8]+8" RA_FP },
	{ "index first, shifted", BYTES(R9 "\1" LIT3 SHL RSP "\x08" PLUS DEREF),
	  "cfa=[rsp+16+r9*8]+0" RA_FP },
	{ "neg", BYTES(RSP "\x18" LIT8 NEG PLUS), "cfa=rsp+16" RA_FP },
	{ "dup", BYTES(RSP "\0" LIT8 DUP PLUS PLUS), "cfa=rsp+16" RA_FP },
	{ "over", BYTES(RSP "\0" LIT8 OVER PLUS), "cfa=rsp+8" RA_FP },
	{ "pick", BYTES(RBP "\0" RSP "\0" LIT8 PICK "\2" PLUS), "cfa=rbp+8" RA_FP },
	{ "swap", BYTES(LIT8 RSP "\x18" SWAP MINUS), "cfa=rsp+16" RA_FP },
	{ "rot", BYTES(RSP "\x13" LIT3 LIT8 ROT MINUS PLUS), "cfa=rsp+24" RA_FP },
	{ "loaded from below rsp", BYTES(RSP "\x78" DEREF), "cfa=[rsp-8]+0" RA_FP },

	{ "below rsp", BYTES(RSP "\x78"), NOT_CFA },
	{ "below rsp, by subtraction", BYTES(RSP "\0" LIT8 MINUS), NOT_CFA },
	{ "negated register", BYTES(RSP "\0" NEG), NOT_CFA },
	{ "negated load", BYTES(RSP "\0" DEREF NEG), NOT_CFA },
	{ "pick below the stack", BYTES(RSP "\0" PICK "\1"), NOT_CFA },
	{ "rot of two", BYTES(RSP "\0" LIT8 ROT), NOT_CFA },
	{ "empty", BYTES(""), NOT_CFA },
	{ "constant", BYTES(LIT8), NOT_CFA },
	{ "two loads", BYTES(RSP "\0" DEREF DEREF), NOT_CFA },
	{ "deref_size 4", BYTES(RSP "\0\x94\4"), NOT_CFA },
	{ "two registers, no load", BYTES(RSP "\0" R9 "\0" PLUS), NOT_CFA },
	{ "register after the load", BYTES(RSP "\0" DEREF R9 "\0" PLUS), NOT_CFA },
	{ "load times a constant", BYTES(RSP "\0" DEREF LIT8 MUL), NOT_CFA },
	{ "constant minus a register", BYTES(LIT8 RSP "\0" MINUS), NOT_CFA },
	{ "index subtracted", BYTES(RSP "\0" R9 "\0" MINUS DEREF), NOT_CFA },
	{ "scale past a byte", BYTES(RSP "\0" R9 "\0\x0a\x08\1" MUL PLUS DEREF), NOT_CFA },
	{ "offset past 32 bits", BYTES(RSP "\0\x0c\xf8\xff\xff\xff" PLUS), NOT_CFA },
	{ "aligned by and", BYTES(RSP "\0\x09\xf0\x1a"), NOT_CFA },
	{ "stack underflow", BYTES(RSP "\0" PLUS), NOT_CFA },
	{ "PLT", BYTES(RSP "\x08\x80\0\x3f\x1a\x3b\x2a" LIT3 SHL PLUS), "plt" },
	{ "PLT with another mask", BYTES(RSP "\x08\x80\0\x4f\x1a\x3b\x2a" LIT3 SHL PLUS), NOT_CFA },
};

/* These begin with the CFA on the stack. */
static const struct expression addresses[] = {
	{ "from a register", BYTES(RSP "\x70"), FP_IS "[rsp-16]" },
	{ "from the CFA", BYTES(LIT8 MINUS), FP_IS "[cfa-8]" },
	{ "CFA dropped", BYTES(DROP RBP "\x08"), FP_IS "[rbp+8]" },
	{ "through a pointer", BYTES(RSP "\0" DEREF), "unsupported fp" },
};

static const struct expression values[] = {
	{ "a register", BYTES(R9 "\0"), FP_IS "r9" },
	{ "a load", BYTES(PLUS_UCONST "\x08" DEREF), FP_IS "[cfa+8]" },
	{ "a register plus 8", BYTES(R9 "\x08"), "unsupported fp" },
	{ "a load plus 8", BYTES(RSP "\0" DEREF PLUS_UCONST "\x08"), "unsupported fp" },
};

static void check(const char *instruction, const struct expression *row)
{
	char program[64];
	char *end = stpcpy(program, instruction);

	*end++ = (char)row->bytes.size;
	end = mempcpy(end, row->bytes.at, row->bytes.size);
	assert_rows(row->name, &(struct cfi){ { program, end - program } }, row->rule);
}

START_TEST(def_cfa_expression)
{
	check((char[]){ DW_CFA_def_cfa_expression, 0 }, &cfas[_i]);
}
END_TEST

START_TEST(expression)
{
	check((char[]){ DW_CFA_expression, DELTAC_X86_64_FP, 0 }, &addresses[_i]);
}
END_TEST

START_TEST(val_expression)
{
	check((char[]){ DW_CFA_val_expression, DELTAC_X86_64_FP, 0 }, &values[_i]);
}
END_TEST

UNIT_TESTS(expressions)
{
	add_table_test(tc, def_cfa_expression, cfas);
	add_table_test(tc, expression, addresses);
	add_table_test(tc, val_expression, values);
}
