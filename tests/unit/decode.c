/* The control flow and effects that the decoders give for sample instructions. */
#include "arch/decode.h"

#include <inttypes.h>
#include <stdio.h>

#include "run.h"

#define VADDR 0x1000

/* In the results, ":N" is a size other than 8 bytes, and "?" a value that is not tracked. */
static const struct {
	const char *name;
	struct bytes code;
	const char *result;
} x86_64[] = {
	{ "nop", BYTES("\x90"), "padding" },
	{ "nopw %cs:0(%rax,%rax)", BYTES("\x2e\x66\x0f\x1f\x04\x00"), "padding" },
	{ "endbr64", BYTES("\xf3\x0f\x1e\xfa"), "landing" },
	{ "ret", BYTES("\xc3"), "return" },
	{ "lret", BYTES("\xcb"), "invalid" },
	{ "call .+0x20", BYTES("\xe8\x1b\x00\x00\x00"), "call 0x1020" },
	{ "jmp .-0x10", BYTES("\xeb\xee"), "jump 0xff0" },
	{ "call *%r11", BYTES("\x41\xff\xd3"), "call via r11" },
	{ "notrack jmp *%rax", BYTES("\x3e\xff\xe0"), "jump via rax" },
	{ "jmp *0x10(%rip)", BYTES("\xff\x25\x10\x00\x00\x00"), "jump via ?; ? = [4118]" },
	{ "jmp *0x40(,%rdi,8)", BYTES("\xff\x24\xfd\x40\x00\x00\x00"),
	  "jump via ?; ? = [rdi*8+64]" },
	{ "ljmp *(%rax)", BYTES("\xff\x28"), "invalid" },
	{ "ja .+8", BYTES("\x77\x06"), "branch 0x1008 if above" },
	{ "jae .+8", BYTES("\x73\x06"), "branch 0x1008 if above or equal" },
	{ "jb .+8", BYTES("\x72\x06"), "branch 0x1008 if below" },
	{ "jbe .+8", BYTES("\x76\x06"), "branch 0x1008 if below or equal" },
	{ "je .+0x200", BYTES("\x0f\x84\xfa\x01\x00\x00"), "branch 0x1200 if equal" },
	{ "jne .+8", BYTES("\x75\x06"), "branch 0x1008 if not equal" },
	{ "jg .+8", BYTES("\x7f\x06"), "branch 0x1008" },
	{ "loop .-2", BYTES("\xe2\xfc"), "branch 0xffe; clobbers rcx" },
	{ "syscall", BYTES("\x0f\x05"), "syscall; clobbers rax rcx r11; flags" },
	{ "ud2", BYTES("\x0f\x0b"), "trap" },
	{ "int3", BYTES("\xcc"), "trap; flags" },
	{ "hlt", BYTES("\xf4"), "trap" },
	{ "wrmsr", BYTES("\x0f\x30"), "invalid" },
	{ "push %rbp", BYTES("\x55"), "[rsp-8] = rbp; rsp = rsp-8" },
	{ "push %r12", BYTES("\x41\x54"), "[rsp-8] = r12; rsp = rsp-8" },
	{ "push $1", BYTES("\x6a\x01"), "[rsp-8] = ?; rsp = rsp-8" },
	{ "push -8(%r10)", BYTES("\x41\xff\x72\xf8"), "[rsp-8] = ?; rsp = rsp-8" },
	{ "pushfq", BYTES("\x9c"), "[rsp-8] = ?; rsp = rsp-8" },
	{ "pop %rbx", BYTES("\x5b"), "rbx = [rsp]; rsp = rsp+8" },
	{ "pop %rsp", BYTES("\x5c"), "clobbers rsp" },
	{ "pop %bp", BYTES("\x66\x5d"), "clobbers rbp rsp" },
	{ "leave", BYTES("\xc9"), "rsp = rbp; rbp = [rsp]; rsp = rsp+8" },
	{ "enter $16, $0", BYTES("\xc8\x10\x00\x00"), "[rsp] = ?; clobbers rbp rsp" },
	{ "mov %rsp, %rbp", BYTES("\x48\x89\xe5"), "rbp = rsp" },
	{ "mov %edi, %eax", BYTES("\x89\xf8"), "rax = u32(rdi)" },
	{ "mov %al, %bl", BYTES("\x88\xc3"), "clobbers rbx" },
	{ "mov $15, %eax", BYTES("\xb8\x0f\x00\x00\x00"), "rax:4 = 15" },
	{ "movabs $0x8000000000000000, %rbp", BYTES("\x48\xbd\x00\x00\x00\x00\x00\x00\x00\x80"),
	  "rbp = -9223372036854775808" },
	{ "mov %rbp, 24(%rsp)", BYTES("\x48\x89\x6c\x24\x18"), "[rsp+24] = rbp" },
	{ "mov %ah, (%rsi)", BYTES("\x88\x26"), "[rsi]:1 = ?" },
	{ "mov -8(%rbp), %rbx", BYTES("\x48\x8b\x5d\xf8"), "rbx = [rbp-8]" },
	{ "mov %fs:0x28, %rax", BYTES("\x64\x48\x8b\x04\x25\x28\x00\x00\x00"), "rax = [?+40]" },
	{ "mov (%eax), %ecx", BYTES("\x67\x8b\x08"), "rcx = [?]:4" },
	{ "movzbl %al, %eax", BYTES("\x0f\xb6\xc0"), "rax = u8(rax)" },
	{ "movzbl %ah, %eax", BYTES("\x0f\xb6\xc4"), "rax = u8(?)" },
	{ "movslq %edi, %rdi", BYTES("\x48\x63\xff"), "rdi = s32(rdi)" },
	{ "movslq (%rdx,%rax,4), %rax", BYTES("\x48\x63\x04\x82"), "rax = signed [rdx+rax*4]:4" },
	{ "movsbl (%rax), %ebp", BYTES("\x0f\xbe\x28"), "clobbers rbp" },
	{ "cltq", BYTES("\x48\x98"), "rax = s32(rax)" },
	{ "lea -40(%rbp), %rsp", BYTES("\x48\x8d\x65\xd8"), "rsp = rbp-40" },
	{ "lea 0x100(%rip), %rdx", BYTES("\x48\x8d\x15\x00\x01\x00\x00"), "rdx = 4359" },
	{ "lea -1(%rdi), %eax", BYTES("\x8d\x47\xff"), "rax:4 = rdi-1" },
	{ "sub $0x1000, %rsp", BYTES("\x48\x81\xec\x00\x10\x00\x00"), "rsp = rsp-4096; flags" },
	{ "add $-128, %rsp", BYTES("\x48\x83\xc4\x80"), "rsp = rsp-128; flags" },
	{ "sub %rax, %rsp", BYTES("\x48\x29\xc4"), "rsp = rsp+rax*-1; flags" },
	{ "add (%rax), %rsp", BYTES("\x48\x03\x20"), "rsp = rsp+?; flags" },
	{ "and $-32, %rsp", BYTES("\x48\x83\xe4\xe0"), "rsp = rsp & -32; flags" },
	{ "xor %ebp, %ebp", BYTES("\x31\xed"), "rbp:4 = 0; flags" },
	{ "xor %rax, %rbp", BYTES("\x48\x31\xc5"), "clobbers rbp; flags" },
	{ "orq $0, (%rsp)", BYTES("\x48\x83\x0c\x24\x00"), "flags" },
	{ "orq $1, (%rsp)", BYTES("\x48\x83\x0c\x24\x01"), "[rsp] = ?; flags" },
	{ "cmp $7, %edi", BYTES("\x83\xff\x07"), "compare:4 rdi with 7; flags" },
	{ "cmp %r11, %rsp", BYTES("\x4c\x39\xdc"), "compare rsp with r11; flags" },
	{ "cmpb $5, 8(%rbx)", BYTES("\x80\x7b\x08\x05"), "compare:1 [rbx+8] with 5; flags" },
	{ "xchg %rbp, %rsp", BYTES("\x48\x87\xec"), "clobbers rbp rsp" },
	{ "cmovne %rax, %rbp", BYTES("\x48\x0f\x45\xe8"), "clobbers rbp" },
	{ "cpuid", BYTES("\x0f\xa2"), "clobbers rax rdx rcx rbx" },
	{ "movaps %xmm0, 16(%rsp)", BYTES("\x0f\x29\x44\x24\x10"), "[rsp+16]:16 = ?" },
	{ "vmovq %xmm0, %rbp", BYTES("\xc4\xe1\xf9\x7e\xc5"), "clobbers rbp" },
};

