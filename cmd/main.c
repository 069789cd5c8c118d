/* The entry point of `deltac`: sets up the process, and dispatches to a command. */
#include <malloc.h>
#include <signal.h>
#include <sys/mman.h>

#include "base/text.h"
#include "commands.h"
#include "config.h"
#include "delayed.h"

static const struct command *const commands[] = {
	&command_build,	    &command_id,    &command_info,    &command_dump,	&command_lookup,
	&command_validate,  &command_load,  &command_list,    &command_unload,	&command_gc,
	&command_watch,	    &command_wrap,  &command_sidecar, &command_profile, &command_stack,
	&command_symbolize, &command_audit,
};

static void print_usage(FILE *out)
{
	fputs("Usage: deltac COMMAND [OPTION...] [ARGUMENT...]\n"
	      "Compiles the unwind tables of ELF files, and loads them into BPF maps.\n\n",
	      out);
	for (size_t i = 0; i < ARRAY_LEN(commands); i++)
		fprintf(out, "  %-10s%s\n", commands[i]->name, commands[i]->summary);
	fputs("\n`deltac COMMAND --help' describes one; `deltac --version' prints the release.\n"
	      "The exit status is 0 when done, 1 if an input or a check failed, and 2 for a wrong call.\n",
	      out);
}

static enum exit_status dispatch(int argc, char **argv)
{
	scoped(options_free) struct options options = { 0 };
	const char *name = argc > 1 ? argv[1] : NULL;

	if (!name) {
		print_usage(stderr);
		return EXIT_USAGE;
	}
	if (strcmp(name, "--help") == 0 || strcmp(name, "-h") == 0 || strcmp(name, "help") == 0) {
		print_usage(stdout);
		return EXIT_DONE;
	}
	if (strcmp(name, "--version") == 0) {
		puts(PACKAGE_STRING);
		return EXIT_DONE;
	}
	for (size_t i = 0; i < ARRAY_LEN(commands); i++) {
		if (strcmp(name, commands[i]->name) != 0)
			continue;
		if (commands[i]->refusal)
			return status_of(print_error(name, commands[i]->refusal));
		options_parse(commands[i], argc - 1, argv + 1, &options);
		/* A report must not fail at the end, when no descriptor may be left. */
		if (options.json)
			delayed_load_jansson();
		return commands[i]->run(&options);
	}
	fputs("deltac: unknown command '", stderr);
	text_put(name, stderr);
	fputs("'\nTry `deltac --help'.\n", stderr);
	return EXIT_USAGE;
}

/*
 * Tunes malloc against page faults, which otherwise take a third of the run time. Freed memory
 * stays in the heap for the next file to reuse, and the start of the heap is backed by
 * transparent huge pages.
 */
static void prepare_heap(void)
{
	const size_t huge_page = 2 << 20, size = 24 << 20;
	static void *volatile skipped;
	size_t to_boundary;
	char *block;

	mallopt(M_MMAP_THRESHOLD, 32 << 20);
	mallopt(M_TRIM_THRESHOLD, 256 << 20);
	block = malloc(size);
	if (!block)
		return;
	to_boundary = -(uintptr_t)block % huge_page;
	madvise(block + to_boundary, size - huge_page, MADV_HUGEPAGE);
	/*
	 * Keep the bytes before the first huge page allocated, so that malloc continues after them.
	 */
	skipped = realloc(block, to_boundary + 1);
	(void)skipped;
}

int main(int argc, char **argv)
{
	enum exit_status status;

	prepare_heap();
	/* A write past RLIMIT_FSIZE then fails with EFBIG, and its temporary file is removed. */
	signal(SIGXFSZ, SIG_IGN);
	setvbuf(stderr, NULL, _IOLBF, 0);

	status = dispatch(argc, argv);
	if (!finish_output())
		return EXIT_FAILED;
	return status;
}
