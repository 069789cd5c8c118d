#include "audit.h"

static enum exit_status run(const struct options *options)
{
	scoped(store_close) struct store store = { 0 };
	scoped(objects_free) struct objects objects = { 0 };

	if (!options->run)
		return usage_error("expected --run");
	if (!open_store(options, &store))
		return EXIT_FAILED;
	objects_init(&objects, &store, &options->target);
	return status_of(audit_run(options, &objects));
}

const struct command command_audit = {
	.name = "audit",
	.arguments = "--run -- COMMAND...",
	.summary = "Find where stacks will break, and why",
	.details =
		"With --run, steps through a command and its children, and checks at each instruction that the rule gives the true CFA, return address and frame pointer. The exit status is 1 if any rule was wrong.",
	.min_args = 1,
	.max_args = ANY_NUMBER,
	.options = { OPT_RUN, OPT_MAX_STEPS, TARGET_OPTIONS, OPT_LONG, OPT_JSON },
	.run = run,
};