static const struct {
	const char *name;
	uint32_t word;
	const char *result;
} aarch64[] = {
	{ "nop", 0xd503201f, "padding" },
	{ "paciasp", 0xd503233f, "landing" },
	{ "bti c", 0xd503245f, "landing" },
	{ "autiasp", 0xd50323bf, "" },
	{ "ret", 0xd65f03c0, "return via x30" },
	{ "retaa", 0xd65f0bff, "return via x30" },
	{ "b .-16", 0x17fffffc, "jump 0xff0" },
	{ "bl .+0x4000000", 0x95000000, "call 0x4001000" },
	{ "br x16", 0xd61f0200, "jump via x16" },
	{ "blr x8", 0xd63f0100, "call via x8" },
	{ "blraa x8, x9", 0xd73f0909, "call via x8" },
	{ "b.hi .+8", 0x54000048, "branch 0x1008 if above" },
	{ "b.hs .+8", 0x54000042, "branch 0x1008 if above or equal" },
	{ "b.lo .+8", 0x54000043, "branch 0x1008 if below" },
	{ "b.ls .+8", 0x54000049, "branch 0x1008 if below or equal" },
	{ "b.eq .-8", 0x54ffffc0, "branch 0xff8 if equal" },
	{ "b.ne .+8", 0x54000041, "branch 0x1008 if not equal" },
	{ "b.gt .+8", 0x5400004c, "branch 0x1008" },
	{ "cbz x0, .-0x800", 0xb4ffc000, "branch 0x800 if equal" },
	{ "tbnz x0, #63, .-4", 0xb7ffffe0, "branch 0xffc" },
	{ "svc #0", 0xd4000001, "syscall; clobbers x0" },
	{ "brk #1000", 0xd4207d00, "trap" },
	{ "udf #1", 0x00000001, "trap" },
	{ "udf #0", 0x00000000, "invalid" },
	{ "eret", 0xd69f03e0, "invalid" },
	{ "mrs x29, tpidr_el0", 0xd53bd05d, "clobbers x29" },
	{ "dmb ish", 0xd5033bbf, "" },
	{ "stp x29, x30, [sp, #-32]!", 0xa9be7bfd, "[sp-32] = x29; [sp-24] = x30; sp = sp-32" },
	{ "ldp x29, x30, [sp], #32", 0xa8c27bfd, "x29 = [sp]; x30 = [sp+8]; sp = sp+32" },
	{ "stp x19, xzr, [sp, #16]", 0xa9017ff3, "[sp+16] = x19; [sp+24] = 0" },
	{ "ldp x0, x1, [x0]", 0xa9400400, "x1 = [x0+8]; x0 = [x0]" },
	{ "ldpsw x0, x1, [sp, #-8]", 0x697f07e0, "x0 = signed [sp-8]:4; x1 = signed [sp-4]:4" },
	{ "stp d8, d9, [sp, #-16]!", 0x6dbf27e8, "[sp-16] = ?; [sp-8] = ?; sp = sp-16" },
	{ "ldp d8, d9, [sp], #16", 0x6cc127e8, "? = [sp]; ? = [sp+8]; sp = sp+16" },
	{ "stp q0, q1, [sp, #32]", 0xad0107e0, "[sp+32]:16 = ?; [sp+48]:16 = ?" },
	{ "str x30, [sp, #-16]!", 0xf81f0ffe, "[sp-16] = x30; sp = sp-16" },
	{ "ldr x30, [sp], #16", 0xf84107fe, "x30 = [sp]; sp = sp+16" },
	{ "stur x29, [sp, #-8]", 0xf81f83fd, "[sp-8] = x29" },
	{ "ldr x17, [x16, #32760]", 0xf97ffe11, "x17 = [x16+32760]" },
	{ "ldr q29, [sp, #16]", 0x3dc007fd, "? = [sp+16]:16" },
	{ "ldrb w0, [x1, w0, uxtw]", 0x38604820, "x0 = [x1+u32(x0)]:1" },
	{ "ldrh w0, [x1, w0, uxtw #1]", 0x78605820, "x0 = [x1+u32(x0)*2]:2" },
	{ "ldrsw x0, [x1, x0, lsl #2]", 0xb8a07820, "x0 = signed [x1+x0*4]:4" },
	{ "ldr x1, .+16", 0x58000081, "x1 = [4112]" },
	{ "ldrsw x1, .+16", 0x98000081, "x1 = signed [4112]:4" },
	{ "prfm pldl1keep, [x0]", 0xf9800000, "" },
	{ "ldaxr x29, [x0]", 0xc85ffc1d, "clobbers x29" },
	{ "ldaxp x0, x1, [x2]", 0xc87f8440, "clobbers x0 x1" },
	{ "stlxr w17, x1, [x0]", 0xc811fc01, "clobbers x17" },
	{ "casal x29, x1, [x2]", 0xc8fdfc41, "clobbers x29" },
	{ "caspal x0, x1, x2, x3, [x4]", 0x4860fc82, "clobbers x0 x1" },
	{ "ldaddal x0, x29, [x1]", 0xf8e0003d, "clobbers x29" },
	{ "st1 {v8.2d-v11.2d}, [sp], #64", 0x4c9f2fe8, "sp = sp+64" },
	{ "stg sp, [sp, #-32]!", 0xd93fefff, "sp = sp-32" },
	{ "cpyp [x0]!, [x1]!, x2!", 0x1d010440, "clobbers x0 x1 x2; flags" },
	{ "setp [x0]!, x1!, x2", 0x19c20420, "clobbers x0 x1; flags" },
	{ "mov x29, sp", 0x910003fd, "x29 = sp" },
	{ "mov x0, x30", 0xaa1e03e0, "x0 = x30" },
	{ "mov w0, w1", 0x2a0103e0, "x0:4 = x1" },
	{ "sub sp, sp, #0x13, lsl #12", 0xd1404fff, "sp = sp-77824" },
	{ "sub sp, sp, x12", 0xcb2c63ff, "sp = sp+x12*-1" },
	{ "add x0, x1, w0, sxtb #2", 0x8b208820, "x0 = x1+s8(x0)*4" },
	{ "add x0, x1, x2, lsl #3", 0x8b020c20, "x0 = x1+x2*8" },
	{ "add x0, x1, x2, lsr #3", 0x8b420c20, "clobbers x0" },
	{ "and sp, x9, #-64", 0x927ae53f, "sp = x9 & -64" },
	{ "and w0, w0, #0xff", 0x12001c00, "x0:4 = x0 & 255" },
	{ "and sp, x9, #0x5555555555555555", 0x9200f13f, "clobbers sp" },
	{ "mov x12, #0xffff0", 0xb27c3fec, "x12 = 1048560" },
	{ "mov x8, #139", 0xd2801168, "x8 = 139" },
	{ "mov x0, #-2", 0x92800020, "x0 = -2" },
	{ "movk x12, #1, lsl #16", 0xf2a0002c, "x12 bits 16 = 1" },
	{ "movk w12, #1, lsl #16", 0x72a0002c, "x12:4 bits 16 = 1" },
	{ "adr x1, .-3", 0x30ffffe1, "x1 = 4093" },
	{ "cmp w0, #7", 0x71001c1f, "compare:4 x0 with 7; flags" },
	{ "cmp sp, x16", 0xeb3063ff, "compare sp with x16; flags" },
	{ "ccmp x0, x1, #15, ne", 0xfa41100f, "flags" },
	{ "csel x29, x0, x1, eq", 0x9a81001d, "clobbers x29" },
	{ "fcmp d0, d1", 0x1e612000, "flags" },
	{ "fmov x29, d0", 0x9e66001d, "clobbers x29" },
	{ "fmov d29, x0", 0x9e67001d, "" },
	{ "umov w1, v0.b[0]", 0x0e013c01, "clobbers x1" },
	{ "addvl sp, sp, #-2", 0x043f57df, "clobbers sp; flags" },
	{ "cntd x29", 0x04e0e3fd, "clobbers x29; flags" },
	{ "adrp x1, .+0x3000", 0xf0000001, "x1 = 16384" },
};

