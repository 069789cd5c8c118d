/*
 * One thread at a time, and each for as short a time as can be. A walk that
 * meets a file whose rules are not at hand lets the thread go, prepares them,
 * and starts over.
 */
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include "inspect/snapshot.h"
#include "process/tracee.h"

#define STOP_WAIT_TRIES 2000
#define ERESTARTNOHAND 514
#define X86_64_RESULT_AT 10
#define X86_64_SYSCALL_AT 15
#define AARCH64_SYSCALL_AT 8
#define AARCH64_SP_AT 31
#define AARCH64_PC_AT 32
#define SYSCALL_ARGUMENTS 6
#define SIGNAL_MASK_ARGUMENT 4
#define NUMBER_OF_EPOLL_PWAIT2 441
#define STOPPER_STACK_BYTES (256U << 10)

struct inspection {
	struct snapshot *snapshot;
	struct objects *objects;
	const struct arch *arch;
	uint64_t stack_top;
	struct tracee_memory memory;
	struct object *wanted;
};

/* What /proc tells of a thread that is not running. */
struct sleep {
	uint64_t switches[2]; /* voluntary and not */
	int64_t call;	      /* negative outside a system call */
	uint64_t arguments[SYSCALL_ARGUMENTS], sp, pc;
};

struct stop {
	struct inspection *in;
	struct thread_stack *thread;
	int refusal; /* an errno */
};

static bool read_entry(const struct inspection *in, pid_t tid, const char *name, char *text,
		       size_t size)
{
	char path[64];
	scoped_fd int fd = -1;
	ssize_t got;

	snprintf(path, sizeof(path), "/proc/%d/task/%d/%s", in->snapshot->pid, tid, name);
	fd = open(path, O_RDONLY | O_CLOEXEC);
	got = fd < 0 ? -1 : read(fd, text, size - 1);
	text[MAX(got, 0)] = '\0';
	return got > 0;
}

static struct walker walker_for(struct inspection *in, pid_t tid)
{
	tracee_memory_reset(&in->memory, tid);
	in->wanted = NULL;
	return (struct walker){
		.space = &in->snapshot->space,
		.objects = in->objects,
		.read = tracee_memory_read,
		.context = &in->memory,
		.wanted = &in->wanted,
	};
}

static void walk_thread(struct walker *walker, struct thread_stack *thread)
{
	thread->frames.len = 0;
	walker_run(walker, &thread->frames, SNAPSHOT_MAX_FRAMES);
	thread->end = walker->walk.end;
}

static uint64_t status_number(const char *status, const char *label)
{
	const char *line = strstr(status, label);

	return line ? strtoull(line + strlen(label), NULL, 10) : 0;
}

static bool read_sleep(const struct inspection *in, pid_t tid, struct sleep *sleep)
{
	char text[8192], *at;

	*sleep = (struct sleep){ .call = -1 };
	read_entry(in, tid, "status", text, sizeof(text));
	sleep->switches[0] = status_number(text, "\nvoluntary_ctxt_switches:");
	sleep->switches[1] = status_number(text, "\nnonvoluntary_ctxt_switches:");
	/* "NUMBER ARGUMENTS... SP PC", "-1 SP PC" or "running" */
	if (!read_entry(in, tid, "syscall", text, sizeof(text)) || !strstr(text, " 0x"))
		return false;
	sleep->call = strtoll(text, &at, 10);
	for (size_t i = 0; sleep->call >= 0 && i < SYSCALL_ARGUMENTS; i++)
		sleep->arguments[i] = strtoull(at, &at, 16);
	sleep->sp = strtoull(at, &at, 16);
	sleep->pc = strtoull(at, NULL, 16);
	return true;
}

/*
 * The kernel tells the sp and pc of a sleeping thread, which is all that most
 * stacks need. Then the thread is not disturbed at all.
 */
static bool walk_sleeping(struct inspection *in, struct thread_stack *thread)
{
	static const uint8_t x86_64_arguments[SYSCALL_ARGUMENTS] = { 5, 4, 1, 10, 8, 9 };
	struct walker walker = walker_for(in, thread->tid);
	uint64_t registers[REGISTER_WORDS] = { 0 };
	struct sleep before, after;

	if (read_sleep(in, thread->tid, &before)) {
		walker_start(&walker, in->arch, registers, in->stack_top);
		walker.walk.pc = before.pc;
		walker.walk.regs[in->arch->sp] = before.sp;
		walker.walk.known = 1U << in->arch->sp;
		walker.walk.flags = 0;
		/* vfork, which cannot be stopped, has its return address in one of these. */
		for (size_t i = 0; before.call >= 0 && i < SYSCALL_ARGUMENTS; i++) {
			size_t reg = walker.walk.aarch64 ? i : x86_64_arguments[i];

			walker.walk.regs[reg] = before.arguments[i];
			walker.walk.known |= 1U << reg;
		}
		walk_thread(&walker, thread);
		if (read_sleep(in, thread->tid, &after) &&
		    memcmp(&before, &after, sizeof(before)) == 0)
			return true;
	}
	thread->frames.len = 0;
	thread->end = DELTAC_END_UNREADABLE;
	return false;
}

