/*
 * The functions of libc that the library takes over. libbpf, bcc and bpftrace all reach the kernel
 * through `syscall`. The library takes itself out of the environment, and puts itself back only if
 * the tool's own process calls exec, as `env` does for a script.
 */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "preload.h"

#define EXPORT __attribute__((visibility("default")))
#define PRELOAD "LD_PRELOAD="
#define ATTACH_UPROBE_MULTI 48
/* The wait for a file's rules, in steps of shared_await_change. */
#define RULES_STEPS 20

typedef long syscall_function(long number, ...);
typedef int exec_function(const char *path, char *const *argv, char *const *environment);

/* NULL outside the tool and its forks. */
struct wrap_shared *shared;
static const char *own_variable;
static syscall_function *real_syscall;

static char **find_variable(char **environment, const char *prefix)
{
	while (environment && *environment && strncmp(*environment, prefix, strlen(prefix)) != 0)
		environment++;
	return environment && *environment ? environment : NULL;
}

/* Not by unsetenv, which a shell defines anew. */
static void remove_variable(char **variable)
{
	for (; *variable; variable++)
		variable[0] = variable[1];
}

/* Ours is the first library. A colon follows it if the user had the variable too. */
static void leave_environment(char **variable)
{
	char *others;

	remove_variable(variable);
	variable = find_variable(environ, PRELOAD "/proc/");
	others = variable ? strchr(*variable, ':') : NULL;
	if (others)
		memmove(*variable + strlen(PRELOAD), others + 1, strlen(others));
	else if (variable)
		remove_variable(variable);
}

__attribute__((constructor)) static void start(void)
{
	char **variable = find_variable(environ, WRAP_VARIABLE "=");
	struct wrap_shared *memory;
	int fd;

	if (!variable)
		return;
	own_variable = strdup(*variable);
	fd = open(strchr(*variable, '=') + 1, O_RDWR | O_CLOEXEC);
	leave_environment(variable);
	if (fd < 0)
		return;
	memory = mmap(NULL, sizeof(*memory), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	close(fd);
	if (memory != MAP_FAILED && own_variable && memory->tool == getpid())
		shared = memory;
}

/* Another library's constructor may call it before ours has run. */
static syscall_function *find_syscall(void)
{
	if (!real_syscall)
		real_syscall = (syscall_function *)dlsym(RTLD_NEXT, "syscall");
	return real_syscall;
}

long real_bpf(int command, const void *attr, size_t size)
{
	long result = find_syscall()(SYS_bpf, command, attr, size);

	return result < 0 ? -errno : result;
}

long real_info(int fd, void *info, uint32_t size)
{
	uint64_t attr[] = { (uint64_t)size << 32 | (uint32_t)fd, (uintptr_t)info };

	return real_bpf(CALL_INFO, attr, sizeof(attr));
}

/*
 * Shows the watcher a file that the tool is about to probe or to run, by mapping it as code. Its
 * very first walks then have rules.
 */
static void await_rules(const char *path)
{
	struct stat status;
	void *page = MAP_FAILED;
	int fd;

	if (!shared || !shared->rewritten || stat(path, &status) != 0 || !S_ISREG(status.st_mode))
		return;
	fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return;
	page = mmap(NULL, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0);
	close(fd);
	if (page == MAP_FAILED)
		return;
	if (shared->watcher) {
		uint32_t turn = __atomic_add_fetch(&shared->asked, 1, __ATOMIC_SEQ_CST), answered;
		int steps = kill(shared->watcher, SIGUSR1) == 0 ? RULES_STEPS : 0;

		while (steps-- &&
		       (answered = __atomic_load_n(&shared->answered, __ATOMIC_SEQ_CST)) < turn)
			shared_await_change(&shared->answered, answered);
	}
	munmap(page, 1);
}

static long call_bpf(int command, const void *attr, size_t size)
{
	const struct {
		uint32_t program, target, attach_type, flags;
		const char *path;
	} *link = attr;
	long result;

	if (command == CALL_LOOKUP || command == CALL_DELETE || command == CALL_NEXT_KEY ||
	    command == CALL_LOOKUP_AND_DELETE)
		return shadow_element_call(command, attr, size);
	result = real_bpf(command, attr, size);
	if (command == CALL_PROG_LOAD)
		__atomic_add_fetch(&shared->programs, 1, __ATOMIC_RELAXED);
	/* The tool's own program goes first, so that its errors and its log are what they were. */
	if (result >= 0 && command == CALL_PROG_LOAD && program_replace((int)result, attr, size) &&
	    __atomic_add_fetch(&shared->rewritten, 1, __ATOMIC_RELAXED) == 1)
		await_rules(shared->library); /* It is in the tool's own stacks. */
	if (result >= 0 && command == CALL_LINK_CREATE && size >= sizeof(*link) &&
	    link->attach_type == ATTACH_UPROBE_MULTI)
		await_rules(link->path);
	return result;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
EXPORT long syscall(long number, ...)
{
	const int saved_errno = errno;
	va_list list;
	long a[6], result;

	va_start(list, number);
	for (size_t i = 0; i < 6; i++)
		a[i] = va_arg(list, long);
	va_end(list);
	if (shared && number == SYS_bpf) {
		result = call_bpf((int)a[0], (const void *)a[1], (uint32_t)a[2]);
		errno = result < 0 ? (int)-result : saved_errno;
		return result < 0 ? -1 : result;
	}
	result = find_syscall()(number, a[0], a[1], a[2], a[3], a[4], a[5]);
	if (shared && number == SYS_perf_event_open && result >= 0) {
		const struct perf_event_attr *event = (const void *)a[0];

		if (shared->uprobe_type && event->type == shared->uprobe_type)
			await_rules((const char *)event->config1);
	}
	return result;
}

static int execute(const char *name, const char *path, char *const *argv, char *const *environment)
{
	exec_function *real = (exec_function *)dlsym(RTLD_NEXT, name);
	char **own, **others, *preload = NULL;
	size_t count = 0;

	await_rules(path);
	if (!shared || shared->tool != getpid())
		return real(path, argv, environment);
	while (environment && environment[count])
		count++;
	own = calloc(count + 3, sizeof(*own));
	if (own && count)
		memcpy(own, environment, count * sizeof(*own));
	others = find_variable(own, PRELOAD);
	if (own && asprintf(&preload, PRELOAD "%s%s%s", shared->library, others ? ":" : "",
			    others ? *others + strlen(PRELOAD) : "") >= 0) {
		*(others ?: &own[count++]) = preload;
		own[count] = (char *)own_variable;
		real(path, argv, own);
		free(preload);
	}
	free(own);
	return -1;
}

EXPORT int execve(const char *path, char *const argv[], char *const environment[])
{
	return execute("execve", path, argv, environment);
}

EXPORT int execv(const char *path, char *const argv[])
{
	return execute("execve", path, argv, environ);
}

EXPORT int execvpe(const char *file, char *const argv[], char *const environment[])
{
	return execute("execvpe", file, argv, environment);
}

EXPORT int execvp(const char *file, char *const argv[])
{
	return execute("execvpe", file, argv, environ);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