struct printer {
	const struct arch *arch;
	FILE *out;
};

static const char *name_of(const struct printer *p, unsigned int reg)
{
	return reg == REG_ZERO ? "0" : reg == REG_UNKNOWN ? "?" : p->arch->registers[reg];
}

static void begin_part(const struct printer *p, const char *text)
{
	fprintf(p->out, "%s%s", ftell(p->out) ? "; " : "", text);
}

static void print_size(const struct printer *p, const struct effect *e)
{
	if (e->size != 8)
		fprintf(p->out, ":%u", e->size);
}

static void print_sum(const struct printer *p, const struct effect *e, unsigned int base)
{
	bool has_register = base != REG_ZERO || e->index != REG_ZERO;

	if (base != REG_ZERO)
		fprintf(p->out, "%s%s", name_of(p, base), e->index != REG_ZERO ? "+" : "");
	if (e->index != REG_ZERO) {
		if (e->index_size)
			fprintf(p->out, "%c%u(%s)", e->index_is_signed ? 's' : 'u',
				8 * e->index_size, name_of(p, e->index));
		else
			fputs(name_of(p, e->index), p->out);
		if (e->scale != 1 && e->operation != OP_COMPARE)
			fprintf(p->out, "*%d", e->scale);
	}
	if (e->number || !has_register)
		fprintf(p->out, has_register ? "%+" PRId64 : "%" PRId64, e->number);
}