/* The stop is not consumed, so that a signal in it survives should we be killed. */
static bool wait_for_stop(pid_t tid, siginfo_t *info)
{
	for (int tries = 0; tries < STOP_WAIT_TRIES; tries++) {
		info->si_pid = 0;
		if (waitid(P_PID, tid, info, WSTOPPED | WEXITED | WNOWAIT | WNOHANG | __WALL) != 0)
			return false;
		if (info->si_pid)
			return info->si_code == CLD_TRAPPED;
		usleep(tries < 100 ? 10 : 500);
	}
	return false;
}

/*
 * aarch64 has lost the first argument by now, and no way to restart a call only
 * if no handler runs. A wait with a signal mask relies on that, and expects EINTR.
 */
static void rewind_aarch64(pid_t tid, const uint64_t *registers, const struct sleep *sleep)
{
	uint64_t rewound[REGISTER_WORDS];
	struct iovec from = { rewound, sizeof(rewound) };

	if ((int64_t)registers[0] != -EINTR || sleep->call < 0 || sleep->call == SYS_close ||
	    (int64_t)registers[AARCH64_SYSCALL_AT] != sleep->call ||
	    registers[AARCH64_SP_AT] != sleep->sp || registers[AARCH64_PC_AT] != sleep->pc ||
	    memcmp(registers + 1, sleep->arguments + 1, sizeof(sleep->arguments) - 8) != 0 ||
	    ((sleep->call == SYS_epoll_pwait || sleep->call == NUMBER_OF_EPOLL_PWAIT2) &&
	     sleep->arguments[SIGNAL_MASK_ARGUMENT]))
		return;
	memcpy(rewound, registers, sizeof(rewound));
	rewound[0] = sleep->arguments[0];
	rewound[AARCH64_PC_AT] -= 4;
	ptrace(PTRACE_SETREGSET, tid, (long)NT_PRSTATUS, &from);
}

/*
 * A few calls, such as epoll_wait, fail when a tracer stops them. They are made
 * to start again, except close, which has done its work even then.
 */
static void hide_interruption(const struct inspection *in, pid_t tid, const uint64_t *registers,
			      const struct sleep *sleep)
{
	if (in->arch == &arch_aarch64)
		rewind_aarch64(tid, registers, sleep);
	else if ((int64_t)registers[X86_64_SYSCALL_AT] >= 0 &&
		 registers[X86_64_SYSCALL_AT] != SYS_close &&
		 (int64_t)registers[X86_64_RESULT_AT] == -EINTR)
		ptrace(PTRACE_POKEUSER, tid, 8L * X86_64_RESULT_AT, (long)-ERESTARTNOHAND);
}

static bool explain_refusal(const struct inspection *in, pid_t tid, struct deltac_error *err)
{
	char status[4096];
	long other;

	read_entry(in, tid, "status", status, sizeof(status));
	other = (long)status_number(status, "\nTracerPid:");
	if (other)
		return fail(err, DELTAC_SYSTEM,
			    "process %ld is tracing it already: detach that first", other);
	return fail(
		err, DELTAC_SYSTEM,
		"permission denied to trace it: use sudo, or as its user set kernel.yama.ptrace_scope to 0");
}

/* A thread that will not stop, in an uninterruptible sleep, keeps what it has. */
static int stop_and_walk(void *context)
{
	struct stop *stop = context;
	struct inspection *in = stop->in;
	pid_t tid = stop->thread->tid;
	struct walker walker = walker_for(in, tid);
	uint64_t registers[REGISTER_WORDS];
	struct sleep sleep;
	siginfo_t info;
	bool is_ours;

	if (ptrace(PTRACE_SEIZE, tid, 0L, 0L) != 0) {
		stop->refusal = errno;
		return 0;
	}
	read_sleep(in, tid, &sleep);
	if (ptrace(PTRACE_INTERRUPT, tid, 0L, 0L) != 0 || !wait_for_stop(tid, &info))
		return 0;
	is_ours = info.si_status >> 8 == PTRACE_EVENT_STOP;
	if (tracee_registers(tid, registers)) {
		if (is_ours && (info.si_status & 0xff) == SIGTRAP)
			hide_interruption(in, tid, registers, &sleep);
		walker_start(&walker, in->arch, registers, in->stack_top);
		walk_thread(&walker, stop->thread);
	}
	ptrace(PTRACE_DETACH, tid, 0L, is_ours ? 0L : info.si_status);
	return 0;
}

