/*
 * Decides which programs have the library. It takes itself out of the environment, and puts itself
 * back only for an exec that leads to the tool: one by the same process, as `env` makes, or by a
 * launcher's child.
 */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/util.h"
#include "preload.h"
#include "wrap/executable.h"

#define PRELOAD "LD_PRELOAD="

typedef int exec_function(const char *path, char *const *argv, char *const *environment);

/* Commands whose whole job is to run their arguments, and that fork to do so. */
static const char *const launchers[] = { "doas", "flock", "nsenter", "runuser", "strace",
					 "sudo", "time",  "timeout", "unshare" };

struct wrap_shared *shared;
static const char *own_variable;
static pid_t own_pid;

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
	own_pid = getpid();
	own_variable = strdup(*variable);
	fd = open(strchr(*variable, '=') + 1, O_RDWR | O_CLOEXEC);
	leave_environment(variable);
	if (fd < 0)
		return;
	memory = mmap(NULL, sizeof(*memory), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	close(fd);
	if (memory != MAP_FAILED && own_variable)
		shared = memory;
}

static bool leads_to_tool(void)
{
	for (size_t i = 0; i < ARRAY_LEN(launchers); i++)
		if (strcmp(program_invocation_short_name, launchers[i]) == 0)
			return true;
	return getpid() == own_pid;
}

/* Not after a change of user, or under another /proc or none, where ld.so would complain. */
static bool can_open_library(void)
{
	struct stat status;

	/* Unlike stat, access leaves out the capabilities that exec will drop. */
	return access(shared->library, R_OK) == 0 && stat(shared->library, &status) == 0 &&
	       status.st_dev == shared->library_device && status.st_ino == shared->library_inode;
}

static int execute(bool search, const char *path, char *const *argv, char *const *environment)
{
	exec_function *real = (exec_function *)dlsym(RTLD_NEXT, search ? "execvpe" : "execve");
	char **own, **others, *preload = NULL, file[PATH_MAX];
	size_t count = 0;

	if (!shared || !executable_find(path, search, file))
		return real(path, argv, environment);
	await_rules(file);
	if (!leads_to_tool() || !can_open_library() || executable_refuses_preload(file))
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

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
EXPORT int execve(const char *path, char *const argv[], char *const environment[])
{
	return execute(false, path, argv, environment);
}

EXPORT int execv(const char *path, char *const argv[])
{
	return execute(false, path, argv, environ);
}

EXPORT int execvpe(const char *file, char *const argv[], char *const environment[])
{
	return execute(true, file, argv, environment);
}

EXPORT int execvp(const char *file, char *const argv[])
{
	return execute(true, file, argv, environ);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

/* Or a tool that is linked with libasan would refuse to start, since that is not its first library.
 */
/* NOLINTBEGIN(*-reserved-identifier,cert-dcl*) */
EXPORT const char *__asan_default_options(void);
const char *__asan_default_options(void)
{
	return "verify_asan_link_order=0";
}
/* NOLINTEND(*-reserved-identifier,cert-dcl*) */
