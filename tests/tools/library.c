/*
 * Calls libdeltac as its arguments say, through the installed header alone:
 *
 *	compile ELF | open BLOB | save BLOB | rows | pins DIR | load | unload ID
 *	private LAYOUT | bind OBJECT | enter ELF | add PID | remove PID | walk
 *	symbolizer FLAGS | file ELF | name ID:ADDRESS | frame ID:FRAME | starts
 *
 * PID 0 is this process. `walk` runs the bound library.bpf.o, and prints why the walk ended and
 * whether its frames are libgcc's. After `starts`, names come with their start and offset. A call
 * that fails prints its code and cause, and the next still runs.
 */
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <deltac.h>
#include <deltac/stack.h>
#include <execinfo.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static struct deltac_blob *blob;
static struct deltac_maps *maps;
static struct bpf_object *object;
static struct deltac_symbolizer *symbolizer;
static bool prints_starts;

static int print_row(void *context, __u64 start, __u64 end, const struct deltac_rule *rule)
{
	char text[256];

	(void)context;
	deltac_rule_format(deltac_blob_machine(blob), rule, text, sizeof(text));
	printf("0x%llx 0x%llx %s\n", start, end, text);
	return 0;
}

static bool replace_blob(struct deltac_blob *made)
{
	deltac_blob_free(blob);
	blob = made;
	return blob;
}

static __attribute__((noinline)) bool walk(void)
{
	static struct deltac_stack stack;
	LIBBPF_OPTS(bpf_test_run_opts, run);
	struct bpf_program *program = bpf_object__next_program(object, NULL);
	void *truth[DELTAC_MAX_FRAMES];
	int callers = backtrace(truth, DELTAC_MAX_FRAMES);
	void **first = truth;
	bool is_same;

	/* AddressSanitizer adds a frame of its own. */
	for (; callers && *first != __builtin_return_address(0); first++)
		callers--;
	if ((bpf_program__fd(program) < 0 && bpf_object__load(object)) ||
	    bpf_prog_test_run_opts(bpf_program__fd(program), &run) ||
	    bpf_map_lookup_elem(bpf_object__find_map_fd_by_name(object, "stacks"), &(__u32){ 0 },
				&stack))
		return false;
	is_same = callers && stack.depth > (__u64)callers &&
		  !memcmp(stack.frames + stack.depth - callers, first, callers * sizeof(*truth));
	return printf("%s%s\n", deltac_end_name(stack.walk.end), is_same ? ", as libgcc" : "");
}

static bool print_file_id(const char *path, struct deltac_error *err)
{
	__u64 id;

	return deltac_symbolizer_add_file(symbolizer, path, &id, err) == 0 &&
	       printf("%016llx\n", id);
}

static bool print_names(__typeof__(deltac_symbolize) *find, const char *pair,
			struct deltac_error *err)
{
	char *rest;
	__u64 id = strtoull(pair, &rest, 16);
	const struct deltac_symbol *first = find(symbolizer, id, strtoull(rest + 1, NULL, 16), err);

	for (const struct deltac_symbol *symbol = first; symbol; symbol = symbol->caller) {
		if (prints_starts)
			printf("%llx+%llx ", symbol->start, symbol->offset);
		printf("%s %s %u %s\n", symbol->function, symbol->source ?: "-", symbol->line,
		       symbol->path);
	}
	return first;
}

static bool call(const char *verb, const char *operand, struct deltac_error *err)
{
	struct deltac_maps_options options = { sizeof(options), .pin_dir = operand };
	struct deltac_maps_options private = { sizeof(private), .layout = operand,
					       .flags = DELTAC_PRIVATE_MAPS };
	int pid = (int)strtol(operand, NULL, 10);
	struct deltac_symbolizer_options naming = { sizeof(naming), .flags = pid };

	if (strcmp(verb, "compile") == 0)
		return replace_blob(deltac_compile(operand, NULL, err));
	if (strcmp(verb, "open") == 0)
		return replace_blob(deltac_blob_open(operand, err));
	if (strcmp(verb, "save") == 0)
		return deltac_blob_save(blob, operand, err) == 0;
	if (strcmp(verb, "pins") == 0)
		return (maps = deltac_maps_open(&options, err));
	if (strcmp(verb, "private") == 0)
		return (maps = deltac_maps_open(&private, err));
	if (strcmp(verb, "enter") == 0)
		return deltac_maps_load_file(maps, operand, err) == 0;
	if (strcmp(verb, "unload") == 0)
		return deltac_maps_unload(maps, strtoull(operand, NULL, 16), err) == 0;
	if (strcmp(verb, "bind") == 0)
		return (object = bpf_object__open(operand)) &&
		       deltac_maps_bind(maps, object, err) == 0;
	if (strcmp(verb, "add") == 0)
		return deltac_maps_add_process(maps, pid ?: getpid(), err) == 0;
	if (strcmp(verb, "symbolizer") == 0)
		return (symbolizer = deltac_symbolizer_open(&naming, err));
	if (strcmp(verb, "file") == 0)
		return print_file_id(operand, err);
	if (strcmp(verb, "name") == 0)
		return print_names(deltac_symbolize, operand, err);
	if (strcmp(verb, "frame") == 0)
		return print_names(deltac_symbolize_frame, operand, err);
	if (strcmp(verb, "remove") != 0)
		abort();
	deltac_maps_remove_process(maps, pid ?: getpid());
	return true;
}

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++) {
		const char *verb = argv[i];
		struct deltac_error err = { 0 };
		bool ok;

		if (strcmp(verb, "rows") == 0)
			ok = deltac_blob_for_each(blob, print_row, NULL) == 0;
		else if (strcmp(verb, "walk") == 0)
			ok = walk();
		else if (strcmp(verb, "starts") == 0)
			ok = prints_starts = true;
		else if (strcmp(verb, "load") == 0)
			ok = deltac_maps_load(maps, blob, &err) == 0;
		else
			ok = ++i < argc && call(verb, argv[i], &err);
		if (!ok)
			printf("%s failed with code %d: %s\n", verb, err.code, err.cause);
	}
	deltac_symbolizer_close(symbolizer);
	bpf_object__close(object);
	deltac_maps_close(maps);
	deltac_blob_free(blob);
	return 0;
}
