/*
 * `deltac wrap`: runs a BPF tool with the library of tools/wrap/preload in it. The tool starts at
 * once, and waits for the walker and the pins only when it loads a program that needs them.
 */
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "base/file.h"
#include "commands.h"
#include "profile_command.h"
#include "wrap/executable.h"
#include "wrap/walker_code.h"
#include "wrap_pins.h"

/* They are passed on to the tool. Those that stop and continue a job reach it with its group. */
static const int forwarded[] = { SIGHUP,  SIGINT,  SIGQUIT, SIGTERM, SIGUSR1,
				 SIGUSR2, SIGALRM, SIGPIPE, SIGWINCH };

/* Makes a memfd that stays open, and gives the path by which the tool can open it. */
static int publish(const char *name, size_t size, char path[32], struct deltac_error *err)
{
	int fd = memfd_create(name, MFD_CLOEXEC);
	char self[12] = "";

	if (fd < 0 || ftruncate(fd, (off_t)size) != 0 ||
	    readlink("/proc/self", self, sizeof(self) - 1) < 0) {
		error_set(err, DELTAC_SYSTEM, errno, "cannot share memory through /proc");
		return -1;
	}
	snprintf(path, 32, "/proc/%s/fd/%hu", self, (unsigned short)fd);
	return fd;
}

/* It stays mapped, so that a watcher finds it however soon the tool ends. */
static bool publish_library(struct wrap_shared *shared, struct deltac_error *err)
{
	const int fd = publish("deltac-wrap.so", 0, shared->library, err);
	struct stat status;

	if (fd < 0)
		return false;
	if (!write_all(fd, wrap_library, wrap_library_end - wrap_library) ||
	    fchmod(fd, 0444) != 0 || fstat(fd, &status) != 0 ||
	    mmap(NULL, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0) == MAP_FAILED)
		return fail_errno(err, "cannot share a library");
	shared->library_device = status.st_dev;
	shared->library_inode = status.st_ino;
	return true;
}

/* Makes the shared memory, and the environment that leads the tool to it. NULL on failure. */
static struct wrap_shared *share(struct deltac_error *err)
{
	const char *others = getenv("LD_PRELOAD");
	scoped_free char *preload = NULL;
	struct wrap_shared *shared;
	char path[32], type[16];
	int fd = publish("deltac-wrap", sizeof(*shared), path, err);

	if (fd < 0)
		return NULL;
	shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (shared != MAP_FAILED && !publish_library(shared, err))
		return NULL;
	if (shared == MAP_FAILED ||
	    asprintf(&preload, "%s%s%s", shared->library, others ? ":" : "", others ?: "") < 0 ||
	    setenv(WRAP_VARIABLE, path, true) != 0 || setenv("LD_PRELOAD", preload, true) != 0) {
		error_set(err, DELTAC_SYSTEM, errno, "cannot share memory");
		return NULL;
	}
	read_kernel_text(type, sizeof(type), "/sys/bus/event_source/devices/uprobe/type");
	shared->uprobe_type = strtoul(type, NULL, 10);
	return shared;
}

static void block_signals(sigset_t *blocked)
{
	sigemptyset(blocked);
	sigaddset(blocked, SIGCHLD);
	for (size_t i = 0; i < ARRAY_LEN(forwarded); i++)
		sigaddset(blocked, forwarded[i]);
	sigprocmask(SIG_BLOCK, blocked, NULL);
	signal(SIGCHLD, SIG_DFL);
}

static void await_tool(struct child *tool, const sigset_t *blocked, struct wrap_pins *pins)
{
	while (!child_reap(tool, WNOHANG)) {
		siginfo_t info;
		int number = sigwaitinfo(blocked, &info);

		/* The terminal signals a whole process group, but at a hang-up only its leader. */
		if (number == SIGCHLD)
			wrap_pins_check(pins);
		else if (number > 0 && info.si_pid != getpid() && info.si_pid != tool->pid &&
			 (info.si_code != SI_KERNEL || number == SIGHUP || number == SIGALRM))
			kill(tool->pid, number);
	}
}

