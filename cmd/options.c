/* Parses a command's options with argp, from the one table of all options. */
#include "options.h"

#include <argp.h>
#include <ctype.h>
#include <grp.h>
#include <pwd.h>
#include <stdarg.h>

#include "base/text.h"
#include "kernel.h"
#include "output.h"

#define NO_GROUP 65534

#define OPTION(name, key, argument, help)       \
	{                                       \
		name, key, argument, 0, help, 0 \
	}

static const struct argp_option every_option[] = {
	OPTION("against", OPT_AGAINST, "ELF",
	       "compare each row and gap with libdw's reading of ELF"),
	OPTION("all", OPT_ALL, NULL, "all of them, in place of naming any"),
	OPTION("archives", OPT_ARCHIVES, NULL,
	       "also read the packages and archives that are in folders"),
	OPTION("cgroup", OPT_CGROUP, "NAME",
	       "the processes of a cgroup: its path, a service's name or a container's ID"),
	OPTION("core", OPT_CORE, "FILE", "the process that dumped this core file"),
	OPTION("debug-dir", OPT_DEBUG_DIR, "DIR",
	       "look for separate debug files in DIR too; may be repeated"),
	OPTION("destroy", OPT_DESTROY, NULL, "remove the pins themselves"),
	OPTION("dry-run", OPT_DRY_RUN, NULL, "only say what would go"),
	OPTION("duration", OPT_DURATION, "SECONDS", "stop after this long"),
	OPTION("every", OPT_EVERY, "SECONDS",
	       "end the files of -o after this long, and begin the next; their names take strftime's conversions"),
	OPTION("exclude", OPT_EXCLUDE, "TEXT",
	       "leave out files with TEXT in their installed path; may be repeated"),
	OPTION("export", OPT_EXPORT, NULL,
	       "build for other hosts: write read-only blobs, and record no paths"),
	OPTION("force", OPT_FORCE, NULL, "compile even what the store has, and replace it"),
	OPTION("frames", OPT_FRAMES, NULL,
	       "the addresses are a trace's: strip their flags, and subtract 1 from return addresses"),
	OPTION("frequency", OPT_FREQUENCY, "HZ",
	       "samples for each second of CPU time (default: 999)"),
	OPTION("group", OPT_GROUP, "GROUP",
	       "the group of the pins; `load` sets it only on new ones"),
	OPTION("jobs", OPT_JOBS, "N", "use N threads (default: one for each core)"),
	OPTION("json", OPT_JSON, NULL, "print one JSON object"),
	OPTION("label", OPT_LABEL, "KEY=VALUE",
	       "give each sample this label in pprof; may be repeated"),
	OPTION("layout", OPT_LAYOUT, "LAYOUT", "native (the default), otel-2024 or otel-2026"),
	OPTION("long", OPT_LONG, NULL, "print the details that are otherwise left out"),
	OPTION("max-files", OPT_MAX_FILES, "N",
	       "files in each new outer map (default: 4096, or 16384 in layout native)"),
	OPTION("max-memory", OPT_MAX_MEMORY, "SIZE",
	       "the most kernel memory that the pins take, as 64M or 1GiB (default: 128M more than what was loaded by hand)"),
	OPTION("max-pages", OPT_MAX_PAGES, "N", "entries in a new page map (default: 40000)"),
	OPTION("max-rules", OPT_MAX_RULES, "N",
	       "slots in a new rule array (default: 16384; at most 32768)"),
	OPTION("max-steps", OPT_MAX_STEPS, "N",
	       "with --run, kill the command after N steps (default: 20000000)"),
	OPTION("max-store", OPT_MAX_STORE, "SIZE",
	       "the most disk space that its blobs take (default: 256M)"),
	OPTION("metrics", OPT_METRICS, "FILE", "keep figures in FILE, in Prometheus's text format"),
	OPTION("min-coverage", OPT_MIN_COVERAGE, "PERCENT",
	       "fail if less of a file's code has a rule; padding does not count"),
	OPTION("mode", OPT_MODE, "OCTAL",
	       "the mode of the pins; `load` sets it only on new ones (default: 600, or 640 with --group)"),
	OPTION("no-infer", OPT_NO_INFER, NULL,
	       "use no rules that come from machine code: neither inferred nor repaired ones"),
	OPTION("no-inline", OPT_NO_INLINE, NULL, "leave out the functions that were inlined"),
	OPTION("no-native", OPT_NO_NATIVE, NULL,
	       "show only the frames of interpreted and JIT code; a stack with none keeps its innermost function"),
	OPTION("off-cpu", OPT_OFF_CPU, NULL,
	       "take a stack whenever a thread blocks, weighted by the microseconds until it wakes"),
	OPTION("output", OPT_OUTPUT, "FILE", "write to FILE; may be repeated"),
	OPTION("package", OPT_PACKAGE, "NAME", "the package's name"),
	OPTION("pid", OPT_PID, "PID",
	       "the running process PID; may be repeated, except in symbolize"),
	OPTION("pid-map", OPT_PID_MAP, "PIN",
	       "with --pid, enter the process in this pinned pid_page_to_mapping_info"),
	OPTION("pin-dir", OPT_PIN_DIR, "DIR",
	       "the folder of the pinned maps (default: " PIN_ROOT "/deltac/LAYOUT)"),
	OPTION("probe", OPT_PROBE, "FILE:SYMBOL",
	       "take a stack at each call of this function, in place of sampling"),
	OPTION("quiet", OPT_QUIET, NULL, "print only errors and warnings"),
	OPTION("root", OPT_ROOT, "DIR", "with --core, look for its files under DIR"),
	OPTION("run", OPT_RUN, NULL, "check the rules against a run of COMMAND"),
	OPTION("store", OPT_STORE, "DIR",
	       "the folder of blobs (default: $DELTAC_STORE, else /var/cache/deltac for root, else deltac in $XDG_CACHE_HOME or ~/.cache)"),
	OPTION("strict", OPT_STRICT, NULL, "fail for what would otherwise only be reported"),
	OPTION("thorough", OPT_THOROUGH, NULL,
	       "check all CFI against the code, and not only what looks hand-written"),
	OPTION("time-limit", OPT_TIME_LIMIT, "SECONDS",
	       "put a file off for later after this long (default: 20)"),
	OPTION("user", OPT_USER, "USER", "run COMMAND as USER, and give that user the files of -o"),
	OPTION("vdso", OPT_VDSO, NULL, "also take the running kernel's vDSO"),
};

