/* `deltac watch`: sets the process up as a daemon, and runs the watcher until a signal ends it. */
#include "watch.h"

#include <malloc.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/clock.h"
#include "commands.h"
#include "delayed.h"

#define DEFAULT_MAX_STORE (256U << 20)
#define DEFAULT_TIME_LIMIT_NS (20 * NS_PER_SECOND)

/* systemd's protocol for Type=notify is one datagram. A leading @ means an abstract socket. */
static void notify_ready(void)
{
	const char *name = getenv("NOTIFY_SOCKET");
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	size_t size = name ? strlen(name) : 0;
	scoped_fd int fd = -1;

	if (!size || size > sizeof(address.sun_path))
		return;
	memcpy(address.sun_path, name, size);
	if (*name == '@')
		address.sun_path[0] = '\0';
	fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	if (sendto(fd, "READY=1", strlen("READY=1"), 0, (struct sockaddr *)&address,
		   offsetof(struct sockaddr_un, sun_path) + size) < 0)
		warn_about(print_warning, name, "cannot notify: %s", strerror(errno));
}

static void say_ready(const struct watcher *watcher)
{
	const struct budget *budget = &watcher->budget;
	static bool has_said_it;

	if (!watcher->is_ready || has_said_it)
		return;
	has_said_it = true;
	print_line("%s: ready, with %zu file%s in %" PRIu64 " of %" PRIu64 " kernel bytes",
		   budget->loader.registry.pins.dir, budget->tables.len, plural(budget->tables.len),
		   budget->bytes, budget->max_bytes);
	fflush(stdout);
	/* Whoever has started us may not have waited for that line. */
	clearerr(stdout);
	notify_ready();
}

/* Sets the mask with which to sleep; signals are taken only then. */
static void become_daemon(sigset_t *sleeping)
{
	sigset_t ending;

	/* main's tuning suits a short run, but this process stays small and forks often. */
	prctl(PR_SET_THP_DISABLE, 1L, 0L, 0L, 0L);
	mallopt(M_MMAP_THRESHOLD, 1 << 20);
	mallopt(M_TRIM_THRESHOLD, 1 << 20);
	catch_interruptions();
	signal(SIGPIPE, SIG_IGN);
	signal(SIGCHLD, SIG_IGN);
	sigemptyset(&ending);
	sigaddset(&ending, SIGINT);
	sigaddset(&ending, SIGTERM);
	sigaddset(&ending, SIGHUP);
	sigprocmask(SIG_BLOCK, &ending, sleeping);
}

static bool watch(struct store *store, const struct watcher_options *options,
		  void (*polled)(const struct watcher *watcher))
{
	scoped(watcher_close) struct watcher watcher;
	struct deltac_error err;
	sigset_t sleeping;
	bool ok;

	become_daemon(&sleeping);
	ok = watcher_start(&watcher, store, options, &err);
	while (ok && !was_interrupted() && (ok = watcher_poll(&watcher, &sleeping, &err)))
		polled(&watcher);
	return ok || print_error(watcher.budget.loader.registry.pins.dir, &err);
}

bool run_watcher(const struct options *options, int inference_policy,
		 void (*polled)(const struct watcher *watcher))
{
	scoped(store_close) struct store store = { 0 };
	struct watcher_options how = {
		.pins = options->pins,
		.compile = options->target.compile,
		.max_memory = options->max_memory,
		.max_store = options->max_store ?: DEFAULT_MAX_STORE,
		.time_limit_ns = options->time_limit_ns ?: DEFAULT_TIME_LIMIT_NS,
		.metrics_path = options->metrics,
		.inference_policy = inference_policy,
	};

	how.pins.layout = &layout_native;
	/* The children that compile cannot open files. */
	delayed_load_for_compiler();
	return open_store(options, &store) && watch(&store, &how, polled);
}

static enum exit_status run(const struct options *options)
{
	if (options->pins.layout && options->pins.layout != &layout_native)
		return usage_error("it keeps only pins of layout native");
	return status_of(run_watcher(options, SCHED_IDLE, say_ready));
}

const struct command command_watch = {
	.name = "watch",
	.summary = "Keep the native pins complete for all that runs",
	.details =
		"Loads what the processes of its PID namespace and of those below it have mapped, prints one line, and then loads each new program and library as it is run. Blobs come from the store or a package, or are compiled by a child without privileges and kept in the store's folder `watched`. To stay within --max-memory it evicts what it has loaded itself, first what no process maps. It runs until a signal ends it, and the pins stay." URLS_HELP
		" Needs root.",
	.options = { PIN_OPTIONS, OPT_STORE, OPT_DEBUG_DIR, OPT_NO_INFER, OPT_MAX_MEMORY,
		     OPT_MAX_STORE, OPT_METRICS, OPT_TIME_LIMIT, OPT_MODE, OPT_GROUP },
	.run = run,
};
