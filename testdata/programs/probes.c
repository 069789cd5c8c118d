/*
 * Calls functions whose first instructions uprobes treat each in its own way, on x86-64:
 *
 *   probes ROUNDS       with 0, for 300 ms of CPU time
 */
#include "frames.h"

#define FUNCTION(name, body)                                                           \
	".globl " name "\n.type " name ", @function\n" name ":\n.cfi_startproc\n" body \
	"\nret\n.cfi_endproc\n.size " name ", . - " name "\n"
#define LABEL(name) ".globl " name "\n.type " name ", @function\n" name ":\n"
#define PUSH "push %rbx\n.cfi_adjust_cfa_offset 8\n"
#define POP "pop %rbx\n.cfi_adjust_cfa_offset -8\n"

/* Depending on the kernel, one of the nops becomes a call. Two others are executed out of line. */
__asm__(".text\n" FUNCTION("short_nop", ".byte 15, 31, 68, 0, 0")
		FUNCTION("long_nop", ".byte 102, 46, 15, 31, 132, 0, 0, 0, 0, 0")
			FUNCTION("moves", "mov %rdi, %rax") FUNCTION("calls", "call *%rdi"));
__asm__(FUNCTION("one_round", PUSH "call short_nop\ncall long_nop\ncall moves\n" LABEL(
				      "after") "lea empty(%rip), %rdi\ncall calls\n" POP)
		FUNCTION("empty", ""));
/* Every stack in a round has the return address in_main. */
__asm__(FUNCTION("enter", PUSH "call rounds\n" LABEL("in_main") POP));

void one_round(void);
void enter(long count);
void rounds(long count);

void rounds(long count)
{
	for (long i = 0; count ? i < count : i % 256 || cpu_ms() < 300; i++)
		one_round();
}

int main(int argc, char **argv)
{
	enter(argc > 1 ? strtol(argv[1], NULL, 10) : 0);
	return 0;
}
