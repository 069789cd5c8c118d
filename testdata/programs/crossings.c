/*
 * Stacks that an unwinder cannot follow by sp and fp alone, for x86-64 and aarch64.
 * `crossings SCENE` prints "ready" and then loops in forever(), which changes no register.
 *
 *   kept        the CFA is in a scratch register, two calls above the leaf
 *   kept-ra     so is the return address
 *   clobbered   a callee has put a number in that register
 *   stale       or the address of a frame that has long returned
 *   lower       calls from a low stack onto the thread's own, under a CIE marked "S"
 *   unmarked    the same rules under a plain CIE
 *   saved-sp    the same with the old sp in a callee-saved register, as OCaml has it
 *   loop        a marked frame that is its own caller
 *   coroutine   a first frame from makecontext
 *   planted     one made as Boost.Context does
 *   damaged     one whose return address is the start of an ordinary function
 *   false-cfi   in forever's return address is a pointer into the middle of a function
 *   false-entry or to a function's start
 *   pushed      a call that is made by setting the return address and jumping
 *   handler     forever is itself a signal handler
 *   context     or is what makecontext starts
 *   generated   anonymous code with a frame pointer has set a return address that follows no call
 *   vfork       waits in clone for a child that shares its memory, and does not loop
 */
#include <err.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <ucontext.h>

#include "frames.h"

