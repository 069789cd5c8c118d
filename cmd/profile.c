/* `deltac profile`: runs the profiler until its end, and writes the reports. */
#include <signal.h>

#include "commands.h"
#include "delayed.h"
#include "pids.h"
#include "profile/profiler.h"
#include "profile/sample_sites.h"
#include "profile_command.h"
#include "profile_gaps.h"
#include "profile_summary.h"
#include "report/report.h"
#include "stack/snapshot.h"

#define DEFAULT_FREQUENCY 999

/* From profile_object.S. */
extern const char profile_object[], profile_object_end[];

static bool add_sleeper(struct profiler *p, const struct snapshot *snapshot,
			const struct thread_stack *thread)
{
	scoped_free site_vec sites = { 0 };
	const struct sample sample = { .command = thread->name,
				       .pid = snapshot->pid,
				       .tid = thread->tid,
				       .end = thread->end };

	return sites_of_walk(&sites, &snapshot->space, &thread->frames) &&
	       samples_add_sleeper(&p->samples, sample, &sites, p->started_ns);
}

/* A thread that stays blocked throughout would never be seen by the scheduler's tracepoint. */
static void add_sleepers(struct profiler *p)
{
	struct frame_names *names = &p->samples.tree.names.interpreted;

	vec_each (pid, &p->initial_pids) {
		scoped(snapshot_free) struct snapshot snapshot = { .names = *names };
		struct deltac_error ignored;

		snapshot_process(&snapshot, &p->objects, *pid, &ignored);
		/* The tree has lent its names, and takes them back. */
		*names = snapshot.names;
		snapshot.names = (struct frame_names){ 0 };
		vec_each (thread, &snapshot.threads)
			if (thread->was_asleep && !add_sleeper(p, &snapshot, thread))
				p->samples.lacked_memory = true;
	}
}

static void record(const struct options *options, struct profiler *p)
{
	/* A command is left to finish, since ending its profile would end it too. */
	bool needs_reader = !options->arg_count && !options->outputs.len;

	while (!p->has_ended && !was_interrupted() && !command_was_signalled() &&
	       !(needs_reader && reader_has_gone()) &&
	       (!options->duration_ns || profiler_elapsed_ns(p) < options->duration_ns)) {
		profiler_poll(p);
		if (!options->arg_count)
			print_progress("%" PRIu64 " samples; Ctrl-C ends the profile",
				       profiler_samples(p));
	}
	end_progress();
}

/* Before the names are read, since a runtime may write those of its JIT code as it ends. */
static void end_command(const struct profiler *p)
{
	if (p->has_ended)
		child_reap(p->options.command, 0);
	else if (command_was_signalled())
		command_await_briefly(p->options.command);
	else
		command_terminate(p->options.command);
}

/* The user who ran sudo, and who must be able to read the profile; else -1. */
static uid_t invoking_user(void)
{
	const char *text = getenv("SUDO_UID");
	char *end;
	unsigned long user = text ? strtoul(text, &end, 10) : 0;

	return user && !*end ? user : (uid_t)-1;
}

/* A profile shows the paths and functions of programs that other users may not see. */
static bool write_output(const char *path, const struct profile *profile, struct deltac_error *err)
{
	scoped_free char *bytes = NULL;
	size_t size = 0;
	FILE *out = open_memstream(&bytes, &size);
	bool ok;

	if (!out)
		return fail_memory(err);
	ok = report_format_for(path)->write(profile, out, err);
	return (fclose(out) == 0 || fail_memory(err)) && ok &&
	       file_write_private_output(path, invoking_user(), bytes, size, err);
}

/* Adds the files that it could write to `written`, which borrows their names. */
static bool write_outputs(const struct options *options, const struct profile *profile,
			  string_vec *written)
{
	bool ok = true;

	vec_each (path, &options->outputs) {
		struct deltac_error err;
		char **first = options->outputs.at;

		while (strcmp(*first, *path) != 0)
			first++;
		if (first == path)
			ok &= (write_output(*path, profile, &err) &&
			       (vec_push(written, *path) || fail_memory(&err))) ||
			      print_error(NULL, &err);
	}
	return ok;
}

static bool report(const struct options *options, struct profiler *p)
{
	scoped_free string_vec written = { 0 };
	struct deltac_error err;
	bool ok;

	warn_of_gaps(p);
	if (options->no_native)
		report_drop_native(&p->profile);
	ok = write_outputs(options, &p->profile, &written);
	if (!ok && !written.len)
		return false;
	if (!print_summary(options, p, &err))
		return print_error(NULL, &err);
	if (!options->json && !options->quiet)
		vec_each (path, &written)
			print_line_to(summary_stream(options), "wrote %s", *path);
	return ok;
}

/* "process 1", or "processes 1, 2, 3"; a long list is cut. */
static void name_processes(const pid_vec *pids, char *text, size_t room)
{
	size_t used = snprintf(text, room, "process%s", pids->len > 1 ? "es" : "");

	for (size_t i = 0; i < pids->len && used < room; i++)
		used += snprintf(text + used, room - used, "%s %d", i ? "," : "", pids->at[i]);
	if (used >= room)
		memcpy(text + room - sizeof("..."), "...", sizeof("..."));
}