/* "deltac COMMAND", for argp's messages and ours. */
static char program_name[32];

enum exit_status usage_error(const char *format, ...)
{
	char message[512];
	va_list args;

	va_start(args, format);
	vsnprintf(message, sizeof(message), format, args);
	va_end(args);
	fprintf(stderr, "%s: ", program_name);
	text_put(message, stderr);
	fprintf(stderr, "\nTry `%s --help'.\n", program_name);
	return EXIT_USAGE;
}

static uint32_t number(const char *option, const char *text, int base, uint32_t most)
{
	char *end;
	unsigned long long value = strtoull(text, &end, base);

	if (*text < '0' || *text > '9' || *end || !value || value > most)
		exit(usage_error(base == 8 ? "%s takes an octal number from 1 to %o, not '%s'"
					   : "%s takes a number from 1 to %u, not '%s'",
				 option, most, text));
	return value;
}

pid_t options_pid(const char *text)
{
	return (pid_t)number("PID", text, 10, INT32_MAX);
}

static double decimal(const char *option, const char *text, double least, double most)
{
	char *end;
	double value = strtod(text, &end);

	if (*end || !(value >= least && value <= most))
		exit(usage_error("%s takes a number from %g to %.0f, not '%s'", option, least, most,
				 text));
	return value;
}

/* Bytes, or a number with K, M, G or T, each 1,024 of the last, and perhaps with "iB" or "B". */
static uint64_t byte_size(const char *option, const char *text)
{
	static const char units[] = "KMGT";
	char *end;
	double value = strtod(text, &end);
	const char *unit;

	end += strspn(end, " ");
	unit = *end ? strchr(units, toupper((unsigned char)*end)) : NULL;
	if (unit) {
		value *= (double)(1ULL << 10 * (unit - units + 1));
		end += strcasecmp(end + 1, "iB") == 0 ? 2 : 1;
	}
	if (!isdigit((unsigned char)*text) || (*end && strcasecmp(end, "B") != 0) ||
	    !(value >= 1 && value <= 0x1p50))
		exit(usage_error("%s takes a size such as 64M, 1G or 512MiB, not '%s'", option,
				 text));
	return (uint64_t)value;
}

