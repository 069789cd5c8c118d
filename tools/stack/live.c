/*
 * Takes the stacks of a running process, one thread at a time. A sleeping thread is unwound
 * from what /proc shows, without stopping it. If that does not reach the root, the thread is
 * stopped with ptrace for as short a time as possible: a walk that needs rules that are not
 * decoded yet lets the thread go, decodes them, and starts over.
 */
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "stack/snapshot.h"
#include "tracing/abi.h"
#include "tracing/tracee.h"

#define STOP_WAIT_TRIES 2000
#define TRACER_STACK_BYTES (256U << 10)
#define PF_EXITING 0x4
#define PF_SIGNALED 0x400

struct inspection {
	struct snapshot *snapshot;
	struct objects *objects;
	const struct arch *arch;
	struct process_start start;
	int memory_fd; /* /proc/PID/mem, which stays bound to the address space that was read */
	struct tracee_memory memory;
	struct place wanted; /* whose rule the last walk lacked; or without an object */
	bool wants_jit;
};

/* What /proc tells of a thread that is not running. */
struct sleep {
	uint64_t switches[2]; /* context switches, voluntary and not: they show whether it ran */
	struct blocked_call call;
};

struct stop {
	struct inspection *in;
	struct thread_stack *thread;
	int refusal; /* the errno of PTRACE_SEIZE, or 0 */
};

static bool read_task_file(const struct inspection *in, pid_t tid, const char *name, char *text,
			   size_t size)
{
	return read_kernel_text(text, size, "/proc/%d/task/%d/%s", in->snapshot->pid, tid, name);
}

static bool read_memory(void *in, uint64_t address, void *to, size_t size)
{
	return tracee_memory_read(&((struct inspection *)in)->memory, address, to, size);
}

/*
 * Like a file's rules, a JIT's files are first read while no thread is stopped. During a stop
 * only the jitdump's newest records are read, and the unwinding information of the walk's code.
 */
static void find_jit_rule(void *context, uint64_t address, uint64_t pc, struct deltac_rule *rule)
{
	struct inspection *in = context;

	if (in->snapshot->jit)
		jit_find_rule(in->snapshot->jit, address, pc, UINT64_MAX, rule);
	else
		in->wants_jit = true;
}

static struct walker walker_for(struct inspection *in, pid_t tid)
{
	tracee_memory_reset(&in->memory, tid);
	in->wanted.object = NULL;
	in->wants_jit = in->snapshot->wants_runtimes = false;
	return (struct walker){
		.space = &in->snapshot->space,
		.objects = in->objects,
		.read = read_memory,
		.context = in,
		.wanted = &in->wanted,
		.find_jit_rule = find_jit_rule,
	};
}

static uint64_t status_number(const char *status, const char *label)
{
	const char *line = strstr(status, label);

	return line ? strtoull(line + strlen(label), NULL, 10) : 0;
}

static bool read_sleep(const struct inspection *in, pid_t tid, struct sleep *sleep)
{
	char text[8192], *at;

	*sleep = (struct sleep){ .call.number = -1 };
	read_task_file(in, tid, "status", text, sizeof(text));
	sleep->switches[0] = status_number(text, "\nvoluntary_ctxt_switches:");
	sleep->switches[1] = status_number(text, "\nnonvoluntary_ctxt_switches:");
	/* "NUMBER ARGUMENTS... SP PC", "-1 SP PC" or "running" */
	if (!read_task_file(in, tid, "syscall", text, sizeof(text)) || !strstr(text, " 0x"))
		return false;
	sleep->call.number = strtoll(text, &at, 10);
	for (size_t i = 0; sleep->call.number >= 0 && i < SYSCALL_ARGUMENTS; i++)
		sleep->call.arguments[i] = strtoull(at, &at, 16);
	sleep->call.sp = strtoull(at, &at, 16);
	sleep->call.pc = strtoull(at, NULL, 16);
	return true;
}

/*
 * /proc/PID/syscall gives the sp and pc of a sleeping thread, which is all that most stacks
 * need. The walk counts only if the thread did not run meanwhile.
 */
static bool walk_sleeping(struct inspection *in, struct thread_stack *thread)
{
	struct walker walker = walker_for(in, thread->tid);
	uint64_t registers[REGISTER_WORDS] = { 0 };
	struct sleep before, after;

	if (read_sleep(in, thread->tid, &before)) {
		walker_start(&walker, in->arch, registers, in->start.stack_top);
		walker.walk.pc = before.call.pc;
		walker.walk.regs[in->arch->sp] = before.call.sp;
		walker.walk.known = 1U << in->arch->sp;
		walker.walk.flags = 0;
		/*
		 * A thread in vfork cannot be stopped, and may keep its return address in an
		 * argument register.
		 */
		for (size_t i = 0; before.call.number >= 0 && i < SYSCALL_ARGUMENTS; i++) {
			size_t reg = trace_abi_of(in->arch)->syscall_arguments[i];

			walker.walk.regs[reg] = before.call.arguments[i];
			walker.walk.known |= 1U << reg;
		}
		thread_walk(in->snapshot, thread, &walker, 0);
		if (read_sleep(in, thread->tid, &after) &&
		    memcmp(&before, &after, sizeof(before)) == 0)
			return true;
	}
	thread->frames.len = 0;
	thread->end = DELTAC_END_UNREADABLE;
	return false;
}

