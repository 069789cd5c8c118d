/*
 * The options of all commands, and the record that describes a command. Each option is defined
 * once, and means the same in every command that takes it. A struct options owns its lists
 * until options_free; its other strings point into argv.
 */
#ifndef CMD_OPTIONS_H
#define CMD_OPTIONS_H

#include "pins/options.h"
#include "store/target.h"
#include "tracing/child.h"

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
	OPT_ARCHIVES,
	OPT_CGROUP,
	OPT_CORE,
	OPT_DEBUG_DIR,
	OPT_DESTROY,
	OPT_DRY_RUN,
	OPT_EVERY,
	OPT_EXCLUDE,
	OPT_EXPORT,
	OPT_FRAMES,
	OPT_GROUP,
	OPT_JSON,
	OPT_LABEL,
	OPT_LAYOUT,
	OPT_MAX_FILES,
	OPT_MAX_MEMORY,
	OPT_MAX_PAGES,
	OPT_MAX_RULES,
	OPT_MAX_STEPS,
	OPT_MAX_STORE,
	OPT_METRICS,
	OPT_MIN_COVERAGE,
	OPT_MODE,
	OPT_NO_INFER,
	OPT_NO_INLINE,
	OPT_NO_NATIVE,
	OPT_OFF_CPU,
	OPT_PACKAGE,
	OPT_PID,
	OPT_PID_MAP,
	OPT_PIN_DIR,
	OPT_PROBE,
	OPT_ROOT,
	OPT_RUN,
	OPT_STORE,
	OPT_STRICT,
	OPT_THOROUGH,
	OPT_TIME_LIMIT,
	OPT_USER,
	OPT_VDSO,
};

/* For every command that takes a TARGET. */
#define TARGET_OPTIONS OPT_STORE, OPT_DEBUG_DIR, OPT_NO_INFER, OPT_THOROUGH
#define TARGET_HELP \
	"A TARGET is a blob or an ELF file. For an ELF file, deltac takes a matching blob from the store or a package, or else compiles it."
#define KEEP_HELP " What it compiles is kept in the store, if that can be written."
#define URLS_HELP \
	" Before it compiles a file, it asks the folders of blobs that $DELTAC_URLS lists, if any."
#define PIN_OPTIONS OPT_PIN_DIR, OPT_LAYOUT

struct options {
	char **args;
	size_t arg_count;

	const char *store, *against, *cgroup, *pid_map, *package, *probe, *core, *root, *metrics;
	string_vec excluded, outputs;
	string_vec labels; /* a key, its value, and so on */
	struct account account;
	bool has_account;
	pid_vec pids;
	struct target_options target;
	struct pins_options pins;
	unsigned int frequency, max_steps;
	uint64_t duration_ns, every_ns, time_limit_ns, max_memory, max_store;
	double min_coverage;
	bool all, archives, destroy, dry_run, export, force, frames, json, no_inline, no_native,
		off_cpu, long_form, quiet, run, strict, vdso;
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
	bool takes_command; /* its arguments are a command line, so options end at the first */
	enum option_key options[24];
	enum exit_status (*run)(const struct options *options);
	const struct deltac_error *refusal; /* printed instead, if this build lacks the command */
};

#define ANY_NUMBER SIZE_MAX

/* Exits after --help or a usage error. argv[0] is the command's name. */
void options_parse(const struct command *command, int argc, char **argv, struct options *options);
void options_free(struct options *options);

/* Parses a process ID, or exits with a usage error. */
pid_t options_pid(const char *text);

/* Prints a usage error, with a pointer to --help. Returns EXIT_USAGE. */
enum exit_status usage_error(const char *format, ...) PRINTF_LIKE(1, 2);

static inline bool options_name_pins(const struct options *options)
{
	return options->pins.dir || options->pins.layout;
}

#endif
