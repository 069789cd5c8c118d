/* aarch64's record, and the instruction patterns that its hooks recognise. */
#include <elf.h>
#include <endian.h>
#include <string.h>

#include "arch/decode.h"

#define NOP 0xd503201f
#define LLD_TRAP_FILLER 0xd4d4d4d4

static uint32_t word_at(const uint8_t *code)
{
	uint32_t word;

	memcpy(&word, code, sizeof(word));
	return le32toh(word);
}

/* Fewer than four bytes cannot be an instruction, so they count as padding. */
static size_t size_of_padding(const uint8_t *code, size_t size)
{
	uint32_t word;

	if (size < 4)
		return size;
	word = word_at(code);
	return word == NOP || !word || word == LLD_TRAP_FILLER ? 4 : 0;
}

/* A call counts, since a function may end with a call that does not return. */
static bool follows_function_end(const uint8_t *code, size_t before, size_t after, uint64_t vaddr)
{
	struct insn insn;

	(void)after;
	if (before < 4 || vaddr % 4)
		return false;
	decode(&arch_aarch64, code - 4, 4, vaddr - 4, &insn);
	return insn.is_padding || insn.flow == FLOW_RETURN || insn.flow == FLOW_JUMP ||
	       insn.flow == FLOW_JUMP_INDIRECT || insn.flow == FLOW_CALL;
}

/* adr xN, label */
static bool find_label_reference(const uint8_t *code, size_t size, size_t from,
				 struct label_reference *found)
{
	for (size_t at = from; at + 4 <= size; at += 4) {
		uint32_t word = word_at(code + at), distance = (word >> 5 & 0x7ffff) * 4;

		if (word >> 24 == 0x10 && distance > 8 && distance <= ARCH_NEAR_LABEL_BYTES) {
			*found = (struct label_reference){ at, at + 4, at + distance, word & 31 };
			return true;
		}
	}
	return false;
}

/* mov x0, x19; cbnz x0, ... */
static const uint8_t *find_context_trampoline(const uint8_t *code, size_t size)
{
	const uint8_t *end = code + size;

	for (; (code = memmem(code, end - code, "\xe0\x03\x13\xaa", 4)); code++)
		if (end - code >= 8 && (word_at(code + 4) & 0xff00001f) == 0xb5000000)
			return code;
	return NULL;
}

/* adr and adrp, which differ in the top bit. */
static enum pc_relative pc_relative(const uint8_t *code)
{
	if ((code[3] & 0x1f) != 0x10)
		return PC_RELATIVE_NO;
	return code[3] >> 7 ? PC_RELATIVE_PAGE : PC_RELATIVE_ADDRESS;
}

const struct arch arch_aarch64 = {
	.name = "aarch64",
	.display_name = "aarch64",
	.machine = EM_AARCH64,
	.number = DELTAC_ARCH_AARCH64,
	.relative_relocation = R_AARCH64_RELATIVE,
	.word_relocation = R_AARCH64_ABS64,
	.ifunc_relocation = R_AARCH64_IRELATIVE,
	.tls_relocations = { R_AARCH64_TLS_TPREL, R_AARCH64_TLSDESC, R_AARCH64_TLS_DTPMOD },
	.sp = DELTAC_AARCH64_SP,
	.fp = DELTAC_AARCH64_FP,
	.link = DELTAC_AARCH64_LR,
	.pc = 32,
	.extra = ARCH_NO_REGISTER,
	.vector_length = 46,
	.callee_saved = 0x7ffU << 19, /* x19 to x29 */
	.caller_saved = 0x7ffffU | 1U << 30, /* x0 to x18, and the link register */
	.registers = { "x0",  "x1",  "x2",  "x3",  "x4",  "x5",	 "x6",	"x7",  "x8",  "x9",  "x10",
		       "x11", "x12", "x13", "x14", "x15", "x16", "x17", "x18", "x19", "x20", "x21",
		       "x22", "x23", "x24", "x25", "x26", "x27", "x28", "x29", "x30", "sp" },
	.has_ra_state_opcodes = true,
	.sigreturn = {
		{ "\x68\x11\x80\xd2\x01\x00\x00\xd4", 8 }, /* mov x8, #139; svc #0 */
		{ "\x68\x11\x80\x52\x01\x00\x00\xd4", 8 }, /* mov w8, #139; svc #0 */
	},
	.signal_sp_offset = 560,
	.instruction_align = 4,
	.max_instruction_bytes = 4,
	.direct_call_bytes = 4,
	.decode = decode_aarch64,
	.padding_size = size_of_padding,
	.may_begin_padding = { [0] = true, [NOP & 0xff] = true, [LLD_TRAP_FILLER & 0xff] = true },
	.follows_function_end = follows_function_end,
	.find_label_reference = find_label_reference,
	.pc_relative = pc_relative,
	.find_context_trampoline = find_context_trampoline,
	.go_large_frame_bytes = 240,
};
