/* x86-64's record, and the instruction patterns that its hooks recognise. */
#include <elf.h>
#include <string.h>

#include "arch/skim.h"
#include "base/bytes16.h"
#include "base/cursor.h"

#define MAX_INSTRUCTION_BYTES 15
#define LEA_BYTES 7

enum opcode {
	LONG_NOP = 0x1f, /* after 0f */
	PUSH_RBX = 0x53,
	PUSH_RBP = 0x55,
	LEA = 0x8d,
	NOP = 0x90,
	RET = 0xc3,
	INT3 = 0xcc,
	CALL_REL32 = 0xe8,
	JMP_REL32 = 0xe9,
	JMP_REL8 = 0xeb,
	GROUP_5 = 0xff, /* includes the indirect call and jmp */
};

/* nop or the long nop 0f 1f, with any 66 and 2e prefixes; or a run of int3 or of zero bytes. */
static size_t size_of_padding(const uint8_t *code, size_t size)
{
	size_t at = 0;

	if (!size)
		return 0;
	if (code[0] == INT3 || !code[0]) {
		if (size >= sizeof(bytes16))
			return bytes16_first(bytes16_at(code) ^ code[0]);
		while (at < size && code[at] == code[0])
			at++;
		return at;
	}
	while (at < MIN(size, MAX_INSTRUCTION_BYTES - 1) && (code[at] == 0x66 || code[at] == 0x2e))
		at++;
	if (at == size)
		return 0;
	if (code[at] == 0x0f && at + 2 < size && code[at + 1] == LONG_NOP) {
		/* The ModRM byte says whether a SIB byte and a displacement follow. */
		unsigned int modrm = code[at + 2], mod = modrm >> 6;

		at += 3 + ((modrm & 7) == 4) + (mod == 3 ? 0 : mod * mod);
		return at <= size ? at : 0;
	}
	return code[at] == NOP ? at + 1 : 0;
}

/* A push of a callee-saved register, sub $N, %rsp, or endbr64. */
static bool looks_like_prologue(const uint8_t *code, size_t size)
{
	return size >= 4 && (code[0] == PUSH_RBX || code[0] == PUSH_RBP ||
			     (code[0] == 0x41 && (code[1] & 0xfc) == 0x54) ||
			     (code[0] == 0x48 && (code[1] & 0xfd) == 0x81 && code[2] == 0xec) ||
			     memcmp(code, "\xf3\x0f\x1e\xfa", 4) == 0);
}

/* Instructions cannot be decoded backwards, so this looks for opcodes at likely distances. */
static bool follows_function_end(const uint8_t *code, size_t before, size_t after, uint64_t vaddr)
{
	if (before < 8)
		return false;
	/* Functions that are optimised for size are not aligned, so a prologue must show them. */
	if (looks_like_prologue(code, after) &&
	    (code[-1] == RET || code[-5] == CALL_REL32 || code[-5] == JMP_REL32 ||
	     code[-2] == JMP_REL8 || code[-2] == GROUP_5))
		return true;
	if (vaddr % 16)
		return false;
	for (size_t size = 3; size <= 8; size++)
		if (*(code - size) == 0x0f && size_of_padding(code - size, size) == size)
			return true;
	return code[-1] == RET || code[-1] == INT3 || code[-1] == NOP || code[-5] == JMP_REL32;
}

/* Tests the conditions of follows_function_end loosely, at 16 addresses at a time. */
static size_t skip_function_body(const uint8_t *code, size_t before, size_t after, uint64_t vaddr)
{
	static const bytes16 indices = { 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15 };
	const bytes16 is_aligned = indices == (uint8_t)(-vaddr % 16);
	size_t at = 0;

	for (; before >= 8 && at < ARCH_SKIPPED_BYTES && at + 2 * sizeof(bytes16) + 2 <= after;
	     at += sizeof(bytes16)) {
		const bytes16 first = bytes16_at(code + at), back_1 = bytes16_at(code + at - 1),
			      back_2 = bytes16_at(code + at - 2),
			      back_5 = bytes16_at(code + at - 5);
		const bytes16 may_begin = (first == PUSH_RBX) | (first == PUSH_RBP) |
					  (first == 0x41) | (first == 0xf3) |
					  ((first == 0x48) & (bytes16_at(code + at + 2) == 0xec));
		const bytes16 ends = (back_1 == RET) | (back_5 == JMP_REL32);
		const bytes16 may_end =
			ends | (back_5 == CALL_REL32) | (back_2 == JMP_REL8) | (back_2 == GROUP_5);
		bytes16 is_padded = (back_1 == INT3) | (back_1 == NOP);
		size_t found;

#pragma GCC unroll 6
		for (size_t size = 3; size <= 8; size++)
			is_padded |= bytes16_at(code + at - size + 1) == LONG_NOP;
		found = bytes16_first((may_begin & may_end) | (is_aligned & (ends | is_padded)));
		if (found < sizeof(bytes16))
			return at + found;
	}
	return at;
}

static inline bytes16 begins_near_lea(const uint8_t *code)
{
	return (bytes16_at(code + 1) == LEA) & ((bytes16_at(code + 2) & 0xc7) == 0x05) &
	       (bytes16_at(code + 4) == 0);
}

