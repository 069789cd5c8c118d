/* Closes descriptors, sets limits, changes its user, and installs a seccomp filter. */
#include "watch/sandbox.h"

#include <grp.h>
#include <linux/audit.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "arch/arch.h"
#include "base/file.h"
#include "base/syscalls.h"

/* Distributions give this ID to no one. Any process of `nobody` could stop that user's reader. */
#define READER_ID 65533

/*
 * Reading open files, managing memory, and ending, before which ASan asks for the signal stack.
 * Every other call fails with EPERM.
 */
static const uint32_t allowed_calls[] = {
	SYS_read,	SYS_pread64,	     SYS_preadv,       SYS_write,
	SYS_lseek,	SYS_fstat,	     SYS_newfstatat,   SYS_fcntl,
	SYS_dup,	SYS_close,	     SYS_brk,	       SYS_mmap,
	SYS_munmap,	SYS_mremap,	     SYS_mprotect,     SYS_madvise,
	SYS_futex,	SYS_getrandom,	     SYS_rt_sigreturn, SYS_rt_sigprocmask,
	SYS_exit_group, SYS_restart_syscall, SYS_sigaltstack,
};

static bool close_others(const int *kept_fds, size_t count)
{
	for (unsigned int from = 0;;) {
		unsigned int next = UINT32_MAX;

		for (size_t i = 0; i < count; i++)
			if ((unsigned int)kept_fds[i] >= from)
				next = MIN(next, (unsigned int)kept_fds[i]);
		if (next > from && sys_close_range(from, next - 1) != 0)
			return false;
		if (next == UINT32_MAX)
			return true;
		from = next + 1;
	}
}

/* The limit counts all address space, of which the process has inherited some. */
static bool set_limits(unsigned int cpu_seconds)
{
	const struct rlimit none = { 0 };
	char pages[32];
	rlim_t bytes;

	if (!read_kernel_text(pages, sizeof(pages), "/proc/self/statm"))
		return false;
	bytes = strtoull(pages, NULL, 10) * getpagesize() + ((rlim_t)SANDBOX_MEMORY_MIB << 20);
	return setrlimit(RLIMIT_AS, &(struct rlimit){ bytes, bytes }) == 0 &&
	       setrlimit(RLIMIT_CPU, &(struct rlimit){ cpu_seconds, cpu_seconds + 1 }) == 0 &&
	       setrlimit(RLIMIT_CORE, &none) == 0 && setrlimit(RLIMIT_FSIZE, &none) == 0;
}

/* A change of user clears the signal for the parent's death, so that is set afterwards. */
static bool set_ids(struct credentials ids)
{
	pid_t parent = getppid();

	return setresgid(ids.group, ids.group, ids.group) == 0 &&
	       setresuid(ids.user, ids.user, ids.user) == 0 && prctl(PR_SET_DUMPABLE, 0L) == 0 &&
	       prctl(PR_SET_PDEATHSIG, (long)SIGKILL) == 0 && getppid() == parent;
}

static bool change_user(struct credentials ids)
{
	return setgroups(0, NULL) == 0 &&
	       set_ids(ids.user ? ids : (struct credentials){ READER_ID, READER_ID });
}

bool sandbox_act_as(struct credentials credentials)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct had[_LINUX_CAPABILITY_U32S_3] = { 0 };

	/* Raising capabilities within the permitted set leaves the parent's death signal set. */
	return syscall(SYS_capget, &header, had) == 0 && prctl(PR_SET_KEEPCAPS, 1L) == 0 &&
	       set_ids(credentials) && prctl(PR_SET_KEEPCAPS, 0L) == 0 &&
	       syscall(SYS_capset, &header, had) == 0;
}

static bool filter_calls(void)
{
	const uint32_t audit_arch = arch_of_host()->machine | __AUDIT_ARCH_64BIT | __AUDIT_ARCH_LE;
	const uint8_t count = ARRAY_LEN(allowed_calls);
	struct sock_filter program[ARRAY_LEN(allowed_calls) + 5] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, arch)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, audit_arch, 0, count + 1),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		[ARRAY_LEN(allowed_calls) + 3] =
			BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};

	for (size_t i = 0; i < count; i++)
		program[3 + i] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K,
							      allowed_calls[i], count - i, 0);
	return prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) == 0 &&
	       prctl(PR_SET_SECCOMP, (long)SECCOMP_MODE_FILTER,
		     &(struct sock_fprog){ ARRAY_LEN(program), program }) == 0;
}

bool sandbox_enter(const int *kept_fds, size_t count, const struct confinement *confinement,
		   struct deltac_error *err)
{
	return (close_others(kept_fds, count) && set_limits(confinement->cpu_seconds) &&
		change_user(confinement->credentials) && filter_calls()) ||
	       fail_errno(err, "cannot take the privileges from its reader");
}

bool sandbox_drop_capabilities(struct deltac_error *err)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct had[_LINUX_CAPABILITY_U32S_3] = { 0 };
	struct __user_cap_data_struct kept[_LINUX_CAPABILITY_U32S_3] = { 0 };
	bool ok = syscall(SYS_capget, &header, had) == 0;

	kept->effective = kept->permitted = had->permitted & CAP_TO_MASK(CAP_DAC_OVERRIDE);
	return (ok && syscall(SYS_capset, &header, kept) == 0 &&
		prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) == 0) ||
	       fail_errno(err, "cannot drop its capabilities");
}
