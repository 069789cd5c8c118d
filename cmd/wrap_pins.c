/* Finds a watcher's pins for `deltac wrap`, or makes both. */
#include "wrap_pins.h"

#include <deltac/trace.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "commands.h"
#include "watch.h"
#include "wrap/prefetch.h"
#include "wrap/walker_code.h"

#define PRIVATE_PINS PIN_ROOT "/wrap"

static struct prefetcher prefetcher;

static void add_loaded_by_hand(const struct pins *pins, string_vec *paths)
{
	scoped(inode_vec_free) inode_vec records = { 0 };

	inodes_list(pins, &records, &(struct deltac_error){ 0 });
	vec_each (record, &records)
		if (!(record->entry.flags & DELTAC_INODE_BY_WATCH) && !record->key.page_offset)
			inode_record_paths(record, paths);
}

/* If there is none, what `deltac load` has put into those pins is wanted in the private ones. */
static bool has_watcher(const char *dir, string_vec *wanted)
{
	scoped(pins_close) struct pins pins = { 0 };
	struct watch_report report = { 0 };
	struct deltac_error ignored;

	if (!pins_open(&pins, &(struct pins_options){ .dir = dir }, PINS_READ, &ignored) ||
	    !pins.arch || !pins_have(&pins, MAP_WATCH))
		return false;
	watch_status_read(&pins, &report, &ignored);
	vec_free(&report.refusals);
	pins_unlock(&pins);
	if (!report.is_alive)
		add_loaded_by_hand(&pins, wanted);
	return report.is_alive;
}

/* It is /sys that must not pass the mount on, since in a chroot the root is no mount point. */
static bool mount_private_bpffs(struct deltac_error *err)
{
	return (unshare(CLONE_NEWNS) == 0 &&
		mount(NULL, "/sys", NULL, MS_REC | MS_SLAVE, NULL) == 0 &&
		mount("bpf", PIN_ROOT, "bpf", 0, "mode=700") == 0) ||
	       fail_errno(err, "cannot mount a bpffs%s",
			  errno == EPERM ? ", which needs root" : "");
}

/* First, so that the watcher and the walker can then be loaded side by side. */
static bool create_pins(struct deltac_error *err)
{
	const struct pins_options options = { .dir = PRIVATE_PINS, .layout = &layout_native };
	scoped(pins_close) struct pins pins = { 0 };

	if (!arch_of_host())
		return fail(err, DELTAC_UNSUITABLE, "this host's machine is not handled");
	return pins_open(&pins, &options, PINS_CREATE, err) &&
	       pins_create(&pins, arch_of_host(), err);
}

static void announce_ready(const struct watcher *watcher)
{
	if (watcher->is_ready && !prefetcher.shared->watcher_is_ready)
		shared_announce(&prefetcher.shared->watcher_is_ready, true);
}

static _Noreturn void become_watcher(struct options options, pid_t parent)
{
	sigset_t none;
	bool ok;

	/* Ctrl-C is the tool's, which goes on tracing until it has ended. */
	setsid();
	if (prctl(PR_SET_PDEATHSIG, (long)SIGKILL, 0L, 0L, 0L) != 0 || getppid() != parent)
		_exit(EXIT_FAILED);
	signal(SIGTERM, SIG_DFL);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	options.pins.dir = PRIVATE_PINS;
	/* The host's odd files are not this tool's concern. */
	if (!getenv("DELTAC_LIBBPF_LOG"))
		options.target.compile.warn = NULL;
	prctl(PR_SET_CHILD_SUBREAPER, 1L, 0L, 0L, 0L);
	/* On a busy host, SCHED_IDLE would get too little time even to exit when the tool does. */
	ok = run_watcher(&options, SCHED_BATCH, announce_ready);
	/* Its jobs have been killed, but one may be stuck in a file system. */
	signal(SIGALRM, SIG_DFL);
	alarm(1);
	while (wait(NULL) > 0)
		continue;
	_exit(status_of(ok));
}

static bool start_watcher(struct wrap_pins *pins, const struct options *options,
			  struct deltac_error *err)
{
	const pid_t parent = getpid();
	pid_t pid;

	pid = fork();
	if (!pid)
		become_watcher(*options, parent);
	pins->watcher = MAX(pid, 0);
	return pid > 0 || fail_errno(err, "cannot start a watcher");
}

bool wrap_pins_open(struct wrap_pins *pins, const struct options *options,
		    struct wrap_shared *shared)
{
	const char *dir = options->pins.dir ?: DELTAC_PIN_DIR;
	const bool is_watched = has_watcher(dir, &prefetcher.backlog);
	struct deltac_error err;

	pins->shared = prefetcher.shared = shared;
	shared->watcher_is_ready = is_watched;
	/* It is in the tool's own stacks. */
	strings_add(&prefetcher.backlog, shared->library);
	dir = is_watched ? dir : PRIVATE_PINS;
	if (is_watched ||
	    (mount_private_bpffs(&err) && create_pins(&err) && start_watcher(pins, options, &err)))
		pins->object = walker_code_load(&shared->code, dir, &err);
	if (pins->object)
		shared_announce(&shared->state, WRAP_HAS_WALKER);
	if (pins->object && prefetcher_start(&prefetcher, dir, &err))
		return true;
	warn_about(print_warning, options->args[0], "it keeps the kernel's stacks: %s", err.cause);
	shared_announce(&shared->state, WRAP_ABSENT);
	return false;
}

void wrap_pins_check(struct wrap_pins *pins)
{
	if (!pins->watcher || waitpid(pins->watcher, NULL, WNOHANG) != pins->watcher)
		return;
	if (pins->shared->watcher_is_ready) {
		print_warning(NULL, "the watcher has ended, so new files get no rules");
	} else {
		print_warning(NULL,
			      "the watcher did not start, so the tool keeps the kernel's stacks");
		shared_announce(&pins->shared->state, WRAP_ABSENT);
	}
	pins->watcher = 0;
}

void wrap_pins_close(struct wrap_pins *pins)
{
	/* A watcher that stays would complain of a library that has vanished before it was read. */
	while (pins->shared && !pins->watcher &&
	       shared_read(&pins->shared->state) == WRAP_HAS_WALKER)
		shared_await_change(&pins->shared->state, WRAP_HAS_WALKER, NULL);
	if (pins->shared)
		shared_announce(&pins->shared->state, WRAP_ABSENT);
	if (pins->watcher) {
		kill(pins->watcher, SIGTERM);
		waitpid(pins->watcher, NULL, 0);
	}
	bpf_object__close(pins->object);
}