static gid_t group_id(const char *text)
{
	const struct group *group = getgrnam(text);

	if (group)
		return group->gr_gid;
	if (!*text || text[strspn(text, "0123456789")])
		exit(usage_error("there is no group '%s'", text));
	return strtoul(text, NULL, 10);
}

/* A number needs no entry in the list of users. */
static struct account account_of(const char *text)
{
	const struct passwd *entry = getpwnam(text);
	uid_t user;

	if (entry)
		return (struct account){ entry->pw_uid, entry->pw_gid };
	if (text[strspn(text, "0123456789")])
		exit(usage_error("there is no user '%s'", text));
	user = strcmp(text, "0") == 0 ? 0 : number("--user", text, 10, UINT32_MAX - 1);
	entry = getpwuid(user);
	return (struct account){ user, entry ? entry->pw_gid : NO_GROUP };
}

static bool add_label(string_vec *labels, const char *text)
{
	const size_t size = strcspn(text, "=");
	scoped_free char *key = strndup(text, size);

	if (!size || !text[size] || !text[size + 1])
		exit(usage_error("--label takes KEY=VALUE, not '%s'", text));
	for (size_t i = 0; key && i < labels->len; i += 2)
		if (strcmp(labels->at[i], key) == 0)
			exit(usage_error("the label '%s' is given twice", key));
	return key && strings_add(labels, key) && strings_add(labels, text + size + 1);
}

static bool set_pin_option(struct pins_options *pins, int key, const char *value)
{
	switch (key) {
	case OPT_PIN_DIR:
		pins->dir = value;
		break;
	case OPT_LAYOUT:
		pins->layout = kernel_layout_named(value);
		if (!pins->layout)
			exit(usage_error("unknown layout '%s': use native, otel-2024 or otel-2026",
					 value));
		break;
	case OPT_MAX_FILES:
		pins->capacities.files = number("--max-files", value, 10, 1U << 20);
		break;
	case OPT_MAX_PAGES:
		pins->capacities.pages = number("--max-pages", value, 10, 1U << 24);
		break;
	case OPT_MAX_RULES:
		pins->capacities.rules = number("--max-rules", value, 10, MAX_RULE_SLOTS);
		break;
	case OPT_MODE:
		pins->mode = number("--mode", value, 8, 0777);
		break;
	case OPT_GROUP:
		pins->group = group_id(value);
		pins->has_group = true;
		break;
	default:
		return false;
	}
	return true;
}

static bool *flag_for(struct options *options, int key)
{
	const struct {
		int key;
		bool *flag;
	} flags[] = {
		{ OPT_ALL, &options->all },
		{ OPT_ARCHIVES, &options->archives },
		{ OPT_DESTROY, &options->destroy },
		{ OPT_DRY_RUN, &options->dry_run },
		{ OPT_EXPORT, &options->export },
		{ OPT_RUN, &options->run },
		{ OPT_FORCE, &options->force },
		{ OPT_FRAMES, &options->frames },
		{ OPT_NO_INLINE, &options->no_inline },
		{ OPT_NO_NATIVE, &options->no_native },
		{ OPT_OFF_CPU, &options->off_cpu },
		{ OPT_JSON, &options->json },
		{ OPT_LONG, &options->long_form },
		{ OPT_NO_INFER, &options->target.compile.no_infer },
		{ OPT_QUIET, &options->quiet },
		{ OPT_STRICT, &options->strict },
		{ OPT_THOROUGH, &options->target.compile.is_thorough },
		{ OPT_VDSO, &options->vdso },
	};

	for (size_t i = 0; i < ARRAY_LEN(flags); i++)
		if (flags[i].key == key)
			return flags[i].flag;
	return NULL;
}