static void print_summary(const struct bpf_object *object, const struct wrap_shared *shared)
{
	uint64_t ends[WRAP_COUNTERS] = { 0 }, walks = 0, whole = 0;
	uint32_t commonest = DELTAC_END_NOT_YET;
	char rest[96] = "", unstored[80] = "", kept[64] = "";

	walker_code_read_counters(object, ends);
	for (uint32_t end = 0; end < DELTAC_END_COUNT; end++) {
		walks += ends[end];
		if (deltac_end_is_whole(end))
			whole += ends[end];
		else if (ends[end] > ends[commonest])
			commonest = end;
	}
	if (whole < walks)
		snprintf(rest, sizeof(rest), " (%s); of the rest, %" PRIu64 " ended as %s",
			 percent(whole, walks).text, ends[commonest], deltac_end_name(commonest));
	if (ends[COUNT_UNSTORED])
		snprintf(unstored, sizeof(unstored),
			 "; %" PRIu64 " did not fit in the tool's stack map", ends[COUNT_UNSTORED]);
	if (shared->refused)
		snprintf(kept, sizeof(kept), "; %u program%s kept the kernel's stacks",
			 shared->refused, plural(shared->refused));
	print_line_to(stderr, "deltac: %" PRIu64 " of %" PRIu64 " user stack%s whole%s%s%s", whole,
		      walks, walks == 1 ? " was" : "s were", rest, unstored, kept);
}

/* Whoever waits for us sees what it would have seen of the tool. */
static enum exit_status end_as(const struct child *tool)
{
	sigset_t fatal;

	if (!tool->exec_errno && WIFSIGNALED(tool->status)) {
		setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 });
		signal(WTERMSIG(tool->status), SIG_DFL);
		raise(WTERMSIG(tool->status));
		sigemptyset(&fatal);
		sigaddset(&fatal, WTERMSIG(tool->status));
		sigprocmask(SIG_UNBLOCK, &fatal, NULL);
	}
	return command_exit_status(tool);
}

static void warn_unreached(const char *name, const char *cause)
{
	warn_about(
		print_warning, name,
		"%s, so any stacks are the kernel's. A BPF program of your own can include <deltac/trace.bpf.h>",
		cause);
}

static void report(const struct options *options, const struct wrap_pins *pins)
{
	const struct wrap_shared *shared = pins->shared;

	if (shared->has_perf_callchains && !shared->rewritten && !shared->refused)
		warn_unreached(options->args[0], "it took stacks without BPF, as perf does");
	else if (!shared->programs)
		warn_unreached(
			options->args[0],
			"it loaded no BPF program, or did so out of reach: in Go, statically or in a child");
	else if (!options->quiet)
		print_summary(pins->object, shared);
}

static enum exit_status run(const struct options *options)
{
	scoped(child_close) struct child tool = { 0 };
	const char *name = options->args[0];
	struct wrap_shared *shared = NULL;
	struct wrap_pins pins = { 0 };
	struct deltac_error err;
	char path[PATH_MAX];
	sigset_t blocked;
	bool is_set_up;

	if (executable_find(name, true, path) && executable_refuses_preload(path))
		warn_unreached(name, "it is static, set-ID or not linked with glibc");
	else if (!(shared = share(&err)))
		warn_unreached(name, err.cause);
	if (!child_fork(&tool, options->args, CHILD_DIES_WITH_US, NULL, &err))
		return status_of(print_error(name, &err));
	block_signals(&blocked);
	child_release(&tool);
	if (!child_check_exec(&tool, &err)) {
		print_error(name, &err);
		return command_exit_status(&tool);
	}
	is_set_up = shared && wrap_pins_open(&pins, options, shared);
	await_tool(&tool, &blocked, &pins);
	if (is_set_up)
		report(options, &pins);
	wrap_pins_close(&pins);
	return end_as(&tool);
}

const struct command command_wrap = {
	.name = "wrap",
	.arguments = "-- TOOL [ARGUMENT...]",
	.summary = "Give an unchanged BPF tool whole user stacks",
	.details =
		"Runs TOOL, such as bpftrace or one of bcc's, so that its calls of bpf_get_stackid and bpf_get_stack for user stacks need no frame pointers. It uses the pins of a running `deltac watch`, or else keeps pins of its own for as long as TOOL runs. The output, the signals and the exit status are TOOL's. At the end, a line on standard error says how many stacks were whole." URLS_HELP
		" Needs root.",
	.min_args = 1,
	.max_args = ANY_NUMBER,
	.takes_command = true,
	.options = { OPT_PIN_DIR, TARGET_OPTIONS, OPT_MAX_MEMORY, OPT_QUIET },
	.run = run,
};
