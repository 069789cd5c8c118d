/*
 * calls OBJECT PIN_DIR: takes its own stack through calls.bpf.o, and compares it with what
 * backtrace(3) gives. Its files must be loaded. Prints the name of each group of checks that holds,
 * and stops at the first check that does not.
 */
#include <alloca.h>
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <err.h>
#include <errno.h>
#include <execinfo.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include "calls.h"

#define CHECK(condition) check(condition, __LINE__, #condition)
#define USER BPF_F_USER_STACK
#define UNTOUCHED 0x5a
/* syscall(3) and its caller, which has other addresses when it calls backtrace. */
#define INNER 2

static struct bpf_object *object;
static struct request *request;
static union bpf_attr test_run;
/* The stack of the last request, from frame INNER on. */
static __u64 expected[STACK_WORDS];
static long depth;

static void check(bool holds, int line, const char *text)
{
	if (!holds)
		errx(1, "line %d: %s fails; the result was %lld, and the depth %ld", line, text,
		     request->result, depth);
}

static int map(const char *name)
{
	return bpf_object__find_map_fd_by_name(object, name);
}

/* Runs the program `spare` bytes above the address `floor`, or else that many further down. */
static __attribute__((noinline)) void run(const char *floor, size_t spare)
{
	void *frames[STACK_WORDS];
	char *room = alloca(16);

	depth = backtrace(frames, STACK_WORDS - 1) + 1;
	memset(expected, 0, sizeof(expected));
	for (long i = INNER; i < depth; i++)
		expected[i] = (uintptr_t)frames[i - 1];
	memset(request->buffer, UNTOUCHED, sizeof(request->buffer));
	room = alloca(floor ? room - floor - spare : spare);
	__asm__ volatile("" : : "r"(room));
	if (syscall(SYS_bpf, BPF_PROG_TEST_RUN, &test_run, sizeof(test_run)) ||
	    test_run.test.retval)
		err(1, "cannot run the program");
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static __attribute__((noinline)) void descend(int levels)
{
	if (levels)
		descend(levels - 1);
	else
		run(NULL, 24 * depth);
	__asm__ volatile("");
}

static __attribute__((noinline)) long ask(enum call call, __u64 flags, size_t size, int levels)
{
	*request = (struct request){ .call = call, .flags = flags, .size = size };
	descend(levels);
	return request->result;
}

/* Are the words the last request's stack without `skip` frames, and then zeros? */
static bool is_stack(const __u64 *words, long count, long skip)
{
	for (long i = 0; i < count; i++) {
		long frame = i + skip;

		if (frame < INNER ? !words[i] : words[i] != (frame < depth ? expected[frame] : 0))
			return false;
	}
	return true;
}

static bool has_stack(const char *name, long words, long id, long skip)
{
	__u64 value[STACK_WORDS];

	return id >= 0 && bpf_map_lookup_elem(map(name), &(__u32){ id }, value) == 0 &&
	       is_stack(value, words, skip);
}

static void depths(void)
{
	/* A shallow stack after a deep one must not keep its frames. */
	for (int i = 0; i < 60; i++) {
		int levels = i % 2 ? i : 6 * i;
		long bytes = ask(GET_STACK, USER, sizeof(request->buffer), levels), id;

		CHECK(bytes == 8 * depth && is_stack(request->buffer, STACK_WORDS, 0));
		id = ask(GET_STACKID, USER, 0, levels);
		CHECK(has_stack("stacks", STACK_WORDS, id, 0));
	}
}

static void sizes(void)
{
	for (long words = 0; words < 40; words++) {
		long bytes = ask(GET_STACK, USER, 8 * words, 20);

		CHECK(bytes == 8 * (words < depth ? words : depth));
		CHECK(is_stack(request->buffer, words, 0));
		CHECK(*(char *)&request->buffer[words] == UNTOUCHED);
	}
}

static void skips(void)
{
	for (long skip = 0; skip < 40; skip++) {
		long bytes = ask(GET_STACK, USER | skip, 80, 20), left = depth - skip, id;

		CHECK(bytes == (left < 0 ? -EFAULT : left < 10 ? 8 * left : 80));
		CHECK(is_stack(request->buffer, 10, skip));
		id = ask(GET_STACKID, USER | skip, 0, 20);
		CHECK(left > 0 ? has_stack("stacks", STACK_WORDS, id, skip) : id == -EFAULT);
	}
}

static void refusals(void)
{
	CHECK(ask(GET_STACK, USER, 12, 0) == -EINVAL && !request->buffer[0]);
	CHECK(ask(GET_STACK, USER | 1 << 20, 80, 0) == -EINVAL && !request->buffer[0]);
	CHECK(ask(GET_STACKID, USER | 1 << 20, 0, 0) == -EINVAL);
	CHECK(ask(GET_STACKID, USER | BPF_F_USER_BUILD_ID, 0, 0) == -EINVAL);
}

static void kernel_stacks(void)
{
	/* The first two frames are in the program, at different calls. */
	long bytes = ask(KERNELS_GET_STACK, 2, sizeof(request->buffer), 0), id;
	__u64 kernels[STACK_WORDS], value[STACK_WORDS];

	memcpy(kernels, request->buffer, sizeof(kernels));
	CHECK(bytes > 0 && ask(GET_STACK, 2, sizeof(kernels), 0) == bytes);
	CHECK(memcmp(request->buffer, kernels, sizeof(kernels)) == 0);
	id = ask(GET_STACKID, 2, 0, 0);
	CHECK(id >= 0 && bpf_map_lookup_elem(map("stacks"), &(__u32){ id }, value) == 0);
	CHECK(memcmp(value, kernels, sizeof(kernels)) == 0);
}

/* Each round puts a stack that is a little different where the last one's went. */
static void collisions(void)
{
	const __u64 flags = USER | BPF_F_FAST_STACK_CMP | BPF_F_REUSE_STACKID;
	__u64 value[STACK_WORDS];
	long last = -1;

	for (volatile int round = 0; round < 9; round++) {
		long id = ask(GET_STACKID, flags, 0, 30);

		if (round == 8) {
			CHECK(id == -EEXIST);
			break;
		}
		CHECK(has_stack("stacks", STACK_WORDS, id, 0) && (id == last) == (round % 2));
		last = id;
		if (round % 2) {
			const long changed[] = { 0, depth / 2, depth - 1, depth };

			CHECK(bpf_map_lookup_elem(map("stacks"), &(__u32){ id }, value) == 0);
			value[changed[round / 2]] ^= 1;
			CHECK(bpf_map_update_elem(map("stacks"), &(__u32){ id }, value, 0) == 0);
		}
	}
}

static void a_small_map(void)
{
	long id = ask(GET_SHORT_STACKID, USER, 0, 10);

	CHECK(has_stack("short_stacks", SHORT_WORDS, id, 0));
	CHECK(ask(GET_SHORT_STACKID, USER, 0, 11) == id);
	CHECK(has_stack("short_stacks", SHORT_WORDS, ask(GET_SHORT_STACKID, USER | 1, 0, 10), 1));
	CHECK(ask(GET_SHORT_STACKID, USER | 2, 0, 10) == -ENOMEM);
	CHECK(bpf_map_delete_elem(map("short_stacks"), &(__u32){ id }) == 0);
	CHECK(has_stack("short_stacks", SHORT_WORDS, ask(GET_SHORT_STACKID, USER | 2, 0, 10), 2));
}

static void trace_ids(void)
{
	static struct deltac_trace trace;

	for (int levels = 50; levels >= 0; levels -= 25) {
		long id = ask(TRACE_ID, 0, 0, levels);

		CHECK(id >= 0 && bpf_map_lookup_elem(map("traces"), &(__u32){ id }, &trace) == 0);
		CHECK(trace.end == DELTAC_END_ROOT && trace.depth == depth);
		for (long i = INNER; i < STACK_WORDS; i++) {
			CHECK(trace.frames[i].address % 4096 == expected[i] % 4096);
			CHECK(!trace.frames[i].file == (i >= depth));
		}
	}
}

static char *own_stack;

static void at_the_edges(void)
{
	for (size_t spare = 64; spare < 600; spare += 16) {
		*request = (struct request){ .flags = USER, .size = 8 * 4 };
		run(own_stack, spare);
		CHECK(request->result == 8 * 4 && is_stack(request->buffer, 4, 0));
	}
}

/* The frames lie at both ends of a stack that has no readable page beside it. */
static void page_edges(void)
{
	const size_t page = getpagesize(), size = 16 * page;
	static ucontext_t inside, outside;

	own_stack = mmap(NULL, size + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	CHECK(own_stack != MAP_FAILED && getcontext(&inside) == 0);
	own_stack += page;
	CHECK(mprotect(own_stack, size, PROT_READ | PROT_WRITE) == 0);
	inside.uc_stack = (stack_t){ .ss_sp = own_stack, .ss_size = size };
	inside.uc_link = &outside;
	makecontext(&inside, at_the_edges, 0);
	CHECK(swapcontext(&outside, &inside) == 0);
}

#define GROUP(checks) (checks(), puts(#checks))

int main(int argc, char **argv)
{
	LIBBPF_OPTS(bpf_object_open_opts, options, .pin_root_path = argv[argc - 1]);

	if (argc != 3)
		errx(2, "usage: calls OBJECT PIN_DIR");
	object = bpf_object__open_file(argv[1], &options);
	if (!object || bpf_object__load(object) != 0)
		err(1, "%s", argv[1]);
	test_run.test.prog_fd = bpf_program__fd(bpf_object__next_program(object, NULL));
	request = mmap(NULL, sizeof(*request), PROT_READ | PROT_WRITE, MAP_SHARED, map("requests"),
		       0);
	if (request == MAP_FAILED)
		err(1, "cannot map the request");
	GROUP(depths);
	GROUP(sizes);
	GROUP(skips);
	GROUP(refusals);
	GROUP(kernel_stacks);
	GROUP(collisions);
	GROUP(a_small_map);
	GROUP(trace_ids);
	GROUP(page_edges);
	return 0;
}