static error_t take_option(int key, char *value, struct argp_state *state)
{
	struct options *options = state->input;
	bool *flag = flag_for(options, key);

	if (value && !*value && key != ARGP_KEY_ARG)
		exit(usage_error("an option's value is empty"));
	switch (key) {
	case OPT_AGAINST:
		options->against = value;
		break;
	case OPT_DEBUG_DIR:
		return strings_add(&options->target.compile.debug.dirs, value) ? 0 : ENOMEM;
	case OPT_EXCLUDE:
		return strings_add(&options->excluded, value) ? 0 : ENOMEM;
	case OPT_DURATION:
		options->duration_ns = (uint64_t)(1e9 * decimal("--duration", value, 1e-3, 1e9));
		break;
	case OPT_EVERY:
		options->every_ns = (uint64_t)(1e9 * decimal("--every", value, 0.1, 1e9));
		break;
	case OPT_LABEL:
		return add_label(&options->labels, value) ? 0 : ENOMEM;
	case OPT_USER:
		options->account = account_of(value);
		options->has_account = true;
		break;
	case OPT_TIME_LIMIT:
		options->time_limit_ns =
			(uint64_t)(1e9 * decimal("--time-limit", value, 1e-3, 1e6));
		break;
	case OPT_MAX_MEMORY:
		options->max_memory = byte_size("--max-memory", value);
		break;
	case OPT_MAX_STORE:
		options->max_store = byte_size("--max-store", value);
		break;
	case OPT_METRICS:
		options->metrics = value;
		break;
	case OPT_MIN_COVERAGE:
		options->min_coverage = decimal("--min-coverage", value, 0, 100);
		break;
	case OPT_FREQUENCY:
		options->frequency = number("--frequency", value, 10, 50000);
		break;
	case OPT_PROBE:
		options->probe = value;
		break;
	case OPT_CGROUP:
		options->cgroup = value;
		break;
	case OPT_CORE:
		options->core = value;
		break;
	case OPT_ROOT:
		options->root = value;
		break;
	case OPT_MAX_STEPS:
		options->max_steps = number("--max-steps", value, 10, UINT32_MAX);
		break;
	case OPT_JOBS:
		options->target.compile.threads = number("--jobs", value, 10, 4096);
		break;
	case OPT_OUTPUT:
		return strings_add(&options->outputs, value) ? 0 : ENOMEM;
	case OPT_PACKAGE:
		options->package = value;
		break;
	case OPT_PID:
		return vec_push(&options->pids, options_pid(value)) ? 0 : ENOMEM;
	case OPT_PID_MAP:
		options->pid_map = value;
		break;
	case OPT_STORE:
		options->store = value;
		break;
	default:
		if (flag)
			*flag = true;
		else if (!set_pin_option(&options->pins, key, value))
			return ARGP_ERR_UNKNOWN;
	}
	return 0;
}

void options_parse(const struct command *command, int argc, char **argv, struct options *options)
{
	struct argp_option taken[ARRAY_LEN(command->options)] = { 0 };
	struct argp parser = { .options = taken,
			       .parser = take_option,
			       .args_doc = command->arguments };
	char doc[2048];
	int first;

	for (size_t i = 0; command->options[i] != OPT_END; i++)
		for (size_t j = 0; j < ARRAY_LEN(every_option); j++)
			if (every_option[j].key == (int)command->options[i])
				taken[i] = every_option[j];
	snprintf(doc, sizeof(doc), "%s.\v%s", command->summary, command->details);
	parser.doc = doc;
	snprintf(program_name, sizeof(program_name), "deltac %s", command->name);
	argv[0] = program_name;
	argp_err_exit_status = EXIT_USAGE;

	*options = (struct options){ .target.compile.warn = print_warning };
	if (argp_parse(&parser, argc, argv, command->takes_command ? ARGP_IN_ORDER : 0, &first,
		       options) != 0)
		exit(EXIT_USAGE);
	options->args = argv + first;
	options->arg_count = argc - first;
	if (options->quiet)
		forbid_progress();
	if (options->pins.has_group && !options->pins.mode)
		options->pins.mode = 0640;
	/* Each line is one form of the call, and the first is the usual one. */
	if (options->arg_count < command->min_args)
		exit(usage_error("expected %.*s", (int)strcspn(command->arguments, "\n"),
				 command->arguments));
	if (options->arg_count > command->max_args)
		exit(usage_error("unexpected argument '%s'", options->args[command->max_args]));
}

void options_free(struct options *options)
{
	strings_free(&options->excluded);
	strings_free(&options->outputs);
	strings_free(&options->labels);
	vec_free(&options->pids);
	strings_free(&options->target.compile.debug.dirs);
}
