/*
 * One thread at a time, and each for as short a time as can be. A walk that
 * meets a file whose rules are not at hand lets the thread go, prepares them,
 * and starts over.
 */
#include <fcntl.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "inspect/snapshot.h"
#include "process/tracee.h"

#define STOP_WAIT_TRIES 2000
#define ERESTARTNOHAND 514
#define X86_64_RESULT_AT 10
#define X86_64_SYSCALL_AT 15

struct inspection {
	struct snapshot *snapshot;
	struct objects *objects;
	const struct arch *arch;
	uint64_t stack_top;
	struct tracee_memory memory;
	struct object *wanted;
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

/* The count of its context switches, and then where it sleeps: "NUMBER ARGUMENTS... SP PC". */
static bool describe_sleep(const struct inspection *in, pid_t tid, char *text, size_t size)
{
	char status[4096];
	const char *counts;
	int used;

	if (!read_entry(in, tid, "status", status, sizeof(status)) ||
	    !(counts = strstr(status, "\nvoluntary_ctxt")))
		return false;
	used = snprintf(text, size, "%.100s ", counts);
	return read_entry(in, tid, "syscall", text + used, size - used) &&
	       strstr(text + used, " 0x");
}

/*
 * The kernel tells the sp and pc of a sleeping thread, which is all that most
 * stacks need. Then the thread is not disturbed at all.
 */
static bool walk_sleeping(struct inspection *in, struct thread_stack *thread)
{
	struct walker walker = walker_for(in, thread->tid);
	uint64_t registers[REGISTER_WORDS] = { 0 };
	char before[400], after[400];
	char *last;

	if (!describe_sleep(in, thread->tid, before, sizeof(before)))
		return false;
	walker_start(&walker, in->arch, registers, in->stack_top);
	last = strrchr(before, ' ');
	walker.walk.pc = strtoull(last, NULL, 16);
	walker.walk.regs[in->arch->sp] = strtoull(memrchr(before, ' ', last - before), NULL, 16);
	walker.walk.known = 1U << in->arch->sp;
	walker.walk.flags = 0;
	walk_thread(&walker, thread);
	if (describe_sleep(in, thread->tid, after, sizeof(after)) && strcmp(before, after) == 0)
		return true;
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

/* A few calls, such as epoll_wait, fail when a tracer stops them. They are made to start again. */
static void hide_interruption(const struct inspection *in, pid_t tid, const uint64_t *registers)
{
	if (in->arch == &arch_x86_64 && (int64_t)registers[X86_64_SYSCALL_AT] >= 0 &&
	    (int64_t)registers[X86_64_RESULT_AT] == -EINTR)
		ptrace(PTRACE_POKEUSER, tid, 8L * X86_64_RESULT_AT, (long)-ERESTARTNOHAND);
}

static bool explain_refusal(const struct inspection *in, pid_t tid, struct deltac_error *err)
{
	char status[4096];
	const char *tracer = read_entry(in, tid, "status", status, sizeof(status))
				     ? strstr(status, "\nTracerPid:")
				     : NULL;
	long other = tracer ? strtol(tracer + 11, NULL, 10) : 0;

	if (other)
		return fail(err, DELTAC_SYSTEM,
			    "process %ld is tracing it already: detach that first", other);
	return fail(
		err, DELTAC_SYSTEM,
		"permission denied to trace it: use sudo, or as its user set kernel.yama.ptrace_scope to 0");
}

/* A thread that will not stop, in an uninterruptible sleep, keeps what it has. */
static bool walk_stopped(struct inspection *in, struct thread_stack *thread,
			 struct deltac_error *err)
{
	struct walker walker = walker_for(in, thread->tid);
	uint64_t registers[REGISTER_WORDS];
	siginfo_t info;
	bool is_ours;

	if (ptrace(PTRACE_SEIZE, thread->tid, 0L, 0L) != 0)
		return errno == ESRCH || thread->frames.len ||
		       explain_refusal(in, thread->tid, err);
	if (ptrace(PTRACE_INTERRUPT, thread->tid, 0L, 0L) != 0 ||
	    !wait_for_stop(thread->tid, &info))
		return true;
	is_ours = info.si_status >> 8 == PTRACE_EVENT_STOP;
	if (tracee_registers(thread->tid, registers)) {
		if (is_ours && (info.si_status & 0xff) == SIGTRAP)
			hide_interruption(in, thread->tid, registers);
		walker_start(&walker, in->arch, registers, in->stack_top);
		walk_thread(&walker, thread);
	}
	ptrace(PTRACE_DETACH, thread->tid, 0L, is_ours ? 0L : info.si_status);
	return true;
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
