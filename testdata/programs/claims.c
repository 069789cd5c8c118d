/*
 * claims NAME: calls one of five functions with the same code and different CFI.
 *
 *   sound        is described truly
 *   short_frame  claims a frame 8 bytes short, for one instruction
 *   forgets_fp   does not say where it saved the frame pointer, which three instructions need
 *   false_root   claims to have no caller, for one instruction
 *   bare         has no CFI
 */
#include <stdlib.h>
#include <string.h>

#define BEGIN(name) ".text\n.globl " #name "\n.type " #name ", %function\n.p2align 4\n" #name ":\n"
#define END(name) ".size " #name ", . - " #name "\n"

/* clang-format off */
#ifdef __aarch64__
#define FP "x29"
#define RA "x30"
#define CODE(pushed, opened, closed, popped)                                                   \
	"str x29, [sp, -16]!\n" pushed "mov x29, 1\n" "sub sp, sp, 16\n" opened                \
	"add sp, sp, 16\n" closed "ldr x29, [sp], 16\n" popped "ret\n"
#define AT_ENTRY "0"
#else
#define FP "rbp"
#define RA "rip"
#define CODE(pushed, opened, closed, popped)                                                   \
	"push %rbp\n" pushed "mov $1, %ebp\n" "sub $16, %rsp\n" opened                         \
	"add $16, %rsp\n" closed "pop %rbp\n" popped "ret\n"
#define AT_ENTRY "8"
#endif

#define SAVED ".cfi_offset " FP ", -16\n"
#define DESCRIBED(name, saved, opened)                                                         \
	BEGIN(name) ".cfi_startproc\n"                                                         \
	CODE(".cfi_def_cfa_offset 16\n" saved,                                                 \
	     ".cfi_remember_state\n" opened,                                                   \
	     ".cfi_restore_state\n",                                                           \
	     ".cfi_def_cfa_offset " AT_ENTRY "\n.cfi_restore " FP "\n")                        \
	".cfi_endproc\n" END(name)

__asm__(DESCRIBED(sound, SAVED, ".cfi_def_cfa_offset 32\n"));
__asm__(DESCRIBED(short_frame, SAVED, ".cfi_def_cfa_offset 24\n"));
__asm__(DESCRIBED(forgets_fp, "", ".cfi_def_cfa_offset 32\n"));
__asm__(DESCRIBED(false_root, SAVED, ".cfi_undefined " RA "\n"));
__asm__(BEGIN(bare) CODE("", "", "", "") END(bare));
/* clang-format on */

void sound(void), short_frame(void), forgets_fp(void), false_root(void), bare(void);

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} functions[] = {
		{ "sound", sound },
		{ "short_frame", short_frame },
		{ "forgets_fp", forgets_fp },
		{ "false_root", false_root },
		{ "bare", bare },
	};

	for (size_t i = 0; argc > 1 && i < sizeof(functions) / sizeof(*functions); i++) {
		if (strcmp(argv[1], functions[i].name) == 0) {
			functions[i].run();
			exit(0); /* as in flows.c */
		}
	}
	return 2;
}
