/* Finds a watcher's pins for `deltac wrap`, or makes both. */
#include "wrap_pins.h"

#include <deltac/trace.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "commands.h"
#include "watch.h"
#include "wrap/walker_code.h"

#define PRIVATE_PINS PIN_ROOT "/wrap"
#define FIRST_TURN 1

/* These two are the watcher's. The second is `asked` as of before its last sleep ended. */
static struct wrap_shared *watched;
static volatile sig_atomic_t asked;

static bool has_watcher(const char *dir)
{
	scoped(pins_close) struct pins pins = { 0 };
	struct watch_report report = { 0 };
	struct deltac_error ignored;
	bool is_alive =
		pins_open(&pins, &(struct pins_options){ .dir = dir }, PINS_READ, &ignored) &&
		pins.arch && pins_have(&pins, MAP_WATCH) &&
		watch_status_read(&pins, &report, &ignored) && report.is_alive;

	vec_free(&report.refusals);
	return is_alive;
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

static void take_question(int number)
{
	(void)number;
	asked = (sig_atomic_t)__atomic_load_n(&watched->asked, __ATOMIC_SEQ_CST);
}

static void answer(const struct watcher *watcher)
{
	if (watcher->is_ready && !watched->answered)
		shared_announce(&watched->answered, FIRST_TURN);
	if (watcher->is_ready && watched->answered < (uint32_t)asked &&
	    !watcher_has_new_files(watcher))
		shared_announce(&watched->answered, asked);
}

static _Noreturn void become_watcher(struct options options, struct wrap_shared *shared,
				     pid_t parent)
{
	sigset_t question;
	bool ok;

	/* Ctrl-C is the tool's, which goes on tracing until it has ended. */
	setsid();
	if (prctl(PR_SET_PDEATHSIG, (long)SIGKILL, 0L, 0L, 0L) != 0 || getppid() != parent)
		_exit(EXIT_FAILED);
	watched = shared;
	signal(SIGTERM, SIG_DFL);
	signal(SIGUSR1, take_question);
	sigemptyset(&question);
	sigaddset(&question, SIGUSR1);
	sigprocmask(SIG_SETMASK, &question, NULL);
	options.pins.dir = PRIVATE_PINS;
	/* The host's odd files are not this tool's concern. */
	if (!getenv("DELTAC_LIBBPF_LOG"))
		options.target.compile.warn = NULL;
	prctl(PR_SET_CHILD_SUBREAPER, 1L, 0L, 0L, 0L);
	ok = run_watcher(&options, answer);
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

	pins->shared->asked = FIRST_TURN;
	pid = fork();
	if (!pid)
		become_watcher(*options, pins->shared, parent);
	pins->watcher = pins->shared->watcher = MAX(pid, 0);
	return pid > 0 || fail_errno(err, "cannot start a watcher");
}

bool wrap_pins_open(struct wrap_pins *pins, const struct options *options,
		    struct wrap_shared *shared)
{
	const char *dir = options->pins.dir ?: DELTAC_PIN_DIR;
	const bool is_watched = has_watcher(dir);
	struct deltac_error err;

	pins->shared = shared;
	if (is_watched ||
	    (mount_private_bpffs(&err) && create_pins(&err) && start_watcher(pins, options, &err)))
		pins->object =
			walker_code_load(&shared->code, is_watched ? dir : PRIVATE_PINS, &err);
	if (pins->object) {
		shared_announce(&shared->state, WRAP_READY);
		return true;
	}
	warn_about(print_warning, options->args[0], "it keeps the kernel's stacks: %s", err.cause);
	shared_announce(&shared->state, WRAP_FAILED);
	return false;
}

void wrap_pins_check(struct wrap_pins *pins)
{
	if (!pins->watcher || waitpid(pins->watcher, NULL, WNOHANG) != pins->watcher)
		return;
	if (pins->shared->answered) {
		print_warning(NULL, "the watcher has ended, so new files get no rules");
	} else {
		print_warning(NULL,
			      "the watcher did not start, so the tool keeps the kernel's stacks");
		shared_announce(&pins->shared->state, WRAP_FAILED);
	}
	pins->watcher = pins->shared->watcher = 0;
}

void wrap_pins_close(struct wrap_pins *pins)
{
	if (pins->watcher) {
		kill(pins->watcher, SIGTERM);
		waitpid(pins->watcher, NULL, 0);
	}
	bpf_object__close(pins->object);
}
