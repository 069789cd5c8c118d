/* Forwards signals to the profiled command, ends it, and converts its wait status. */
#include "profile_command.h"

#include <signal.h>
#include <sys/wait.h>

#define GRACE_MS 2000
#define CHECK_INTERVAL_MS 10

static const int forwarded[] = { SIGINT, SIGQUIT, SIGTERM, SIGHUP };

static struct child command;
static sigset_t ignored_by_command;
static volatile sig_atomic_t was_signalled;

static void forward(int number, siginfo_t *info, void *context)
{
	int saved_errno = errno;
	bool is_from_keyboard =
		info->si_code == SI_KERNEL && (number == SIGINT || number == SIGQUIT);
	bool is_ignored = sigismember(&ignored_by_command, number);

	(void)context;
	/* The terminal signals a whole process group, which the command may have left. */
	if (command.pid &&
	    !(is_from_keyboard && (is_ignored || getpgid(command.pid) == getpgrp()))) {
		was_signalled = true;
		/* A script's background jobs ignore SIGINT, yet `kill -INT $!` must end the
		 * profile. */
		kill(command.pid, is_ignored ? SIGTERM : number);
	}
	errno = saved_errno;
}

struct child *command_fork(const struct options *options, struct deltac_error *err)
{
	struct sigaction action = { .sa_sigaction = forward, .sa_flags = SA_SIGINFO | SA_RESTART };

	/* First, so that it inherits the dispositions that deltac was started with. */
	if (!child_fork(&command, options->args, options->json ? CHILD_OUTPUT_TO_STDERR : 0,
			options->has_account ? &options->account : NULL, err))
		return NULL;
	for (size_t i = 0; i < ARRAY_LEN(forwarded); i++) {
		struct sigaction old;

		sigaction(forwarded[i], NULL, &old);
		if (old.sa_handler == SIG_IGN)
			sigaddset(&ignored_by_command, forwarded[i]);
		/*
		 * As with catch_interruptions, what is ignored stays so
		 * but for SIGINT from kill.
		 */
		if (old.sa_handler != SIG_IGN || forwarded[i] == SIGINT)
			sigaction(forwarded[i], &action, NULL);
	}
	/* If it were ignored, the kernel would discard the command's status. */
	signal(SIGCHLD, SIG_DFL);
	return &command;
}

bool command_was_signalled(void)
{
	return was_signalled;
}

void command_await_briefly(struct child *child)
{
	for (int ms = 0; ms < GRACE_MS && !child_reap(child, WNOHANG); ms += CHECK_INTERVAL_MS)
		usleep(CHECK_INTERVAL_MS * 1000);
}

void command_terminate(struct child *child)
{
	if (child_reap(child, WNOHANG))
		return;
	kill(child->pid, SIGTERM);
	command_await_briefly(child);
	child_close(child);
}

int command_exit_status(const struct child *child)
{
	if (child->exec_errno)
		return child->exec_errno == ENOENT ? 127 : 126;
	return WIFSIGNALED(child->status) ? 128 + WTERMSIG(child->status)
					  : WEXITSTATUS(child->status);
}
