/* `deltac lookup`: prints the rules at given addresses, from a target or from the pinned maps. */
#include "commands.h"
#include "input.h"
#include "kernel.h"

struct lookup {
	const struct options *options;
	struct target_options target;
	struct store store;
	struct file file;
	struct blob_view rules;
};

static void lookup_free(struct lookup *lookup)
{
	view_free(&lookup->rules);
	file_close(&lookup->file);
	store_close(&lookup->store);
}

static bool read_rules(struct lookup *lookup, bool is_lazy)
{
	struct deltac_error err;

	view_free(&lookup->rules);
	lookup->rules = (struct blob_view){ 0 };
	return (is_lazy ? target_open_view(&lookup->store, &lookup->file, &lookup->target, false,
					   &lookup->rules, &err)
			: target_open(&lookup->store, &lookup->file, &lookup->target,
				      &lookup->rules.blob, &err)) ||
	       print_error(lookup->file.path, &err);
}

/* A blob that is named is checked whole. */
static bool read_from_target(struct lookup *lookup)
{
	const char *path = lookup->options->args[0];
	struct deltac_error err;

	return open_store(lookup->options, &lookup->store) &&
	       (file_open(&lookup->file, path, &err) || print_error(path, &err)) &&
	       read_rules(lookup, !file_is_blob(&lookup->file));
}

static bool read_from_kernel(struct lookup *lookup)
{
	scoped(kernel_close) struct registry *registry = kernel_open(lookup->options);

	return registry &&
	       kernel_read_table(registry, lookup->options->args[0], &lookup->rules.blob.table);
}

static bool answer(struct lookup *lookup, uint64_t vaddr)
{
	struct deltac_rule rule = view_lookup(&lookup->rules, vaddr);
	const struct arch *arch = lookup->rules.blob.table.arch;

	/* Reading a damaged blob whole gives the warning, and compiles the file again. */
	if (lookup->rules.has_failed) {
		if (read_rules(lookup, false))
			return answer(lookup, vaddr);
		lookup->rules.has_failed = true;
		return false;
	}
	if (lookup->options->json)
		report_item(json_merged(json_pack("{s:o}", "address", json_address(vaddr)),
					json_rule(arch, &rule)));
	else
		printf("0x%" PRIx64 " %s\n", vaddr,
		       rule_line(arch, &rule, lookup->options->long_form).text);
	return true;
}

static bool answer_line(void *lookup, char *line, size_t number)
{
	bool ok = true;
	uint64_t vaddr;
	char *rest;

	for (char *word = strtok_r(line, INPUT_BLANKS, &rest); word && !output_has_failed();
	     word = strtok_r(NULL, INPUT_BLANKS, &rest)) {
		if (parse_address(word, &vaddr))
			ok &= answer(lookup, vaddr);
		else
			ok = print_line_error(number, ": '%.64s' is not a 64-bit hex address",
					      word);
	}
	return ok;
}

static enum exit_status run(const struct options *options)
{
	scoped(lookup_free) struct lookup lookup = {
		.options = options,
		.target = { options->target.compile, .save = true },
		.file = FILE_CLOSED,
	};
	bool ok = true;
	uint64_t vaddr;

	for (size_t i = 1; i < options->arg_count; i++)
		if (strcmp(options->args[i], "-") != 0 && !parse_address(options->args[i], &vaddr))
			return usage_error("'%s' is not a 64-bit hex address", options->args[i]);
	if (!(options_name_pins(options) ? read_from_kernel : read_from_target)(&lookup))
		return EXIT_FAILED;
	if (options->json)
		report_begin("rows");
	for (size_t i = 1; i < options->arg_count; i++) {
		if (parse_address(options->args[i], &vaddr))
			ok &= answer(&lookup, vaddr);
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
			KEEP_HELP
		" With --pin-dir or --layout the answers come from the kernel's maps, and TARGET may be an ID.",
	.min_args = 2,
	.max_args = ANY_NUMBER,
	.options = { TARGET_OPTIONS, PIN_OPTIONS, OPT_LONG, OPT_JSON },
	.run = run,
};