/* WNOWAIT leaves the stop pending, so that its signal is not lost if this process is killed. */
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

static bool explain_refusal(const struct inspection *in, pid_t tid, struct deltac_error *err)
{
	char status[4096];
	long other;

	read_task_file(in, tid, "status", status, sizeof(status));
	other = (long)status_number(status, "\nTracerPid:");
	if (other)
		return fail(err, DELTAC_SYSTEM,
			    "process %ld is tracing it already: detach that first", other);
	return fail(
		err, DELTAC_SYSTEM,
		"permission denied to trace it: use sudo, or as its user set kernel.yama.ptrace_scope to 0");
}

/*
 * Runs in the tracer process. A thread in an uninterruptible sleep does not stop, and keeps
 * the frames that walk_sleeping found.
 */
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
			trace_abi_of(in->arch)->restart_call(tid, registers, &sleep.call);
		walker_start(&walker, in->arch, registers, in->start.stack_top);
		thread_walk(in->snapshot, stop->thread, &walker, tracee_thread_pointer(tid));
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
	scoped_free char *stack = malloc(TRACER_STACK_BYTES);
	struct stop stop = { in, thread, 0 };
	sigset_t all, former;
	int status = 0;
	pid_t tracer;

	if (!stack)
		return fail_memory(err);
	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, &former);
	tracer = clone(stop_and_walk, stack + TRACER_STACK_BYTES, CLONE_VM | CLONE_VFORK, &stop);
	sigprocmask(SIG_SETMASK, &former, NULL);
	if (tracer < 0 || waitpid(tracer, &status, __WALL) != tracer)
		return fail_errno(err, "cannot start a process to trace it");
	/* A tracer that was killed may have left the shared heap corrupt, so die the same way. */
	if (WIFSIGNALED(status))
		raise(WTERMSIG(status));
	return !stop.refusal || stop.refusal == ESRCH || thread->frames.len ||
	       explain_refusal(in, thread->tid, err);
}

/* Interpreted frames are found by the thread pointer, which /proc does not show. */
static bool is_done_asleep(const struct thread_stack *thread)
{
	return thread->was_asleep && thread->end == DELTAC_END_ROOT && !thread->is_in_runtime;
}

static bool wants_files(const struct inspection *in)
{
	return in->wanted.object || in->wants_jit || in->snapshot->wants_runtimes;
}

static bool take_thread(struct inspection *in, struct thread_stack *thread,
			struct deltac_error *err)
{
	struct snapshot *snapshot = in->snapshot;

	do {
		thread->was_asleep = walk_sleeping(in, thread);
		if (!wants_files(in) && !is_done_asleep(thread) && !walk_stopped(in, thread, err))
			return false;
		if (in->wanted.object) {
			object_rule_at(in->objects, in->wanted.object, in->wanted.vaddr,
				       &(struct deltac_rule){ 0 });
			object_runtime(in->objects, in->wanted.object);
		}
		if (in->wants_jit) {
			snapshot->jit = jit_new(snapshot->pid, in->objects->target.compile.warn);
			if (!snapshot->jit)
				return fail_memory(err);
			jit_read(snapshot->jit);
		}
		if (snapshot->wants_runtimes)
			space_find_runtimes(&snapshot->space, in->objects);
	} while (wants_files(in));
	return true;
}

/* From /proc/PID/task/TID/stat. */
struct task_state {
	char name[16];
	bool has_ended; /* it is gone, a zombie, or has released its address space */
	bool is_dying;	/* it has ended, is exiting, or has SIGKILL pending */
	struct process_start start;
};

static struct task_state read_state(const struct inspection *in, pid_t tid)
{
	struct task_state task = { .has_ended = true, .is_dying = true };
	uint64_t fields[32] = { 0 }; /* numbered as in proc(5) */
	const char *open, *at;
	char stat[1024];