static bool profile(const struct options *options, struct store *store,
		    const struct profiler_options *how)
{
	scoped(profiler_close) struct profiler profiler;
	struct deltac_error err;
	char subject[128];
	bool ok;

	name_processes(&how->pids, subject, sizeof(subject));
	/* First, or a signal could leave the uprobe defined. */
	if (!how->command)
		catch_interruptions();
	/* A warning into a closed pipe must cost neither the files nor the command's status. */
	if (how->command || options->outputs.len)
		signal(SIGPIPE, SIG_IGN);
	if (!profiler_start(&profiler, store, how, &err))
		return print_error(how->pids.len == 1 ? subject : NULL, &err);
	if (profiler.frequency && profiler.frequency != how->frequency)
		warn_about(
			print_warning, NULL,
			"sampling at %u Hz, since the kernel would throttle %u Hz: kernel.perf_event_max_sample_rate is %" PRIu64,
			profiler.frequency, how->frequency, profiler.max_frequency);
	profiler.profile.title = options->all	 ? "all processes"
				 : how->cgroup	 ? profiler.cgroup
				 : how->pids.len ? subject
						 : options->args[0];
	if (how->is_off_cpu)
		add_sleepers(&profiler);
	record(options, &profiler);
	profiler_stop(&profiler);
	if (how->command)
		end_command(&profiler);
	ok = profiler_finish(&profiler, &err) ? report(options, &profiler)
					      : print_error(NULL, &err);
	if (how->command) {
		child_reap(how->command, 0);
		warn_of_status(how->command_name, how->command->status);
	}
	return ok;
}

static int profile_command(const struct options *options, struct store *store,
			   struct profiler_options *how)
{
	struct deltac_error err;
	int own_status, status;

	how->command_name = options->args[0];
	how->command = command_fork(options, &err);
	if (!how->command)
		return status_of(print_error(how->command_name, &err));
	own_status = status_of(profile(options, store, how));
	status = command_exit_status(how->command);
	child_close(how->command);
	return status ?: own_status;
}

/* A mistake in the name must not cost the profile. */
static bool check_writable(const char *path)
{
	scoped_free char *folder = strndup(path, basename(path) - path);
	struct deltac_error err;

	return !folder || access(*folder ? folder : ".", W_OK) == 0 ||
	       fail_errno(&err, "cannot write") || print_error(path, &err);
}

/* Folders can have colons, and so can C++ names; Go names can have slashes. */
static const char *probe_separator(const char *probe)
{
	const char *colon = strchr(basename(probe), ':');

	return colon ? colon : strchr(probe, ':');
}

static enum exit_status run(const struct options *options)
{
	const char *colon = options->probe ? probe_separator(options->probe) : NULL;
	scoped_free char *probe_file =
		colon ? strndup(options->probe, colon - options->probe) : NULL;
	scoped(store_close) struct store store = { 0 };
	scoped_free pid_vec pids = { 0 };
	struct profiler_options how = {
		.frequency = options->frequency ?: DEFAULT_FREQUENCY,
		.cgroup = options->cgroup,
		.is_off_cpu = options->off_cpu,
		.inlines = !options->no_inline,
		.probe_file = probe_file,
		.probe_symbol = colon ? colon + 1 : NULL,
		.pins = options->pins,
		.target = options->target,
		.object = profile_object,
		.object_size = profile_object_end - profile_object,
	};
	bool ok = true;

	if (!!options->arg_count + !!options->pids.len + !!options->cgroup + options->all != 1)
		return usage_error(
			"expected one of --pid PID, --cgroup NAME, --all and -- COMMAND...");
	if (options->probe && (!probe_file || !*probe_file || !colon[1]))
		return usage_error("--probe takes FILE:SYMBOL");
	if (options->off_cpu && (options->probe || options->frequency))
		return usage_error(
			"--off-cpu takes a stack at each wait, and so no frequency or probe");
	if (options->probe && options->frequency)
		return usage_error("--probe takes a stack at each call, and so no frequency");
	vec_each (path, &options->outputs)
		if (!report_format_for(*path))
			return usage_error("the name after -o must end in .svg, .folded or .pb.gz");
	vec_each (path, &options->outputs)
		if (!check_writable(*path))
			return EXIT_FAILED;
	vec_each (pid, &options->pids)
		ok &= add_process(&pids, *pid);
	if (!ok && !pids.len)
		return EXIT_FAILED;
	how.pids = pids;
	/* Without libdw there are no names, which must not first show when the samples are in. */
	delayed_load_libdw();
	/* A profile of many processes may use up its descriptors. */
	delayed_load_for_compiler();
	if (!open_store(options, &store))
		return EXIT_FAILED;
	store_use_servers(&store, 0);
	if (options->arg_count)
		return profile_command(options, &store, &how);
	return status_of(profile(options, &store, &how) && ok);
}

const struct command command_profile = {
	.name = "profile",
	.arguments = "-- COMMAND...\n--pid PID\n--cgroup NAME\n--all",
	.summary = "Sample stacks, unwound in the kernel",
	.details =
		"Profiles a command or running processes with their children, a cgroup, or everything, until they end, --duration passes or Ctrl-C is pressed. Prints the hottest functions, or with -o writes a flame graph (.svg), folded stacks (.folded) or pprof (.pb.gz), which only you may read. Stacks have the frames of Python, Ruby, PHP, Perl, Java, JavaScript and .NET, and other JIT code is named from perf maps and jitdumps. Without --pin-dir the maps are private, in layout native." URLS_HELP
		" Needs root, and runs COMMAND as root. As under time(1), standard output, Ctrl-C and the exit status are COMMAND's, and the summary goes to standard error. With --json, COMMAND's output goes there instead.",
	.max_args = ANY_NUMBER,
	.takes_command = true,
	.options = { OPT_PID, OPT_CGROUP, OPT_ALL, OPT_OFF_CPU, OPT_NO_INLINE, OPT_NO_NATIVE,
		     OPT_FREQUENCY, OPT_DURATION, OPT_PROBE, OPT_OUTPUT, TARGET_OPTIONS,
		     PIN_OPTIONS, OPT_QUIET, OPT_JSON },
	.run = run,
};
