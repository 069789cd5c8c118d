/*
 * Leaks known amounts from known call paths, and frees the rest: leaky [PLUGIN]
 * PLUGIN is a library made from plugin.c.
 */
#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>

#include "frames.h"

static void *volatile block;
static volatile size_t too_much = SIZE_MAX / 2;

FRAME void leak(size_t bytes)
{
	block = malloc(bytes);
}

FRAME void thrice(void)
{
	for (volatile int i = 0; i < 3; i++)
		leak(1000);
}

FRAME void descend(int depth, size_t bytes)
{
	if (depth > 1)
		descend(depth - 1, bytes);
	else
		leak(bytes);
	STAY;
}

FRAME void zeroed(void)
{
	block = calloc(11, 100);
}

FRAME void grown(void)
{
	leak(10);
	block = realloc(block, 400000);
}

FRAME void not_grown(void)
{
	leak(1200);
	block = realloc(block, too_much);
}

FRAME void aligned(size_t alignment, size_t bytes)
{
	void *result;

	block = posix_memalign(&result, alignment, bytes) ? NULL : result;
}

FRAME void aligned_by_c11(void)
{
	block = aligned_alloc(256, 1536);
}

FRAME void tidy(void)
{
	block = NULL;
	block = realloc(block, 50);
	block = realloc(block, 500000);
	free(block);
	aligned(8, 60);
	free(block);
	aligned(4096, 70);
	free(block);
	aligned(3, 80);
	leak(too_much);
	leak(90);
	block = realloc(block, 0);
}

FRAME void *in_thread(void *unused)
{
	leak(6000);
	STAY;
	return unused;
}

FRAME void in_plugin(void)
{
	leak(7000);
	STAY;
}

int main(int argc, char **argv)
{
	pthread_t thread;

	thrice();
	descend(20, 5000);
	descend(600, 9000);
	zeroed();
	grown();
	not_grown();
	aligned(8, 1300);
	aligned(4096, 1400);
	aligned_by_c11();
	tidy();
	if (pthread_create(&thread, NULL, in_thread, NULL) || pthread_join(thread, NULL))
		return 1;
	if (argc > 1)
		(*(void (**)(void (*)(void)))dlsym(dlopen(argv[1], RTLD_NOW), "entry"))(in_plugin);
	return 0;
}
