/* Linux system calls for which glibc has had wrappers only since 2.36. Each sets errno. */
#ifndef BASE_SYSCALLS_H
#define BASE_SYSCALLS_H

#include <sys/syscall.h>
#include <unistd.h>

/*
 * The kernel headers of a build host may be older than these calls. Since Linux 5.1 a new call has
 * one number on all machines, but for three that add an offset.
 */
#if !defined(__NR_pidfd_open) && (defined(__alpha__) || defined(__ia64__) || defined(__mips__))
#error "this machine needs the headers of Linux 5.3 or later"
#endif
#ifndef __NR_fsopen
#define __NR_fsopen 430
#define __NR_fsconfig 431
#define __NR_fsmount 432
#endif
#ifndef __NR_pidfd_open
#define __NR_pidfd_open 434
#endif

/* From <linux/mount.h>, which old systems lack and which clashes with some <sys/mount.h>. */
enum {
	SYS_FSOPEN_CLOEXEC = 1,
	SYS_FSCONFIG_CMD_CREATE = 6,
	SYS_FSMOUNT_CLOEXEC = 1
};

static inline int sys_pidfd_open(pid_t pid)
{
	return (int)syscall(__NR_pidfd_open, pid, 0);
}

/* Mounts a new file system that is attached nowhere. Returns a descriptor for its root, or -1. */
static inline int sys_mount_detached(const char *type)
{
	int context = (int)syscall(__NR_fsopen, type, SYS_FSOPEN_CLOEXEC), root = -1;

	if (context < 0)
		return -1;
	if (syscall(__NR_fsconfig, context, SYS_FSCONFIG_CMD_CREATE, NULL, NULL, 0) == 0)
		root = (int)syscall(__NR_fsmount, context, SYS_FSMOUNT_CLOEXEC, 0);
	close(context);
	return root;
}

#endif
