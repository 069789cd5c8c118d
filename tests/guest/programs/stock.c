/*
 * stock OBJECT [PROGRAM]: a tool for `deltac wrap`. It runs the programs of stock.bpf.o, and
 * prints for each of their user stacks whether it is what backtrace(3) gives, and other facts that
 * wrapping must not change.
 */
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <err.h>
#include <execinfo.h>
#include <stdint.h>
#include <string.h>
#include <unistd.h>

#include "stock.h"

static struct bpf_object *object;
static void *expected[STOCK_FRAMES];
static int depth;

static int map(const char *name)
{
	return bpf_object__find_map_fd_by_name(object, name);
}

static struct bpf_program *program(const char *name)
{
	return bpf_object__find_program_by_name(object, name);
}

static __attribute__((noinline)) void run(const char *name)
{
	LIBBPF_OPTS(bpf_test_run_opts, options);

	depth = backtrace(expected, STOCK_FRAMES);
	if (bpf_prog_test_run_opts(bpf_program__fd(program(name)), &options) != 0)
		err(1, "cannot run %s", name);
}

static int length_of(const __u64 *stack)
{
	int length = 0;

	while (length < STOCK_FRAMES && stack[length])
		length++;
	return length;
}

/* The frames in libbpf and up to `main` are not the same in each run. */
static void print_stack(const char *name, const __u64 *stack)
{
	int length = length_of(stack);
	bool is_whole = length > depth;

	for (int i = 1; is_whole && i < depth - 1; i++)
		is_whole = stack[length - i] == (uintptr_t)expected[depth - i];
	printf("%s: %s\n", name, is_whole ? "whole" : length ? "cut" : "none");
}

static const __u64 *look_up(const char *name, __s64 id)
{
	static __u64 stack[STOCK_FRAMES];

	if (bpf_map_lookup_elem(map(name), &(__u32){ id }, stack) != 0)
		memset(stack, 0, sizeof(stack));
	return stack;
}

/* Lists and deletes all its stacks, and returns how many that were. */
static int drain(const char *name)
{
	__u32 keys[16];
	int count = 0;

	while (count < 16 &&
	       bpf_map_get_next_key(map(name), count ? &keys[count - 1] : NULL, &keys[count]) == 0)
		count++;
	for (int i = 0; i < count; i++)
		if (bpf_map_delete_elem(map(name), &keys[i]) != 0)
			err(1, "cannot delete a stack");
	return bpf_map_get_next_key(map(name), NULL, keys) == 0 ? -1 : count;
}

/* The kernel's list of the program's source lines begins with its own. */
static void print_first_line(const char *name)
{
	__u32 line[4] = { 0 };
	static char text[1 << 16];
	struct bpf_prog_info info = { 0 };
	struct {
		char *data;
		__u32 size, id;
	} btf = { text, sizeof(text), 0 };
	const __u32 *header = (const __u32 *)text;

	info.line_info = (uintptr_t)line;
	info.nr_line_info = 1;
	info.line_info_rec_size = sizeof(line);
	if (bpf_obj_get_info_by_fd(bpf_program__fd(program(name)), &info,
				   &(__u32){ sizeof(info) }) ||
	    bpf_obj_get_info_by_fd(bpf_btf_get_fd_by_id(info.btf_id), &btf,
				   &(__u32){ sizeof(btf) }))
		err(1, "cannot read the lines");
	printf("%s: %s\n", info.name, text + header[1] + header[4] + line[2]);
}

int main(int argc, char **argv)
{
	struct results results = { .flags = BPF_F_USER_STACK };
	struct bpf_stack_build_id frame = { 0 };
	const char *other_map = argc > 2 && strcmp(argv[2], "crowded") == 0 ? "tiny" : "first";
	const __u32 zero = 0;

	if (argc < 2 || !(object = bpf_object__open(argv[1])))
		errx(2, "usage: stock OBJECT [crowded|large|distant]");
	if (argc > 2)
		bpf_program__set_autoload(program(argv[2]), true);
	if (bpf_object__load(object) != 0 || bpf_map_update_elem(map(".bss"), &zero, &results, 0))
		err(1, "cannot load");
	run(argc > 2 ? argv[2] : "tail_calling");
	run("various");
	bpf_map_lookup_elem(map(".bss"), &zero, &results);
	print_stack(argc > 2 ? argv[2] : "tail call",
		    look_up(other_map, argc > 2 ? results.other_id : results.tail_called_id));
	print_stack("first map", look_up("first", results.first_id));
	print_stack("second map", look_up("second", results.second_id));
	print_stack("callback", look_up("second", results.looped_id));
	print_stack("buffer", results.stack);
	printf("its size: %d\n", results.bytes == 8LL * length_of(results.stack));
	printf("kernel frames: %d %lld\n", length_of(look_up("first", results.kernel_id)),
	       results.kernel_bytes / 8);
	bpf_map_lookup_elem(map("build_ids"), &(__u32){ results.build_ids_id }, &frame);
	printf("build ID: %d\n", frame.status == BPF_STACK_BUILD_ID_VALID);
	printf("parent: %d\n", results.parent > 0);
	printf("stacks in the first map: %d\n", drain("first"));
	print_stack("after deleting", look_up("first", results.first_id));
	print_stack("the second map's", look_up("second", results.second_id));
	print_first_line("various");
	return 0;
}