#define STACK_BYTES 65536
#define FUNCTION(name, body)                                                                       \
	__asm__(".text; .p2align 4; .globl " #name "; .type " #name ", %function;" #name ": " body \
		"; .size " #name ", . - " #name)
#define DESCRIBED(name, body) FUNCTION(name, ".cfi_startproc; " body "; .cfi_endproc")

typedef void callee(void *);

callee forever, relay, clobber;
/* Each of these calls function(argument). */
void cfa_in_register(callee *function, void *argument);
void ra_in_register(callee *function, void *argument);
/* And these call function(old stack), on a stack with that top. */
void marked(callee *function, void *top);
void unmarked(callee *function, void *top);
void saved_sp(callee *function, void *top);
void looping(callee *function, void *top);
/* Stores a trampoline's address in *slot. */
void plant(void *slot);
/* Enters the function on a stack with that top, with this return address. */
void enter(callee *function, void *top, void *return_address);
/* Goes to forever, whose rule then takes this word for its return address. */
void mislead(const char *word);
/* Each calls the function by a jump. The second is to be copied, up to its end. */
void by_jump(callee *function);
extern const char unexplained[], unexplained_end[], in_bystander[];

#ifdef __x86_64__
#define SWITCH                                                                  \
	"mov %rdi, %rax; mov %rsp, %rdi; and $-16, %rsi; mov %rsp, -264(%rsi);" \
	"lea -272(%rsi), %rsp; .cfi_escape 0x0f, 5, 0x77, 8, 0x06, 0x23, 8; call *%rax; ud2"
DESCRIBED(forever, "1: jmp 1b");
DESCRIBED(relay, "push %rcx; .cfi_def_cfa_offset 16; call forever; ud2");
DESCRIBED(clobber, "mov %rdi, %rax; jmp relay");
DESCRIBED(cfa_in_register, "mov %rsp, %rax; .cfi_def_cfa_register %rax; sub $200, %rsp;"
			   "and $-64, %rsp; xchg %rdi, %rsi; call *%rsi; ud2");
DESCRIBED(ra_in_register, "pop %r11; .cfi_def_cfa_offset 0; .cfi_register %rip, %r11;"
			  "call *%rdi; ud2");
DESCRIBED(marked, ".cfi_signal_frame;" SWITCH);
DESCRIBED(unmarked, SWITCH);
DESCRIBED(saved_sp, "mov %rdi, %rax; mov %rsp, %r13; .cfi_def_cfa_register %r13;"
		    "lea -256(%rsi), %rsp; and $-16, %rsp; call *%rax; ud2");
/* Two frames that return to its own call, each with the other's address in its slot. */
DESCRIBED(looping, ".cfi_signal_frame; sub $72, %rsp; lea 1f(%rip), %rax; lea 24(%rsp), %rcx;"
		   "mov %rax, (%rcx); lea 48(%rsp), %rdx; mov %rax, (%rdx);"
		   "mov %rdx, 8(%rsp); mov %rdx, 16(%rcx); mov %rcx, 16(%rdx);"
		   ".cfi_escape 0x0f, 5, 0x77, 8, 0x06, 0x23, 8; call *%rdi; 1: ud2");
FUNCTION(plant, "lea 1f(%rip), %rcx; mov %rcx, (%rdi); ret; push %rbp; jmp *%rbx;"
		"1: xor %edi, %edi; call _exit@plt; hlt; .fill 8, 1, 0xf4");
FUNCTION(enter, "mov %rsi, %rsp; xor %ebp, %ebp; push %rdx; jmp *%rdi");
DESCRIBED(mislead, "push %rdi; jmp forever");
DESCRIBED(bystander, "push %rbp; .cfi_def_cfa_offset 16; mov %rdi, %rax; in_bystander: ud2");
DESCRIBED(by_jump, "push %rbp; .cfi_def_cfa_offset 16; .cfi_offset %rbp, -16; mov %rsp, %rbp;"
		   ".cfi_def_cfa_register %rbp; lea 1f(%rip), %rax; push %rax; jmp *%rdi;"
		   ".p2align 4; 1: ud2");
FUNCTION(unexplained, "push %rbp; mov %rsp, %rbp; lea 1f(%rip), %rax; push %rax; jmp *%rdi;"
		      ".fill 4, 3, 0xf88948; 1: ud2; unexplained_end:");
#else
#define SWITCH                                                                   \
	"stp x29, x30, [sp, -16]!; .cfi_def_cfa_offset 16; .cfi_offset x30, -8;" \
	"mov x2, x0; mov x0, sp; sub sp, x1, 256; str x0, [sp, 8];"              \
	".cfi_escape 0x0f, 5, 0x8f, 8, 0x06, 0x23, 16; blr x2; brk 0"
#define SAVE_LINK "str x30, [sp, -16]!; .cfi_def_cfa_offset 16; .cfi_offset x30, -16;"
DESCRIBED(forever, "1: b 1b");
DESCRIBED(relay, SAVE_LINK "bl forever; brk 0");
DESCRIBED(clobber, "mov x9, x0; b relay");
DESCRIBED(cfa_in_register, SAVE_LINK "mov x9, sp; .cfi_def_cfa_register x9; sub sp, sp, 208;"
				     "mov x2, x0; mov x0, x1; blr x2; brk 0");
DESCRIBED(ra_in_register, "mov x15, x30; .cfi_register x30, x15; blr x0; brk 0");
DESCRIBED(marked, ".cfi_signal_frame;" SWITCH);
DESCRIBED(unmarked, SWITCH);
DESCRIBED(saved_sp, SAVE_LINK "mov x19, sp; .cfi_def_cfa_register x19; sub sp, x1, 256;"
			      "blr x0; brk 0");
DESCRIBED(looping, ".cfi_signal_frame; sub sp, sp, 96; adr x2, 1f; add x3, sp, 16; add x4, sp, 48;"
		   "str x2, [x3, 8]; str x2, [x4, 8]; str x4, [sp, 8]; str x4, [x3, 24];"
		   "str x3, [x4, 24]; .cfi_escape 0x0f, 5, 0x8f, 8, 0x06, 0x23, 16;"
		   ".cfi_offset x30, -8; blr x0; 1: brk 0");
FUNCTION(plant, "mov x2, x0; nop; adr x1, 1f; str x1, [x2]; ret; 1: mov x0, 0; bl _exit");
FUNCTION(enter, "mov sp, x1; mov x29, 0; mov x30, x2; br x0");
DESCRIBED(mislead, "mov x30, x0; b forever");
DESCRIBED(bystander, SAVE_LINK "mov x1, x0; in_bystander: brk 0");
DESCRIBED(by_jump, SAVE_LINK "adr x30, 1f; br x0; nop; 1: brk 0");
FUNCTION(unexplained, "stp x29, x30, [sp, -16]!; mov x29, sp; adr x30, 1f; br x0; mov x1, x0;"
		      "1: brk 0; unexplained_end:");
#endif

static _Alignas(16) char low_stack[STACK_BYTES];
static void (*cross_back)(callee *function, void *top);
static void *stale_address;

FRAME void body(void *unused)
{
	(void)unused;
	forever(NULL);
	STAY;
}

FRAME void managed(void *thread_stack)
{
	cross_back(forever, thread_stack);
	STAY;
}

FRAME void note_caller(void)
{
	stale_address = __builtin_return_address(0);
}

FRAME void bygone(void)
{
	note_caller();
	STAY;
}

FRAME void with_stale_frame(void)
{
	_Alignas(16) void *words[32];

	bygone();
	for (size_t i = 0; i < sizeof(words) / sizeof(*words); i++)
		words[i] = i < 8 ? stale_address : NULL;
	cfa_in_register(clobber, words);
	STAY;
}

FRAME void in_coroutine(callee *function)
{
	static ucontext_t context;

	getcontext(&context);
	context.uc_stack = (stack_t){ .ss_sp = low_stack, .ss_size = STACK_BYTES };
	makecontext(&context, (void (*)(void))function, 0);
	setcontext(&context);
}

FRAME void from_generated_code(void)
{
	const size_t size = unexplained_end - unexplained;
	char *code = mmap(NULL, size, PROT_READ | PROT_WRITE | PROT_EXEC,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	memcpy(code, unexplained, size);
	__builtin___clear_cache(code, code + size);
	((void (*)(callee *))code)(forever);
	STAY;
}

FRAME int wait_for_parent(void *unused)
{
	(void)unused;
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	say_ready();
	return pause();
}

int main(int argc, char **argv)
{
	const char *scene = argc == 2 ? argv[1] : "";
	char *top = low_stack + STACK_BYTES;
	void *trampoline;

	if (strcmp(scene, "vfork") == 0)
		return clone(wait_for_parent, top, CLONE_VM | CLONE_VFORK | SIGCHLD, NULL) < 0;
	say_ready();
	plant(&trampoline);
	cross_back = strcmp(scene, "lower") == 0      ? marked
		     : strcmp(scene, "unmarked") == 0 ? unmarked
		     : strcmp(scene, "saved-sp") == 0 ? saved_sp
						      : NULL;
	if (cross_back)
		marked(managed, top);
	else if (strcmp(scene, "kept") == 0)
		cfa_in_register(relay, NULL);
	else if (strcmp(scene, "kept-ra") == 0)
		ra_in_register(relay, NULL);
	else if (strcmp(scene, "clobbered") == 0)
		cfa_in_register(clobber, (void *)40);
	else if (strcmp(scene, "stale") == 0)
		with_stale_frame();
	else if (strcmp(scene, "loop") == 0)
		looping(forever, NULL);
	else if (strcmp(scene, "coroutine") == 0)
		in_coroutine(body);
	else if (strcmp(scene, "planted") == 0)
		enter(body, top, trampoline);
	else if (strcmp(scene, "damaged") == 0)
		enter(body, top, (void *)relay);
	else if (strcmp(scene, "false-cfi") == 0)
		mislead(in_bystander);
	else if (strcmp(scene, "false-entry") == 0)
		mislead((const char *)relay);
	else if (strcmp(scene, "pushed") == 0)
		by_jump(forever);
	else if (strcmp(scene, "handler") == 0 && signal(SIGUSR1, (void *)forever) != SIG_ERR)
		raise(SIGUSR1);
	else if (strcmp(scene, "context") == 0)
		in_coroutine(forever);
	else if (strcmp(scene, "generated") == 0)
		from_generated_code();
	errx(2, "usage: crossings SCENE");
}