static void print_memory(const struct printer *p, const struct effect *e)
{
	fputc('[', p->out);
	print_sum(p, e, e->base);
	fputc(']', p->out);
}

static void print_compare(const struct printer *p, const struct effect *e)
{
	begin_part(p, "compare");
	print_size(p, e);
	if (e->reg == REG_ZERO) {
		fprintf(p->out, " %s with ", name_of(p, e->base));
		print_sum(p, e, REG_ZERO);
	} else {
		fputc(' ', p->out);
		print_memory(p, e);
		fprintf(p->out, " with %d", e->number2);
	}
}

static void print_effect(const struct printer *p, const struct effect *e)
{
	if (e->operation == OP_COMPARE) {
		print_compare(p, e);
	} else if (e->operation == OP_STORE) {
		begin_part(p, "");
		print_memory(p, e);
		print_size(p, e);
		fprintf(p->out, " = %s", name_of(p, e->reg));
	} else if (e->operation == OP_LOAD) {
		begin_part(p, name_of(p, e->reg));
		fputs(e->is_signed && e->size < 8 ? " = signed " : " = ", p->out);
		print_memory(p, e);
		print_size(p, e);
	} else if (e->reg != REG_ZERO) {
		begin_part(p, name_of(p, e->reg));
		print_size(p, e);
		fputs(e->operation == OP_INSERT ? " bits " : " = ", p->out);
		if (e->operation == OP_INSERT)
			fprintf(p->out, "%d = %" PRId64, e->scale, e->number);
		else if (e->operation == OP_AND)
			fprintf(p->out, "%s & %" PRId64, name_of(p, e->base), e->number);
		else
			print_sum(p, e, e->base);
	}
}

