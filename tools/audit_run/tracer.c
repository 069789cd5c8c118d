/* The ptrace loop of `audit --run`: new threads, exec, signals and single steps. */
#include "audit_run/tracer.h"

#include <signal.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "audit_run/exclusive.h"
#include "process/walker.h"

#define TRACE_OPTIONS                                                                          \
	(PTRACE_O_TRACECLONE | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACEEXEC | \
	 PTRACE_O_EXITKILL)

static struct audited_thread *find_thread(const struct tracer *tracer, uint64_t tid)
{
	return vec_find(&tracer->threads, &tid, compare_u64);
}

/* Finds or adds a thread. Adding invalidates pointers to the others. NULL without memory. */
static struct audited_thread *thread_for(struct tracer *tracer, pid_t tid)
{
	struct audited_thread *thread = find_thread(tracer, tid);

	if (thread || !vec_push(&tracer->threads, (struct audited_thread){ .tid = tid }))
		return thread;
	audited_reset(&tracer->auditor, vec_last(&tracer->threads));
	tracer->auditor.findings.threads++;
	vec_sort(&tracer->threads, compare_u64);
	return find_thread(tracer, tid);
}

static void forget(struct tracer *tracer, pid_t tid)
{
	struct audited_thread *thread = find_thread(tracer, tid);

	if (!thread)
		return;
	shadow_end(&thread->shadow);
	space_free(&thread->space);
	tracer->threads.len--;
	memmove(thread, thread + 1,
		(tracer->threads.at + tracer->threads.len - thread) * sizeof(*thread));
}

static void resume(struct tracer *tracer, struct audited_thread *thread, int signal)
{
	pid_t tid = (pid_t)thread->tid;

	if (thread->has_breakpoints)
		exclusive_clear_breakpoints(tracer->auditor.arch, tid);
	thread->has_breakpoints =
		thread->begins_exclusive && !signal &&
		exclusive_set_breakpoints(tracer->auditor.arch, &tracer->auditor.memory, tid,
					  thread->pc);
	thread->begins_exclusive = false;
	thread->was_signalled = signal;
	ptrace(tracer->has_started && !thread->has_breakpoints ? PTRACE_SINGLESTEP : PTRACE_CONT,
	       tid, 0L, (long)signal);
}

bool tracer_start(struct tracer *tracer, struct objects *objects, char *const *command,
		  bool output_to_stderr, struct deltac_error *err)
{
	struct audited_thread *thread;

	*tracer = (struct tracer){ .auditor = { .objects = objects,
						.arch = arch_of_host(),
						.findings.known = INTERN_OF(uint64_t[2]) } };
	if (!tracer->auditor.arch)
		return fail(err, DELTAC_UNSUITABLE, "this host's machine is not handled");
	if (!child_fork(&tracer->child, command, output_to_stderr ? CHILD_OUTPUT_TO_STDERR : 0,
			NULL, err))
		return false;
	raise_descriptor_limit();
	objects->backup_bytes = OBJECTS_BACKUP_BYTES;
	objects->stops_in_loader = true;
	if (ptrace(PTRACE_SEIZE, tracer->child.pid, 0L, (long)TRACE_OPTIONS) != 0)
		return fail_errno(
			err,
			"cannot trace it (see kernel.yama.ptrace_scope, or a container's seccomp rules)");
	thread = thread_for(tracer, tracer->child.pid);
	if (!thread)
		return fail_memory(err);
	thread->was_announced = true;
	child_release(&tracer->child);
	return child_check_exec(&tracer->child, err);
}

/*
 * A child with its parent's sp, as after fork, keeps the copied shadow stack. Any other starts
 * empty.
 */
static bool begin_child(struct tracer *tracer, struct audited_thread *child,
			struct deltac_error *err)
{
	const struct arch *arch = tracer->auditor.arch;
	uint64_t registers[REGISTER_WORDS];
	struct walker walker = { 0 };

	child->is_held = false;
	if (tracee_registers((pid_t)child->tid, registers)) {
		walker_start(&walker, arch, registers, 0);
		if (walker.walk.regs[arch->sp] != child->sp)
			audited_reset(&tracer->auditor, child);
	}
	if (!audited_step(&tracer->auditor, child, false, err))
		return false;
	resume(tracer, child, 0);
	return true;
}

