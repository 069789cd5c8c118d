/*
 * Calls functions whose first instructions uprobes treat each in its own way, on x86-64:
 *
 *   probes ROUNDS       with 0, for 200 ms of CPU time
 */
#include "frames.h"

#define FUNCTION(name, body)                                                           \
	".globl " name "\n.type " name ", @function\n" name ":\n.cfi_startproc\n" body \
	"\nret\n.cfi_endproc\n.size " name ", . - " name "\n"
#define LABEL(name) ".globl " name "\n.type " name ", @function\n" name ":\n"
#define PUSH "push %rbx\n.cfi_adjust_cfa_offset 8\n"
#define POP "pop %rbx\n.cfi_adjust_cfa_offset -8\n"
#define PUSH_R12 "push %r12\n.cfi_adjust_cfa_offset 8\n"
#define POP_R12 "pop %r12\n.cfi_adjust_cfa_offset -8\n"

/* Depending on the kernel, one of the nops becomes a call. Two others are executed out of line. */
__asm__(".text\n" FUNCTION("short_nop", ".byte 15, 31, 68, 0, 0")
		FUNCTION("long_nop", ".byte 102, 46, 15, 31, 132, 0, 0, 0, 0, 0")
			FUNCTION("moves", "mov %rdi, %rax") FUNCTION("calls", "call *%rdi"));
/* The kernel emulates these. */
__asm__(FUNCTION("pushes", PUSH POP));
__asm__(FUNCTION("pushes_r12", PUSH_R12 POP_R12));
__asm__(FUNCTION("calls_leaf", "call leaf") FUNCTION("leaf", ""));

#define FIRST_CALLS "call short_nop\ncall long_nop\ncall moves\n"
#define LAST_CALLS \
	"lea empty(%rip), %rdi\ncall calls\ncall pushes\ncall pushes_r12\ncall calls_leaf\n"
__asm__(FUNCTION("one_round", PUSH FIRST_CALLS LABEL("after") LAST_CALLS POP));
__asm__(FUNCTION("empty", ""));
/* Every stack in a round has the return address in_main. */
__asm__(FUNCTION("enter", PUSH "call rounds\n" LABEL("in_main") POP));

void one_round(void);
void enter(long count);
void rounds(long count);

void rounds(long count)
{
	for (long i = 0; count ? i < count : i % 256 || cpu_ms() < 200; i++)
		one_round();
}

int main(int argc, char **argv)
{
	long count = argc > 1 ? strtol(argv[1], NULL, 10) : 0;

	/* At a probe's first hits the kernel maps its pages and rewrites the code. */
	if (!count)
		rounds(4);
	enter(count);
	return 0;
}
