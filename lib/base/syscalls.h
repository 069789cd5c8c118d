/* Linux system calls for which glibc has had wrappers only since 2.36. Each sets errno. */
#ifndef BASE_SYSCALLS_H
#define BASE_SYSCALLS_H

#include <linux/mount.h>
#include <sys/syscall.h>
#include <unistd.h>

static inline int sys_pidfd_open(pid_t pid)
{
	return (int)syscall(__NR_pidfd_open, pid, 0);
}

/* Mounts a new file system that is attached nowhere. Returns a descriptor for its root, or -1. */
static inline int sys_mount_detached(const char *type)
{
	int context = (int)syscall(__NR_fsopen, type, FSOPEN_CLOEXEC), root = -1;

	if (context < 0)
		return -1;
	if (syscall(__NR_fsconfig, context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) == 0)
		root = (int)syscall(__NR_fsmount, context, FSMOUNT_CLOEXEC, 0);
	close(context);
	return root;
}

#endif
