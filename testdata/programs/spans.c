/*
 * With -DTRACER, a tracing library by both conventions. With -DPROGRAM, one that uses it:
 * `spans [LIBRARY]` says "ready" and waits for a line. Then two threads call `point` in each state
 * of their records, each time from a function of that name. With -DPAD, TLS is too large to be
 * static.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#ifdef TRACER
#ifdef PAD
__thread char padding[1 << 16] = { 1 };
#endif
__thread char before[24] = { 1 };
__thread void *otel_thread_ctx_v1, *elastic_apm_profiling_correlation_tls_v1;

#ifndef IMPORTED
void attach(void *otel, void *elastic)
{
	otel_thread_ctx_v1 = otel;
	elastic_apm_profiling_correlation_tls_v1 = elastic;
}
#endif
#endif

#ifdef PROGRAM
#ifdef IMPORTED
extern __thread void *otel_thread_ctx_v1, *elastic_apm_profiling_correlation_tls_v1;

static void attach(void *otel, void *elastic)
{
	otel_thread_ctx_v1 = otel;
	elastic_apm_profiling_correlation_tls_v1 = elastic;
}
#elif !defined(OPENS)
void attach(void *otel, void *elastic);
#endif

static void (*set)(void *otel, void *elastic);

__attribute__((noinline)) void point(void)
{
	__asm__ volatile("" ::: "memory");
}

#define STATE(name)                                   \
	__attribute__((noipa)) static void name(void) \
	{                                             \
		point();                              \
		__asm__ volatile("");                 \
	}

STATE(untouched)
STATE(in_otel)
STATE(changing_otel)
STATE(in_elastic)
STATE(changing_elastic)
STATE(no_trace)
STATE(detached)

/* The bytes of the IDs count up from `first`. */
static void *run(void *first)
{
	unsigned char otel[28] = { [24] = 1 }, elastic[37] = { 1, 0, 1, 1, 1 };

	for (int i = 0; i < 32; i++)
		elastic[5 + i] = (long)first + i;
	memcpy(otel, elastic + 5, 24);
	untouched();
	set(otel, NULL);
	in_otel();
	otel[24] = 0;
	changing_otel();
	set(NULL, elastic);
	in_elastic();
	elastic[2] = 0;
	changing_elastic();
	elastic[2] = 1;
	elastic[3] = 0;
	no_trace();
	set(NULL, NULL);
	detached();
	return NULL;
}

static void *run_new(void *first)
{
#if defined(__x86_64__) && !defined(__GLIBC__)
	/* musl links a thread to the others only after clone has returned. This holds that moment.
	 */
	void *volatile *self = (void *)pthread_self(), *previous, *next;

	while (!(previous = self[2]) || !(next = self[3]))
		usleep(100);
	/* Its creator then still reads them. */
	while (((void *volatile *)previous)[3] != self)
		usleep(100);
	self[2] = self[3] = NULL;
	run(first);
	self[2] = previous;
	self[3] = next;
	return NULL;
#else
	return run(first);
#endif
}

static void await_line(void)
{
	puts("ready");
	fflush(stdout);
	getchar();
	/* On aarch64 the kernel learns the first thread's pointer when that is switched out. */
	usleep(1000);
}

int main(int argc, char **argv)
{
	pthread_t thread;

#ifdef OPENS
	await_line();
	set = dlsym(dlopen(argv[argc - 1], RTLD_NOW), "attach");
#else
	set = attach;
#endif
	await_line();
	run((void *)0xa0);
	return pthread_create(&thread, NULL, run_new, (void *)0x10) || pthread_join(thread, NULL);
}
#endif