	if (!read_task_file(in, tid, "stat", stat, sizeof(stat)) || !(open = strchr(stat, '(')) ||
	    !(at = strrchr(open, ')')) || at[2] == 'Z' || at[2] == 'X')
		return task;
	snprintf(task.name, sizeof(task.name), "%.*s", (int)MIN(at - open - 1, 15), open + 1);
	for (size_t i = 3; i < ARRAY_LEN(fields) && (at = strchr(at + 1, ' ')); i++)
		fields[i] = strtoull(at, NULL, 10);
	task.start = (struct process_start){ .stack_top = fields[28], .code_start = fields[26] };
	task.has_ended = fields[9] & PF_EXITING && !fields[23];
	task.is_dying = fields[9] & (PF_EXITING | PF_SIGNALED) || fields[31] & 1U << (SIGKILL - 1);
	return task;
}

/*
 * Has the thread left the address space whose mappings were read? Without ASLR a new
 * one can begin at the same addresses, but /proc/PID/mem of the old one is then at EOF.
 */
static bool has_new_program(const struct inspection *in, const struct task_state *task)
{
	char byte;

	return memcmp(&task->start, &in->start, sizeof(in->start)) != 0 ||
	       pread(in->memory_fd, &byte, 1, 0) == 0;
}

/* Reads the VMAs through a live thread, since the leader may have ended before the others. */
static bool read_address_space(struct inspection *in, pid_t tid, const struct task_state *task,
			       struct deltac_error *err)
{
	drop_fd(&in->memory_fd);
	in->memory_fd = process_open_memory(tid);
	in->start = task->start;
	return space_read(&in->snapshot->space, in->objects, tid, err) &&
	       (in->snapshot->space.regions.len ||
		fail(err, DELTAC_UNSUITABLE, "it is a kernel thread, and has no user stack"));
}

/* A thread that ends or calls exec while its stack is being read is counted as missing. */
static bool add_thread(struct inspection *in, pid_t tid, struct deltac_error *err)
{
	struct snapshot *snapshot = in->snapshot;
	struct thread_stack thread = { .tid = tid, .end = DELTAC_END_UNREADABLE };
	struct task_state task = read_state(in, tid);
	bool ok, is_lost;

	if (task.has_ended) {
		snapshot->missing_threads++;
		return true;
	}
	if (!vec_reserve(&snapshot->threads, 1))
		return fail_memory(err);
	memcpy(thread.name, task.name, sizeof(thread.name));
	ok = (snapshot->space.regions.len || read_address_space(in, tid, &task, err)) &&
	     take_thread(in, &thread, err);
	task = read_state(in, tid);
	if (task.has_ended)
		is_lost = !deltac_end_is_whole(thread.end);
	else
		is_lost = (task.is_dying && !thread.frames.len) || has_new_program(in, &task);
	if (is_lost || !ok) {
		thread_free(&thread);
		snapshot->missing_threads++;
		return is_lost;
	}
	snapshot->threads.at[snapshot->threads.len++] = thread;
	return true;
}

/*
 * Finds why threads went missing: they ended by themselves, or the whole process ended or
 * called exec.
 */
static enum process_status find_process_status(const struct inspection *in)
{
	scoped_free u64_vec tids = { 0 };
	struct deltac_error ignored;

	list_threads(in->snapshot->pid, &tids, &ignored);
	vec_each (tid, &tids) {
		struct task_state task = read_state(in, (pid_t)*tid);
		struct sleep sleep;

		if (task.is_dying)
			continue;
		/* exec waits for the other threads to end before it replaces the address space. */
		read_sleep(in, (pid_t)*tid, &sleep);
		return sleep.call.number == SYS_execve || sleep.call.number == SYS_execveat ||
				       has_new_program(in, &task)
			       ? PROCESS_CALLED_EXEC
			       : PROCESS_UNCHANGED;
	}
	return PROCESS_EXITED;
}

static void inspection_close(struct inspection *in)
{
	drop_fd(&in->memory_fd);
}

bool snapshot_process(struct snapshot *snapshot, struct objects *objects, pid_t pid,
		      struct deltac_error *err)
{
	scoped(inspection_close) struct inspection in = {
		.snapshot = snapshot, .objects = objects, .arch = arch_of_host(), .memory_fd = -1
	};
	scoped_free u64_vec tids = { 0 };
	bool has_leader;

	if (!in.arch)
		return fail(err, DELTAC_UNSUITABLE, "this host's machine is not handled");
	snapshot->pid = pid;
	/* A thread group's leader stays listed, as a zombie, until the last thread has ended. */
	has_leader = !read_state(&in, pid).has_ended;
	if (!list_threads(pid, &tids, err) && err->sys_errno != ENOENT)
		return false;
	vec_each (tid, &tids)
		if ((has_leader || *tid != (uint64_t)pid) && !add_thread(&in, (pid_t)*tid, err))
			return false;
	if (!snapshot->threads.len && !snapshot->missing_threads)
		return fail(err, DELTAC_INVALID, "it has ended");
	if (snapshot->jit)
		jit_finish(snapshot->jit);
	if (snapshot->missing_threads)
		snapshot->status = find_process_status(&in);
	return true;
}
