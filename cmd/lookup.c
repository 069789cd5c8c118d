/* `deltac lookup`: prints the rules at given addresses, from a target or from the pinned maps. */
#include <ctype.h>

#include "commands.h"
#include "kernel.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define BLANKS " \t\r\n"

struct lookup {
	const struct options *options;
	const struct table *table;
};

static bool parse_address(const char *text, uint64_t *vaddr)
{
	char *end;

	errno = 0;
	*vaddr = strtoull(text, &end, 16);
	return isxdigit((unsigned char)*text) && !*end && !errno;
}

static void answer(const struct lookup *lookup, uint64_t vaddr)
{
	const struct deltac_rule *rule = table_lookup(lookup->table, vaddr);

	if (lookup->options->json) {
		report_item(json_merged(json_pack("{s:o}", "address", json_address(vaddr)),
					json_rule(lookup->table->arch, rule)));
		return;
	}
	printf("0x%" PRIx64 " ", vaddr);
	print_rule(lookup->table->arch, rule, lookup->options->long_form);
}

static bool answer_line(const struct lookup *lookup, char *line, size_t size, size_t number)
{
	struct deltac_error err;
	bool ok = true;
	uint64_t vaddr;
	char *rest;

	if (strlen(line) < size) {
		error_set(
			&err, DELTAC_INVALID, 0,
			"line %zu has a NUL byte: addresses must be ASCII or UTF-8 text, not UTF-16",
			number);
		return print_error("standard input", &err);
	}
	if (number == 1 && strncmp(line, BYTE_ORDER_MARK, 3) == 0)
		line += 3;
	for (char *word = strtok_r(line, BLANKS, &rest); word && !output_has_failed();
	     word = strtok_r(NULL, BLANKS, &rest)) {
		if (parse_address(word, &vaddr)) {
			answer(lookup, vaddr);
			continue;
		}
		error_set(&err, DELTAC_INVALID, 0, "line %zu: '%.64s' is not a 64-bit hex address",
			  number, word);
		ok = print_error("standard input", &err);
	}
	return ok;
}

static bool answer_input(const struct lookup *lookup)
{
	scoped_free char *line = NULL;
	size_t room = 0, number = 0;
	struct deltac_error err;
	struct stat status;
	/* Another program may be waiting for each answer before it asks again. */
	bool is_interactive = fstat(STDIN_FILENO, &status) != 0 || !S_ISREG(status.st_mode);
	bool ok = true;

	for (ssize_t size; !output_has_failed() && (size = getline(&line, &room, stdin)) >= 0;) {
		ok &= answer_line(lookup, line, size, ++number);
		if (is_interactive)
			fflush(stdout);
	}
	if (feof(stdin) || output_has_failed())
		return ok;
	error_set(&err, DELTAC_SYSTEM, errno, "cannot read");
	return print_error("standard input", &err);
}

static bool read_from_kernel(const struct options *options, struct table *table)
{
	scoped(kernel_close) struct registry *registry = kernel_open(options);

	return registry && kernel_read_table(registry, options->args[0], table);
}

static enum exit_status run(const struct options *options)
{
	scoped(blob_free) struct blob blob = { 0 };
	struct lookup lookup = { options, &blob.table };
	bool ok = true;
	uint64_t vaddr;

	for (size_t i = 1; i < options->arg_count; i++)
		if (strcmp(options->args[i], "-") != 0 && !parse_address(options->args[i], &vaddr))
			return usage_error("'%s' is not a 64-bit hex address", options->args[i]);
	if (options_name_pins(options) ? !read_from_kernel(options, &blob.table)
				       : !open_target(options, options->args[0], &blob))
		return EXIT_FAILED;
	if (options->json)
		report_begin("rows");
	for (size_t i = 1; i < options->arg_count; i++) {
		if (parse_address(options->args[i], &vaddr))
			answer(&lookup, vaddr);
		else
			ok &= answer_input(&lookup);
	}
	if (options->json)
		report_end(NULL);
	return status_of(ok);
}

const struct command command_lookup = {
	.name = "lookup",
	.arguments = "TARGET ADDRESS...|-",
	.summary = "Print the rules at some addresses",
	.details =
		"Addresses are the file's own, in hex; - reads them from standard input. " TARGET_HELP
		" With --pin-dir or --layout the answers come from the kernel's maps, and TARGET may be an ID.",
	.min_args = 2,
	.max_args = ANY_NUMBER,
	.options = { TARGET_OPTIONS, PIN_OPTIONS, OPT_LONG, OPT_JSON },
	.run = run,
};