static void print_flow(const struct printer *p, const struct insn *insn)
{
	static const char *const flows[] = {
		[FLOW_INVALID] = "invalid",    [FLOW_NEXT] = "",
		[FLOW_JUMP] = "jump",	       [FLOW_BRANCH] = "branch",
		[FLOW_CALL] = "call",	       [FLOW_CALL_INDIRECT] = "call",
		[FLOW_JUMP_INDIRECT] = "jump", [FLOW_RETURN] = "return",
		[FLOW_SYSCALL] = "syscall",    [FLOW_TRAP] = "trap",
	};
	static const char *const conditions[] = {
		[IF_ABOVE] = "above", [IF_ABOVE_OR_EQUAL] = "above or equal",
		[IF_BELOW] = "below", [IF_BELOW_OR_EQUAL] = "below or equal",
		[IF_EQUAL] = "equal", [IF_NOT_EQUAL] = "not equal",
	};

	fputs(flows[insn->flow], p->out);
	if (insn->target)
		fprintf(p->out, " %#" PRIx64, insn->target);
	if (insn->condition != IF_OTHER)
		fprintf(p->out, " if %s", conditions[insn->condition]);
	if (insn->via < REG_ZERO || insn->flow == FLOW_CALL_INDIRECT ||
	    insn->flow == FLOW_JUMP_INDIRECT)
		fprintf(p->out, " via %s", name_of(p, insn->via));
}

