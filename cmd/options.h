/* The options of all commands. Each is defined once, and means the same wherever it is taken. */
#ifndef CMD_OPTIONS_H
#define CMD_OPTIONS_H

#include "pins/options.h"
#include "store/target.h"

enum option_key {
	OPT_END,
	OPT_DURATION = 'd',
	OPT_FORCE = 'f',
	OPT_FREQUENCY = 'F',
	OPT_JOBS = 'j',
	OPT_LONG = 'l',
	OPT_OUTPUT = 'o',
	OPT_QUIET = 'q',
	OPT_AGAINST = 256,
	OPT_ALL,
	OPT_CORE,
	OPT_DEBUG_DIR,
	OPT_DESTROY,
	OPT_DRY_RUN,
	OPT_EXCLUDE,
	OPT_GROUP,
	OPT_JSON,
	OPT_LAYOUT,
	OPT_MAX_FILES,
	OPT_MAX_PAGES,
	OPT_MAX_RULES,
	OPT_MAX_STEPS,
	OPT_MIN_COVERAGE,
	OPT_MODE,
	OPT_NO_INFER,
	OPT_PACKAGE,
	OPT_PID,
	OPT_PID_MAP,
	OPT_PIN_DIR,
	OPT_PROBE,
	OPT_ROOT,
	OPT_RUN,
	OPT_STORE,
	OPT_STRICT,
	OPT_VDSO,
};

/* For every command that takes a TARGET. */
#define TARGET_OPTIONS OPT_STORE, OPT_DEBUG_DIR, OPT_NO_INFER
#define TARGET_HELP \
	"A TARGET is a blob or an ELF file. For an ELF file, deltac takes a matching blob from the store or a package, or else compiles it."
#define PIN_OPTIONS OPT_PIN_DIR, OPT_LAYOUT

struct options {
	char **args;
	size_t arg_count;

	const char *store, *against, *pid_map, *package, *probe, *core, *root;
	string_vec excluded, outputs;
	pid_vec pids;
	struct target_options target;
	struct pins_options pins;
	unsigned int frequency, max_steps;
	uint64_t duration_ns;
	double min_coverage;
	bool all, destroy, dry_run, force, json, long_form, quiet, run, strict, vdso;
};

enum exit_status {
	EXIT_DONE,
	EXIT_FAILED,
	EXIT_USAGE,
};

struct command {
	const char *name;
	const char *arguments; /* as the usage line shows them */
	const char *summary;
	const char *details;
	size_t min_args, max_args;
	bool takes_command; /* so options end at the first argument */
	enum option_key options[24];
	enum exit_status (*run)(const struct options *options);
	const struct deltac_error *refusal; /* in place of run, if the build leaves it out */
};

#define ANY_NUMBER SIZE_MAX

/* Exits for --help and for a wrong call. argv[0] is the command's name. */
void options_parse(const struct command *command, int argc, char **argv, struct options *options);
void options_free(struct options *options);

/* Exits if the text is no process ID. */
pid_t options_pid(const char *text);

/* For a wrong call that only the command can tell. Returns EXIT_USAGE. */
enum exit_status usage_error(const char *format, ...) PRINTF_LIKE(1, 2);

static inline bool options_name_pins(const struct options *options)
{
	return options->pins.dir || options->pins.layout;
}

#endif
