/* `deltac audit`: checks the options, and passes on to audit_files.c or audit_run.c. */
#include "audit.h"

static enum exit_status run(const struct options *options)
{
	scoped(store_close) struct store store = { 0 };
	scoped(objects_free) struct objects objects = { 0 };

	if (options->max_steps && !options->run)
		return usage_error("--max-steps needs --run");
	if (options->run && (options->min_coverage > 0 || options->strict))
		return usage_error("--run takes neither --min-coverage nor --strict");
	if (!open_store(options, &store))
		return EXIT_FAILED;
	if (!options->run)
		return status_of(audit_files(options, &store));
	objects_init(&objects, &store, &options->target);
	return status_of(audit_run(options, &objects));
}

const struct command command_audit = {
	.name = "audit",
	.arguments = "FILE|DIR...\n--run -- COMMAND...",
	.summary = "Find where stacks will break, and why",
	.details =
		"Lists the largest stretches with no rule, the unsupported rules, and the places where the CFI contradicts the code; those fail only with --strict. With --run, steps through a command and its children, and checks at each instruction that the rule gives the true CFA, return address and frame pointer. The exit status is 1 if any rule was wrong.",
	.min_args = 1,
	.max_args = ANY_NUMBER,
	.options = { OPT_MIN_COVERAGE, OPT_STRICT, OPT_JOBS, OPT_RUN, OPT_MAX_STEPS, TARGET_OPTIONS,
		     OPT_LONG, OPT_JSON },
	.run = run,
};