static char *describe(const struct arch *arch, const struct insn *insn)
{
	char *text;
	size_t size;
	struct printer p = { arch, open_memstream(&text, &size) };

	print_flow(&p, insn);
	if (insn->is_padding)
		begin_part(&p, "padding");
	if (insn->is_landing)
		begin_part(&p, "landing");
	for (size_t i = 0; i < insn->effect_count; i++)
		print_effect(&p, &insn->effects[i]);
	if (insn->clobbers)
		begin_part(&p, "clobbers");
	for (unsigned int reg = 0; reg < ARCH_REGISTERS; reg++)
		if (insn->clobbers >> reg & 1)
			fprintf(p.out, " %s", name_of(&p, reg));
	if (insn->sets_flags)
		begin_part(&p, "flags");
	fclose(p.out);
	return text;
}

static void assert_decodes(const struct arch *arch, const char *name, const void *code, size_t size,
			   const char *want)
{
	scoped_free char *got = NULL;
	struct insn insn;

	decode(arch, code, size, VADDR, &insn);
	got = describe(arch, &insn);
	ck_assert_msg(strcmp(got, want) == 0, "%s: got \"%s\", not \"%s\"", name, got, want);
	ck_assert_msg(insn.size == size, "%s: %u bytes", name, insn.size);
	for (size_t part = 0; part < size; part++) {
		decode(arch, code, part, VADDR, &insn);
		ck_assert_msg(insn.flow == FLOW_INVALID && insn.size >= 1 &&
				      insn.size <= MAX(part, 1),
			      "%s: its first %zu bytes decode", name, part);
	}
}

START_TEST(x86_64_instruction)
{
	assert_decodes(&arch_x86_64, x86_64[_i].name, x86_64[_i].code.at, x86_64[_i].code.size,
		       x86_64[_i].result);
}
END_TEST

START_TEST(aarch64_instruction)
{
	uint32_t word = htole32(aarch64[_i].word);

	assert_decodes(&arch_aarch64, aarch64[_i].name, &word, sizeof(word), aarch64[_i].result);
}
END_TEST

UNIT_TESTS(decode)
{
	add_table_test(tc, x86_64_instruction, x86_64);
	add_table_test(tc, aarch64_instruction, aarch64);
}
