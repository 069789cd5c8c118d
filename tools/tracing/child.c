/*
 * The child blocks on a socket pair until the parent sends a byte. The socket is
 * close-on-exec, so the parent then reads end of file if exec succeeds, and an errno if it
 * fails.
 */
#include "tracing/child.h"

#include <grp.h>
#include <pwd.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

static bool become(const struct account *account)
{
	const struct passwd *entry = getpwuid(account->user);

	return setenv("HOME", entry ? entry->pw_dir : "/", true) == 0 &&
	       (entry ? setenv("USER", entry->pw_name, true) == 0 &&
				setenv("LOGNAME", entry->pw_name, true) == 0 &&
				initgroups(entry->pw_name, account->group) == 0
		      : unsetenv("USER") == 0 && unsetenv("LOGNAME") == 0 &&
				setgroups(0, NULL) == 0) &&
	       setgid(account->group) == 0 && setuid(account->user) == 0;
}

static _Noreturn void wait_and_exec(char *const *argv, const struct account *account, int socket)
{
	int cause;

	/* If the parent dies first, the command never runs. */
	if (read(socket, &cause, 1) == 1) {
		/* deltac ignores SIGXFSZ, and the command would inherit that. */
		signal(SIGXFSZ, SIG_DFL);
		if (!account || become(account))
			execvp(argv[0], argv);
		cause = errno;
		send(socket, &cause, sizeof(cause), MSG_NOSIGNAL);
	}
	_exit(127);
}

bool child_fork(struct child *child, char *const *argv, int flags, const struct account *account,
		struct deltac_error *err)
{
	int ends[2];
	pid_t pid;

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
		return fail_errno(err, "cannot run");
	pid = fork();
	if (pid < 0)
		error_set(err, DELTAC_SYSTEM, errno, "cannot run");
	if (pid <= 0)
		close(ends[0]);
	if (pid == 0 && flags & CHILD_OUTPUT_TO_STDERR)
		dup2(STDERR_FILENO, STDOUT_FILENO);
	if (pid == 0 && flags & CHILD_DIES_WITH_US)
		prctl(PR_SET_PDEATHSIG, (long)SIGKILL, 0L, 0L, 0L);
	if (pid == 0)
		wait_and_exec(argv, account, ends[1]);
	close(ends[1]);
	*child = (struct child){ .pid = MAX(pid, 0), .socket = pid > 0 ? ends[0] : 0 };
	return pid > 0;
}

void child_release(struct child *child)
{
	send(child->socket, "", 1, MSG_NOSIGNAL);
}

bool child_check_exec(struct child *child, struct deltac_error *err)
{
	int cause;

	if (TEMP_FAILURE_RETRY(read(child->socket, &cause, sizeof(cause))) != sizeof(cause))
		return true;
	errno = child->exec_errno = cause;
	return fail_errno(err, "cannot run");
}

bool child_reap(struct child *child, int flags)
{
	if (child->pid && TEMP_FAILURE_RETRY(waitpid(child->pid, &child->status, flags)) != 0)
		child->pid = 0;
	return !child->pid;
}

void child_close(struct child *child)
{
	if (child->pid) {
		kill(child->pid, SIGKILL);
		waitpid(child->pid, NULL, __WALL);
	}
	if (child->socket)
		close(child->socket);
	*child = (struct child){ 0 };
}

void raise_descriptor_limit(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
		limit.rlim_cur = limit.rlim_max;
		setrlimit(RLIMIT_NOFILE, &limit);
	}
}