/* Skips bytes at which no lea with a small displacement begins, but leaves LEA_BYTES. */
static size_t skip_to_near_lea(const uint8_t *code, size_t size)
{
	size_t at = 0, skipped = sizeof(bytes16);

	while (at + 4 * sizeof(bytes16) + LEA_BYTES <= size &&
	       bytes16_are_zero(begins_near_lea(code + at) | begins_near_lea(code + at + 16) |
				begins_near_lea(code + at + 32) | begins_near_lea(code + at + 48)))
		at += 4 * sizeof(bytes16);
	for (; skipped == sizeof(bytes16) && at + sizeof(bytes16) + LEA_BYTES <= size;
	     at += skipped)
		skipped = bytes16_first(begins_near_lea(code + at));
	return at;
}

/* lea label(%rip), %reg: a REX.W prefix, the opcode, a ModRM byte and a displacement. */
static bool find_label_reference(const uint8_t *code, size_t size, size_t from,
				 struct label_reference *found)
{
	/* DWARF's numbers for the first eight registers, in the order of their encodings. */
	static const uint8_t numbers[] = { 0, 2, 1, 3, 7, 6, 4, 5 };

	for (size_t at = from; at + LEA_BYTES <= size; at++) {
		const uint8_t *opcode;
		struct cursor c;
		uint32_t distance, reg;

		at += skip_to_near_lea(code + at, size - at);
		opcode = code + at + 1;
		c = cursor_over(opcode + 2, 4);
		distance = cursor_u32(&c);
		if (*opcode != LEA || (opcode[1] & 0xc7) != 0x05 || (code[at] & 0xfb) != 0x48 ||
		    distance > ARCH_NEAR_LABEL_BYTES)
			continue;
		reg = opcode[1] >> 3 & 7;
		*found = (struct label_reference){ at, at + LEA_BYTES, at + LEA_BYTES + distance,
						   code[at] & 4 ? reg + 8 : numbers[reg] };
		return true;
	}
	return false;
}

/* mov %rbx, %rsp; mov (%rsp), %rdi; test %rdi, %rdi */
static const uint8_t *find_context_trampoline(const uint8_t *code, size_t size)
{
	return bytes16_find(code, size, "\x48\x89\xdc\x48\x8b\x3c\x24\x48\x85\xff", 10);
}

/*
 * They take the opcode of a VEX or EVEX instruction for a one-byte opcode, so that
 * vpbroadcastb, with which some of glibc's functions begin, passes for a conditional jump.
 */
static bool confuses_uprobes(const uint8_t *code)
{
	return *code == 0x62 || *code == 0xc4 || *code == 0xc5;
}

const struct arch arch_x86_64 = {
	.name = "x86_64",
	.display_name = "x86-64",
	.name_32bit = "x32",
	.machine = EM_X86_64,
	.number = DELTAC_ARCH_X86_64,
	.relative_relocation = R_X86_64_RELATIVE,
	.word_relocation = R_X86_64_64,
	.ifunc_relocation = R_X86_64_IRELATIVE,
	.tls_relocations = { R_X86_64_TPOFF64, R_X86_64_TLSDESC, R_X86_64_DTPMOD64 },
	.sp = DELTAC_X86_64_SP,
	.fp = DELTAC_X86_64_FP,
	.link = ARCH_NO_REGISTER,
	.pc = 16,
	.extra = DELTAC_X86_64_BX,
	.vector_length = ARCH_NO_REGISTER,
	.callee_saved = 1U << 3 | 1U << 6 | 0xfU << 12, /* rbx, rbp, r12 to r15 */
	.caller_saved = 0x7U | 0x3U << 4 | 0xfU << 8, /* rax, rdx, rcx, rsi, rdi, r8 to r11 */
	.registers = { "rax", "rdx", "rcx", "rbx", "rsi", "rdi", "rbp", "rsp", "r8", "r9", "r10",
		       "r11", "r12", "r13", "r14", "r15" },
	.has_plt_rule = true,
	.sigreturn = {
		{ "\x48\xc7\xc0\x0f\x00\x00\x00\x0f\x05", 9 }, /* mov $15, %rax; syscall */
		{ "\xb8\x0f\x00\x00\x00\x0f\x05", 7 },	       /* mov $15, %eax; syscall */
	},
	.signal_sp_offset = 160,
	.instruction_align = 1,
	.max_instruction_bytes = MAX_INSTRUCTION_BYTES,
	.direct_call_bytes = 5,
	.zeros_are_valid = true, /* add %al, (%rax) */
	.decode = decode_x86_64,
	.padding_size = size_of_padding,
	.may_begin_padding = { [0] = true, [0x0f] = true, [0x2e] = true, [0x66] = true, [NOP] = true, [INT3] = true },
	.follows_function_end = follows_function_end,
	.skip_function_body = skip_function_body,
	.find_label_reference = find_label_reference,
	.confuses_uprobes = confuses_uprobes,
	.find_context_trampoline = find_context_trampoline,
	.skim_filter = skim_filter_x86_64,
	.skim = skim_x86_64,
	.ocaml_takes_fp = true,
	.go_push_fp = PUSH_RBP,
};
