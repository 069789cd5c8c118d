/* `deltac dump`: prints every row of a target. */
#include "commands.h"
#include "deltas/hints.h"

/* A file has up to millions of rows and few rules, so each rule is formatted once. */
static bool format_rules(const struct table *table, const struct options *options,
			 string_vec *texts)
{
	for (uint32_t id = 0; id < table->rules.count; id++) {
		const struct deltac_rule *rule = table_rule(table, id);
		json_t *object = options->json ? json_rule(table->arch, rule) : NULL;
		scoped_free char *members = object ? json_dumps(object, JSON_EMBED) : NULL;

		json_decref(object);
		if (options->json
			    ? !members || !strings_add(texts, members)
			    : !strings_add(texts,
					   rule_line(table->arch, rule, options->long_form).text))
			return false;
	}
	return true;
}

/* As printf's "0x%lx", which would take most of the command's time. Returns the end. */
static char *put_address(char *to, uint64_t address)
{
	to = stpcpy(to, "0x");
	for (int shift = (63 - __builtin_clzll(address | 1)) & ~3; shift >= 0; shift -= 4)
		*to++ = "0123456789abcdef"[address >> shift & 15];
	return to;
}

/* What stands before a row's start, its end and its rule, and after that. */
static const char *const as_text[] = { "", " ", " ", "\n" };
static const char *const as_json[] = { "{\"start\": \"", "\", \"end\": \"", "\", ", "}" };

static void print_row(const struct row *row, const char *rule, const char *const *form)
{
	char addresses[80], *end = addresses;

	end = put_address(stpcpy(end, form[0]), row->start);
	end = put_address(stpcpy(end, form[1]), row->end);
	stpcpy(end, form[2]);
	fputs_unlocked(addresses, stdout);
	fputs_unlocked(rule, stdout);
	fputs_unlocked(form[3], stdout);
}

static enum exit_status run(const struct options *options)
{
	scoped(store_close) struct store store = { 0 };
	scoped(blob_free) struct blob blob = { 0 };
	scoped(table_free) struct table plain = { 0 };
	scoped(strings_free) string_vec rules = { 0 };
	scoped_free hint_vec hints = { 0 };
	struct deltac_error err;

	if (!open_store(options, &store))
		return EXIT_FAILED;
	/* Hints are not printed, so merge neighbouring rows that differ only in their hint. */
	if (!read_target(&store, &options->target, options->args[0], &blob, &err) ||
	    !table_split_hints(&blob.table, &plain, &hints, &err) ||
	    !(format_rules(&plain, options, &rules) || fail_memory(&err)))
		return status_of(print_error(options->args[0], &err));
	if (options->json)
		report_begin("rows");
	for (struct row row = table_rows(&plain); !output_has_failed() && row_next(&row);) {
		if (options->json)
			report_next();
		print_row(&row, rules.at[row.rule_id], options->json ? as_json : as_text);
	}
	if (options->json)
		report_end(NULL);
	return EXIT_DONE;
}

const struct command command_dump = {
	.name = "dump",
	.arguments = "TARGET",
	.summary = "Print every row",
	.details =
		"A line is a row's first address, the address after its last, and its rule; --long adds its source, and rbx where that is tracked. " TARGET_HELP,
	.min_args = 1,
	.max_args = 1,
	.options = { TARGET_OPTIONS, OPT_LONG, OPT_JSON },
	.run = run,
};
