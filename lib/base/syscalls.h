/* Linux system calls that glibc wraps only since 2.36, or not at all. Each sets errno. */
#ifndef BASE_SYSCALLS_H
#define BASE_SYSCALLS_H

#include <fcntl.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <unistd.h>

/*
 * The build host's kernel headers may predate these calls. Since Linux 5.1, a new call has the
 * same number on every architecture except Alpha, IA-64 and MIPS, which add an offset.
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
#ifndef __NR_close_range
#define __NR_close_range 436
#endif
#ifndef __NR_openat2
#define __NR_openat2 437
#endif

/* From <linux/mount.h>, which old systems lack and which clashes with some <sys/mount.h>. */
enum {
	SYS_FSOPEN_CLOEXEC = 1,
	SYS_FSCONFIG_CMD_CREATE = 6,
	SYS_FSMOUNT_CLOEXEC = 1
};

/* From <linux/openat2.h>, which old systems lack. */
enum {
	SYS_RESOLVE_NO_MAGICLINKS = 0x02,
	SYS_RESOLVE_IN_ROOT = 0x10
};

/* openat2 with O_PATH and the given SYS_RESOLVE_ flags. Returns a descriptor, or -1. */
static inline int sys_open_path(int dir_fd, const char *path, uint64_t resolve)
{
	const uint64_t open_how[3] = { O_PATH | O_CLOEXEC, 0, resolve };

	return (int)syscall(__NR_openat2, dir_fd, path, open_how, sizeof(open_how));
}

static inline int sys_pidfd_open(pid_t pid)
{
	return (int)syscall(__NR_pidfd_open, pid, 0);
}

static inline int sys_close_range(unsigned int first, unsigned int last)
{
	return (int)syscall(__NR_close_range, first, last, 0);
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
