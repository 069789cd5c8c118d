/* Usage: glibc ROUNDS. Runs glibc's assembly: big numbers, strings, vectors and jumps. */
#include <math.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

typedef double doubles __attribute__((vector_size(32)));
typedef long pointers __attribute__((vector_size(16)));

/* libmvec's sincos for AVX takes its pointers in four registers of two each. */
void vector_sincos(doubles x, pointers sines_low, pointers sines_high, pointers cosines_low,
		   pointers cosines_high) __asm__("_ZGVcN4vvv_sincos");

static ucontext_t first, second;
static char text[2048], copy[2048], stack[1 << 16];
static volatile long double sink;

static void coroutine(void)
{
	for (;;)
		swapcontext(&second, &first);
}

static __attribute__((target("avx"))) void run_vectors(void)
{
	static double result;
	const pointers to = { (long)&result, (long)&result };

	vector_sincos((doubles){ 1, 2, 3, 4 }, to, to, to, to);
}

static void run_round(void)
{
	static jmp_buf buffer;

	snprintf(text, sizeof(text), "%.40Le %.60f", 1.234567e900L, 1e-50);
	sink = strtold(text, NULL) + expl(sink) + logl(2.5L + sink) + fmodl(1e9L, 7 + sink);
	sink = 0;
	for (size_t size = 1; size < sizeof(text); size *= 3) {
		memset(text, 'a', size);
		memmove(copy + 1, text, size);
		sink += strlen(text) + (strcasecmp(text, copy + 1) > 0) +
			(memcmp(text, copy, size) > 0) + (strrchr(text, 'b') != NULL) +
			(strstr(text, "ab") != NULL) + strspn(text, "ab");
	}
	sink = 0;
	run_vectors();
	swapcontext(&first, &second);
	if (!setjmp(buffer))
		longjmp(buffer, 1);
}

int main(int argc, char **argv)
{
	getcontext(&second);
	second.uc_stack = (stack_t){ .ss_sp = stack, .ss_size = sizeof(stack) };
	makecontext(&second, coroutine, 0);
	for (long rounds = argc > 1 ? strtol(argv[1], NULL, 10) : 1; rounds > 0; rounds--)
		run_round();
	return 0;
}
