/* Takes over libc's `syscall`, through which libbpf, bcc and bpftrace all reach the kernel. */
#include <dlfcn.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <stdarg.h>

#include "preload.h"

#define ATTACH_UPROBE_MULTI 48

typedef long syscall_function(long number, ...);

static syscall_function *real_syscall;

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
		await_rules("/proc/self/exe"); /* A tool may take its own stacks. */
	if (result >= 0 && command == CALL_LINK_CREATE && size >= sizeof(*link) &&
	    link->attach_type == ATTACH_UPROBE_MULTI)
		await_rules(link->path);
	return result;
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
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
		if (event->sample_type & PERF_SAMPLE_CALLCHAIN)
			shared->has_perf_callchains = true;
		errno = saved_errno;
	}
	return result;
}