/*
 * The tracer is a short-lived process that shares our memory. It finishes even
 * if we are killed, and its exit is the only way to let go of a thread that
 * has not stopped yet.
 */
static bool walk_stopped(struct inspection *in, struct thread_stack *thread,
			 struct deltac_error *err)
{
	scoped_free char *stack = malloc(STOPPER_STACK_BYTES);
	struct stop stop = { in, thread, 0 };
	sigset_t all, former;
	int status = 0;
	pid_t stopper;

	if (!stack)
		return fail_memory(err);
	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, &former);
	stopper = clone(stop_and_walk, stack + STOPPER_STACK_BYTES, CLONE_VM | CLONE_VFORK, &stop);
	sigprocmask(SIG_SETMASK, &former, NULL);
	if (stopper < 0 || waitpid(stopper, &status, __WALL) != stopper)
		return fail_errno(err, "cannot start a process to trace it");
	/* It may have left our heap in any state, so we share its fate. */
	if (WIFSIGNALED(status))
		raise(WTERMSIG(status));
	return !stop.refusal || stop.refusal == ESRCH || thread->frames.len ||
	       explain_refusal(in, thread->tid, err);
}

static bool take_thread(struct inspection *in, struct thread_stack *thread,
			struct deltac_error *err)
{
	do {
		bool slept = walk_sleeping(in, thread);

		if (!in->wanted && !(slept && thread->end == DELTAC_END_ROOT) &&
		    !walk_stopped(in, thread, err))
			return false;
		if (in->wanted)
			object_rules(in->objects, in->wanted);
	} while (in->wanted);
	return true;
}

static bool has_ended(const struct inspection *in, pid_t tid, char name[16])
{
	char stat[512];
	const char *open, *close;

	if (!read_entry(in, tid, "stat", stat, sizeof(stat)) || !(open = strchr(stat, '(')) ||
	    !(close = strrchr(open, ')')))
		return true;
	snprintf(name, 16, "%.*s", (int)MIN(close - open - 1, 15), open + 1);
	return close[2] == 'Z' || close[2] == 'X';
}

/* Through a thread that lives, since the first may have ended before the others. */
static bool read_layout(struct inspection *in, pid_t tid, struct deltac_error *err)
{
	struct process_start start;

	if (!process_read_start(tid, &start, err) ||
	    !space_read(&in->snapshot->space, in->objects, tid, err))
		return false;
	in->stack_top = start.stack_top;
	return in->snapshot->space.regions.len ||
	       fail(err, DELTAC_UNSUITABLE, "it is a kernel thread, and has no user stack");
}

bool snapshot_process(struct snapshot *snapshot, struct objects *objects, pid_t pid,
		      struct deltac_error *err)
{
	struct inspection in = { .snapshot = snapshot, .objects = objects, .arch = arch_of_host() };
	scoped(process_free) struct process process = { 0 };
	scoped_free u64_vec tids = { 0 };
	char folder[64];

	if (!in.arch)
		return fail(err, DELTAC_UNSUITABLE, "this host's machine is not handled");
	if (!process_read(&process, pid, err))
		return false;
	snapshot->pid = process.pid;
	snprintf(folder, sizeof(folder), "/proc/%d/task", process.pid);
	if (!list_pids(folder, &tids, err))
		return false;
	vec_each (tid, &tids) {
		struct thread_stack thread = { .tid = (pid_t)*tid, .end = DELTAC_END_UNREADABLE };

		if (has_ended(&in, thread.tid, thread.name))
			continue;
		if (!snapshot->space.regions.len && !read_layout(&in, thread.tid, err))
			return false;
		if (!vec_push(&snapshot->threads, thread))
			return fail_memory(err);
		if (!take_thread(&in, vec_last(&snapshot->threads), err) &&
		    !has_ended(&in, thread.tid, thread.name))
			return false;
	}
	return snapshot->threads.len || fail(err, DELTAC_INVALID, "it has ended");
}
