/* Every call-frame instruction of DWARF 5, section 6.4.2, and the GNU, LLVM and Arm ones. */
#include "sample.h"

#define FP_IS "cfa=rsp+8 ra=[cfa-8] fp="
#define RSP_16 "cfa=rsp+16" RA_FP
#define LEAF "cfa=sp+0 ra=x30 fp=same"

/* Registers: 3 rbx, 6 rbp, 7 rsp, 16 rip; 29 x29, 30 x30, 31 sp. The data factor is -8. */
static const struct {
	const char *name;
	struct cfi cfi;
	const char *rows;
} programs[] = {
	{ "no instructions", { BYTES("") }, ENTRY },
	{ "nop", { BYTES("\0\x0e\x10\0") }, RSP_16 },

	{ "advance_loc", { BYTES("\x7f\x0e\x10") }, ENTRY "; 63: " RSP_16 },
	{ "advance_loc by 0", { BYTES("\x0e\x18\x40\x0e\x10") }, RSP_16 },
	{ "advance_loc1", { BYTES("\x02\xff\x0e\x10") }, ENTRY "; 255: " RSP_16 },
	{ "advance_loc2", { BYTES("\x03\2\1\x0e\x10") }, ENTRY "; 258: " RSP_16 },
	{ "advance_loc4", { BYTES("\x04\3\1\0\0\x0e\x10") }, ENTRY "; 259: " RSP_16 },
	{ "short advance past the end", { BYTES("\x03\xff\xff\x0e\x10\x41") }, ENTRY },
	{ "advance past the end", { BYTES("\x04\1\0\0\1\x0e\x10") }, ENTRY },
	{ "set_loc", { BYTES("\x01\xce\xef\xff\xff\x0e\x10") }, ENTRY "; 32: " RSP_16 },
	{ "equal rows join", { BYTES("\x41\x83\2\x41\x8c\3") }, ENTRY },

	{ "def_cfa", { BYTES("\x0c\6\x90\1") }, "cfa=rbp+144" RA_FP },
	{ "def_cfa_sf", { BYTES("\x12\6\x7e") }, "cfa=rbp+16" RA_FP },
	{ "def_cfa_sf, negative", { BYTES("\x12\6\2") }, "cfa=rbp-16" RA_FP },
	{ "def_cfa_register", { BYTES("\x0d\x0a") }, "cfa=r10+8" RA_FP },
	{ "def_cfa_offset", { BYTES("\x0e\x40") }, "cfa=rsp+64" RA_FP },
	{ "def_cfa_offset_sf", { BYTES("\x13\x7c") }, "cfa=rsp+32" RA_FP },
	{ "def_cfa_expression", { BYTES("\x0f\3\x76\x78\x06") }, "cfa=[rbp-8]+0" RA_FP },
	{ "def_cfa_register after an expression",
	  { BYTES("\x0e\x20\x0f\3\x76\x78\x06\x41\x0d\7") },
	  "cfa=[rbp-8]+0" RA_FP "; 1: cfa=rsp+32" RA_FP },
	{ "largest frame", { BYTES("\x0e\xff\xff\xff\xff\7") }, "cfa=rsp+2147483647" RA_FP },
	{ "frame past 32 bits", { BYTES("\x0e\x88\x80\x80\x80\x10") }, "unsupported cfa" },
	{ "CFA at rsp", { BYTES("\x0e\0") }, "cfa=rsp+0" RA_FP },
	{ "CFA below rsp",
	  { BYTES("\x41\x13\1\x41\x13\x7f") },
	  ENTRY "; 1: unsupported cfa; 2: " ENTRY },
	{ "CFA below rsp, as a 64-bit number",
	  { BYTES("\x0e\xff\xff\xff\xff\xff\xff\xff\xff\xff\1") },
	  "unsupported cfa" },
	{ "CFA below rbp, then rsp",
	  { BYTES("\x12\6\2\x41\x0d\7") },
	  "cfa=rbp-16" RA_FP "; 1: unsupported cfa" },
	{ "CFA below rsp in a root", { BYTES("\x13\1\x07\x10") }, "stop" },
	{ "CFA below sp", { BYTES("\x41\x13\2"), EM_AARCH64 }, LEAF "; 4: unsupported cfa" },
	{ "LLVM_def_aspace_cfa",
	  { BYTES("\x30\6\x90\1\0\x41\x0d\7") },
	  "cfa=rbp+144" RA_FP "; 1: cfa=rsp+144" RA_FP },
	{ "LLVM_def_aspace_cfa_sf", { BYTES("\x31\6\x7e\0") }, "cfa=rbp+16" RA_FP },
	{ "CFA in a GPU's address space", { BYTES("\x30\6\x10\6") }, "unsupported opcode" },
	{ "CFA in a vector register", { BYTES("\x0d\x11") }, "unsupported cfa" },
	{ "CFA in register 256 + rsp", { BYTES("\x0d\x87\2") }, "unsupported cfa" },

	{ "offset", { BYTES("\x86\2") }, FP_IS "[cfa-16]" },
	{ "offset_extended", { BYTES("\x05\6\x40") }, FP_IS "[cfa-512]" },
	{ "offset_extended_sf", { BYTES("\x11\6\x7e") }, FP_IS "[cfa+16]" },
	{ "GNU_negative_offset_extended", { BYTES("\x2f\6\2") }, FP_IS "[cfa+16]" },
	{ "offset past 32 bits", { BYTES("\x86\x82\x80\x80\x80\2") }, "unsupported fp" },
	{ "offset of register 64 + rbp", { BYTES("\x05\x46\2") }, ENTRY },
	{ "undefined", { BYTES("\x07\6") }, FP_IS "undefined" },
	{ "undefined return address", { BYTES("\x41\x07\x10") }, ENTRY "; 1: stop" },
	{ "undefined rsp is the CFA", { BYTES("\x87\2\x41\x07\7") }, "unsupported sp; 1: " ENTRY },
	{ "same_value", { BYTES("\x86\2\x41\x08\6") }, FP_IS "[cfa-16]; 1: " ENTRY },
	{ "same_value of rip", { BYTES("\x08\x10") }, "unsupported ra" },
	{ "register", { BYTES("\x09\6\x09\x09\x10\5") }, "cfa=rsp+8 ra=rdi fp=r9" },
	{ "register, itself", { BYTES("\x09\6\6") }, ENTRY },
	{ "register, of rsp", { BYTES("\x09\7\x08") }, "unsupported sp" },
	{ "register, of rsp, that equals the CFA",
	  { BYTES("\x0c\6\0\x09\7\6") },
	  "unsupported sp" },
	{ "offset of rsp", { BYTES("\x87\2") }, "unsupported sp" },
	{ "val_offset", { BYTES("\x14\6\2") }, "unsupported fp" },
	{ "val_offset_sf", { BYTES("\x15\x10\x7e") }, "unsupported ra" },
	{ "val_offset, rsp is the CFA", { BYTES("\x14\7\0") }, ENTRY },
	{ "val_offset, rsp is not", { BYTES("\x14\7\1") }, "unsupported sp" },
	{ "expression", { BYTES("\x10\6\2\x76\0") }, FP_IS "[rbp+0]" },
	{ "val_expression", { BYTES("\x16\6\3\x77\x10\x06") }, FP_IS "[rsp+16]" },
	{ "operands of other registers are stepped over",
	  { BYTES("\x10\x0c\2\x0e\x18\x16\x0d\1\x0e\x14\x0e\x0e\x15\x0e\x0e\x09\x0e\x0e") },
	  ENTRY },

	{ "restore", { BYTES("\x86\2\x41\xc6") }, FP_IS "[cfa-16]; 1: " ENTRY },
	{ "restore to the CIE's rule", { BYTES("\x07\x10\x41\xd0") }, "stop; 1: " ENTRY },
	{ "restore_extended", { BYTES("\x07\x10\x41\x06\x10") }, "stop; 1: " ENTRY },
	{ "remember_state, nested",
	  { BYTES("\x0a\x0e\x10\x41\x0a\x0e\x18\x86\2\x41\x0b\x41\x0b") },
	  RSP_16 "; 1: cfa=rsp+24 ra=[cfa-8] fp=[cfa-16]; 2: " RSP_16 "; 3: " ENTRY },
	{ "GNU_args_size", { BYTES("\x2e\x8e\x0e\x0e\x10") }, RSP_16 },

	{ "code factor 4",
	  { BYTES("\x41\x0e\x10\x02\1\x0e\x20\x03\1\0\x0e\x30\x04\1\0\0\0\x0e\0"), EM_AARCH64 },
	  LEAF "; 4: cfa=sp+16 ra=x30 fp=same; 8: cfa=sp+32 ra=x30 fp=same"
	       "; 12: cfa=sp+48 ra=x30 fp=same; 16: " LEAF },
	{ "negate_ra_state", { BYTES("\x2d\x41\x2d"), EM_AARCH64 }, LEAF },
	{ "negate_ra_state_with_pc", { BYTES("\x2c"), EM_AARCH64 }, LEAF },
	{ "set_ra_state",
	  { BYTES("\x2b\1\0\x41\x0e\x10"), EM_AARCH64 },
	  LEAF "; 4: cfa=sp+16 ra=x30 fp=same" },
	{ "set_ra_state, operands that look like opcodes",
	  { BYTES("\x2b\2\xc1\x7e\x0e\x10"), EM_AARCH64 },
	  "cfa=sp+16 ra=x30 fp=same" },
	{ "RA_SIGN_STATE by an expression", { BYTES("\x16\x22\1\x31"), EM_AARCH64 }, LEAF },
	{ "restore x30 to no rule",
	  { BYTES("\x9e\1\x41\xde"), EM_AARCH64 },
	  "cfa=sp+0 ra=[cfa-8] fp=same; 4: " LEAF },
	{ "undefined x30", { BYTES("\x07\x1e"), EM_AARCH64 }, "stop" },

	{ "SPARC's window_save", { BYTES("\x2d") }, "unsupported opcode" },
	{ "set_ra_state on x86-64", { BYTES("\x2b\1\0") }, "unsupported opcode" },
	{ "negate_ra_state_with_pc on x86-64", { BYTES("\x2c") }, "unsupported opcode" },
	{ "MIPS_advance_loc8", { BYTES("\x1d\1\0\0\0\0\0\0\0") }, "unsupported opcode" },
	{ "unknown opcode", { BYTES("\x41\x3f") }, "unsupported opcode" },
	{ "restore_state with none remembered", { BYTES("\x41\x0b") }, "" },
	{ "set_loc backwards", { BYTES("\x48\x01\xae\xef\xff\xff") }, "" },
	{ "ends inside an operand", { BYTES("\x41\x0e\x80") }, "" },
	{ "expression runs past the end", { BYTES("\x41\x0f\x09\x77") }, "" },
};

START_TEST(program_gives_rows)
{
	assert_rows(programs[_i].name, &programs[_i].cfi, programs[_i].rows);
}
END_TEST

START_TEST(nesting_has_a_limit)
{
	char remember[LIMIT_STATE_NESTING + 1];

	memset(remember, 0x0a, sizeof(remember));
	assert_rows("at the limit", &(struct cfi){ { remember, LIMIT_STATE_NESTING } }, ENTRY);
	assert_rows("past it", &(struct cfi){ { remember, sizeof(remember) } },
		    "unsupported nesting");
}
END_TEST

UNIT_TESTS(opcodes)
{
	add_table_test(tc, program_gives_rows, programs);
	tcase_add_test(tc, nesting_has_a_limit);
}
