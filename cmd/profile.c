/* `deltac profile`: runs the profiler until its end, and writes the reports. */
#include <signal.h>

#include "commands.h"
#include "delayed.h"
#include "pids.h"
#include "profile/profiler.h"
#include "profile/sample_sites.h"
#include "profile_command.h"
#include "profile_files.h"
#include "profile_gaps.h"
#include "profile_summary.h"
#include "profile_writer.h"
#include "stack/snapshot.h"

#define DEFAULT_FREQUENCY 999

/* From profile_object.S. */
extern const char profile_object[], profile_object_end[];

static bool add_sleeper(struct profiler *p, const struct snapshot *snapshot,
			const struct thread_stack *thread)
{
	scoped_free site_vec sites = { 0 };
	char cgroups[2 * PATH_MAX],
		*line = read_kernel_text(cgroups, sizeof(cgroups), "/proc/%d/task/%d/cgroup",
					 snapshot->pid, thread->tid)
				? strstr(cgroups, "0::/")
				: NULL;
	const struct sample sample = { .command = thread->name,
				       .cgroup = line ? strsep(&line, "\n") + strlen("0::") : NULL,
				       .pid = snapshot->pid,
				       .tid = thread->tid,
				       .end = thread->end };

	return sites_of_walk(&sites, &snapshot->space, &thread->frames) &&
	       samples_add_sleeper(&p->samples, sample, &sites, p->started_ns);
}

/* A thread that stays blocked throughout would never be seen by the scheduler's tracepoint. */
static void add_sleepers(struct profiler *p)
{
	struct frame_names *names = &p->samples.sent.current;

	vec_each (pid, &p->initial_pids) {
		scoped(snapshot_free) struct snapshot snapshot = { .names = *names };
		struct deltac_error ignored;

		snapshot_process(&snapshot, &p->objects, *pid, &ignored);
		/* The samples have lent their names, and take them back. */
		*names = snapshot.names;
		snapshot.names = (struct frame_names){ 0 };
		vec_each (thread, &snapshot.threads)
			if (thread->was_asleep && !add_sleeper(p, &snapshot, thread))
				p->samples.lacked_memory = true;
	}
}

static void record(const struct options *options, struct profiler *p, struct writer *writer)
{
	/* A command is left to finish, since ending its profile would end it too. */
	bool needs_reader = !options->arg_count && !options->outputs.len;

	while (!p->has_ended && !p->samples.lacked_memory && !was_interrupted() &&
	       !command_was_signalled() && !(needs_reader && reader_has_gone()) &&
	       (!options->duration_ns || profiler_elapsed_ns(p) < options->duration_ns)) {
		profiler_poll(p);
		writer_poll(writer, &p->periods, false);
		if (!options->arg_count)
			print_progress("%" PRIu64 " samples; Ctrl-C ends the profile",
				       samples_count(&p->samples));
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

static void print_failure(void *has_failed, const struct deltac_error *err)
{
	*(bool *)has_failed = !print_error(NULL, err);
}

static bool report(const struct options *options, struct profiler *p)
{
	scoped(strings_free) string_vec written = { 0 };
	struct period *period = *p->periods.finished.at;
	struct deltac_error err;
	bool has_failed = false;

	files_write(options, &period->profile, &written, print_failure, &has_failed);
	if (has_failed && !written.len)
		return false;
	if (!print_summary(options, p, period, &err))
		return print_error(NULL, &err);
	if (!options->json && !options->quiet)
		vec_each (path, &written)
			print_line_to(summary_stream(options), "wrote %s", *path);
	return !has_failed;
}

/* With --every it fails only if no period has been written whole. */
static bool finish(const struct options *options, struct profiler *p, struct writer *writer)
{
	struct deltac_error err;
	const bool ok = profiler_finish(p, &err) || print_error(NULL, &err);

	if (ok)
		warn_of_gaps(p);
	if (!options->every_ns)
		return ok && report(options, p);
	writer_poll(writer, &p->periods, true);
	print_periods_end(options, p, writer->lost);
	return ok && writer->lost < writer->periods;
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
	/* Its thread may outlast this function, if a disk hangs. */
	static struct writer writer;
	struct deltac_error err;
	char subject[128];
	bool ok;

	writer.options = options;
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
	profiler.periods.blank.labels = options->labels;
	profiler.periods.blank.title = options->all    ? "all processes"
				       : how->cgroup   ? profiler.cgroup
				       : how->pids.len ? subject
						       : options->args[0];
	if (how->is_off_cpu)
		add_sleepers(&profiler);
	if (options->every_ns)
		print_periods_begin(options);
	record(options, &profiler, &writer);
	profiler_stop(&profiler);
	if (how->command)
		end_command(&profiler);
	ok = finish(options, &profiler, &writer);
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
		.every_ns = options->every_ns,
		.duration_ns = options->duration_ns,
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
	enum exit_status status;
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
	status = files_check(options);
	if (status != EXIT_DONE)
		return status;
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
		"Profiles a command or running processes with their children, a cgroup, or everything, until they end, --duration passes or Ctrl-C is pressed. Prints the hottest functions, or with -o writes a flame graph (.svg), folded stacks (.folded) or pprof (.pb.gz), which only you may read. Stacks have the frames of Python, Ruby, PHP, Perl, Java, JavaScript and .NET, and other JIT code is named from perf maps and jitdumps. In pprof, samples have their cgroup, container, trace and span as labels. Without --pin-dir the maps are private, in layout native." URLS_HELP
		" Needs root, and without --user runs COMMAND as root. As under time(1), standard output, Ctrl-C and the exit status are COMMAND's, and the summary goes to standard error. With --json, COMMAND's output goes there instead.",
	.max_args = ANY_NUMBER,
	.takes_command = true,
	.options = { OPT_PID, OPT_CGROUP, OPT_ALL, OPT_OFF_CPU, OPT_NO_INLINE, OPT_NO_NATIVE,
		     OPT_FREQUENCY, OPT_DURATION, OPT_EVERY, OPT_LABEL, OPT_USER, OPT_PROBE,
		     OPT_OUTPUT, TARGET_OPTIONS, PIN_OPTIONS, OPT_QUIET, OPT_JSON },
	.run = run,
};
