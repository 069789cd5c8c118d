/* `deltac lookup`: prints the rules at given addresses, from a target or from the pinned maps. */
#include "commands.h"
#include "input.h"
#include "kernel.h"

struct lookup {
	const struct options *options;
	const struct table *table;
};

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

static bool answer_line(void *lookup, char *line, size_t number)
{
	bool ok = true;
	uint64_t vaddr;
	char *rest;

	for (char *word = strtok_r(line, INPUT_BLANKS, &rest); word && !output_has_failed();
	     word = strtok_r(NULL, INPUT_BLANKS, &rest)) {
		if (parse_address(word, &vaddr))
			answer(lookup, vaddr);
		else
			ok = print_line_error(number, ": '%.64s' is not a 64-bit hex address",
					      word);
	}
	return ok;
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
			ok &= answer_lines(answer_line, &lookup);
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