/* Handles a parent's fork or clone event, which may come before or after the child's first stop. */
static bool announce_child(struct tracer *tracer, pid_t parent_tid, struct deltac_error *err)
{
	const struct audited_thread *parent;
	struct audited_thread *child;
	unsigned long tid;

	if (ptrace(PTRACE_GETEVENTMSG, parent_tid, 0L, &tid) != 0)
		return true;
	child = thread_for(tracer, (pid_t)tid);
	parent = find_thread(tracer, parent_tid);
	if (!child || !shadow_copy(&child->shadow, &parent->shadow))
		return fail_memory(err);
	child->sp = parent->sp;
	child->was_announced = true;
	return !child->is_held || begin_child(tracer, child, err);
}

static void note_exec(struct tracer *tracer, pid_t tid)
{
	unsigned long former;

	if (ptrace(PTRACE_GETEVENTMSG, tid, 0L, &former) == 0 && (pid_t)former != tid)
		forget(tracer, (pid_t)former);
	audited_reset(&tracer->auditor, find_thread(tracer, tid));
	tracer->has_started = true;
}

static bool on_signal(struct tracer *tracer, struct audited_thread *thread, int signal,
		      struct deltac_error *err)
{
	siginfo_t info = { 0 };

	if (signal == SIGTRAP && ptrace(PTRACE_GETSIGINFO, (pid_t)thread->tid, 0L, &info) != 0)
		return true;
	/* When it steps into a signal handler, the kernel reports SIGTRAP as the si_code. */
	bool entered_handler = thread->was_signalled && info.si_code == SIGTRAP;
	bool is_step = signal == SIGTRAP && tracer->has_started &&
		       !(info.si_code <= 0 && info.si_pid) &&
		       (entered_handler || thread->flow != FLOW_TRAP);

	if (is_step && !audited_step(&tracer->auditor, thread, entered_handler, err))
		return false;
	/*
	 * The program's own trap instruction gets its SIGTRAP once; the next one is a step
	 * again.
	 */
	if (!is_step && signal == SIGTRAP && thread->flow == FLOW_TRAP)
		thread->flow = FLOW_NEXT;
	resume(tracer, thread, is_step ? 0 : signal);
	return true;
}

static bool on_stop(struct tracer *tracer, pid_t tid, int status, struct deltac_error *err)
{
	struct audited_thread *thread = thread_for(tracer, tid);
	int event = status >> 16;

	if (!thread)
		return fail_memory(err);
	if (!event)
		return on_signal(tracer, thread, WSTOPSIG(status), err);
	if (event == PTRACE_EVENT_STOP && !thread->pc && tid != tracer->child.pid) {
		thread->is_held = true;
		return !thread->was_announced || begin_child(tracer, thread, err);
	}
	if (event == PTRACE_EVENT_STOP && WSTOPSIG(status) != SIGTRAP) {
		ptrace(PTRACE_LISTEN, tid, 0L, 0L);
		return true;
	}
	if (event == PTRACE_EVENT_EXEC)
		note_exec(tracer, tid);
	else if (event != PTRACE_EVENT_STOP && !announce_child(tracer, tid, err))
		return false;
	resume(tracer, find_thread(tracer, tid), 0);
	return true;
}

bool tracer_advance(struct tracer *tracer, struct deltac_error *err)
{
	int status;
	pid_t tid = waitpid(-1, &status, __WALL);

	/* A child that was killed before its parent's event was seen is still listed. */
	while (tid < 0 && errno == ECHILD && tracer->threads.len)
		forget(tracer, (pid_t)tracer->threads.at->tid);
	if (tid < 0)
		return true;
	if (WIFSTOPPED(status))
		return on_stop(tracer, tid, status, err);
	if (tid == tracer->child.pid) {
		tracer->status = status;
		tracer->child.pid = 0;
	}
	forget(tracer, tid);
	return true;
}

void tracer_stop(struct tracer *tracer)
{
	while (tracer->threads.len) {
		pid_t tid = (pid_t)vec_last(&tracer->threads)->tid;

		kill(tid, SIGKILL);
		forget(tracer, tid);
	}
	/* A thread group leader can be reaped only after its other threads. */
	for (pid_t tid; tracer->child.pid && (tid = waitpid(-1, NULL, __WALL)) != -1;)
		if (tid == tracer->child.pid)
			tracer->child.pid = 0;
}

void tracer_close(struct tracer *tracer)
{
	if (tracer->threads.len)
		tracer_stop(tracer);
	child_close(&tracer->child);
	vec_free(&tracer->threads);
	findings_free(&tracer->auditor.findings);
}
