/* Opens the disabled perf events through which a trace event's uprobes and program are held. */
#include "profile/uprobe_events.h"

#include <errno.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

int event_open(fd_vec *fds, struct perf_event_attr *attributes, pid_t tid, int cpu)
{
	int fd = vec_reserve(fds, 1) ? (int)syscall(SYS_perf_event_open, attributes, tid, cpu, -1,
						    PERF_FLAG_FD_CLOEXEC)
				     : -1;

	if (fd >= 0)
		fds->at[fds->len++] = fd;
	return fd;
}

/*
 * Even a disabled event puts a trace event's uprobes into its thread's address space.
 *
 * At a context switch the kernel may swap the inherited events of two related threads. Each
 * event still stands for its first thread, so the exit of one takes the other's uprobes away.
 * PERF_SAMPLE_READ forbids that swap, but cannot be inherited before Linux 6.12.
 */
static int open_hook(struct uprobe_events *uprobes, const struct hook *hook, pid_t tid, int cpu,
		     bool inherit)
{
	struct perf_event_attr attributes = {
		.size = sizeof(attributes),
		.type = PERF_TYPE_TRACEPOINT,
		.config = hook->trace_id,
		.sample_type = inherit ? PERF_SAMPLE_READ | PERF_SAMPLE_TID : 0,
		.disabled = true,
		.inherit = inherit,
	};
	int fd = event_open(&uprobes->fds, &attributes, tid, cpu);

	if (fd >= 0 || errno != EINVAL || !inherit)
		return fd;
	uprobes->needs_per_process = true;
	attributes.sample_type = 0;
	return event_open(&uprobes->fds, &attributes, tid, cpu);
}

/* An event that was not inherited is never swapped. It also restores what a swap has cost. */
void uprobe_events_add_process(struct uprobe_events *uprobes, const struct hook *hook, pid_t pid)
{
	if (uprobes->needs_per_process && hook->trace_id && vec_reserve(&uprobes->per_process, 1) &&
	    open_hook(uprobes, hook, pid, -1, false) >= 0)
		uprobes->per_process.at[uprobes->per_process.len++] =
			(struct process_event){ pid, uprobes->fds.at[--uprobes->fds.len] };
}

void uprobe_events_drop_process(struct uprobe_events *uprobes, pid_t pid)
{
	for (size_t i = uprobes->per_process.len; i--;) {
		if (uprobes->per_process.at[i].pid != pid)
			continue;
		close(uprobes->per_process.at[i].fd);
		uprobes->per_process.at[i] = uprobes->per_process.at[--uprobes->per_process.len];
	}
}

/*
 * A trace event has one list of programs for all who use it. The event that
 * holds ours is not inherited: on newer kernels the first copy to end would
 * take the program off that list.
 */
bool uprobe_events_attach(struct uprobe_events *uprobes, struct hook *hook, pid_t tid, int cpu)
{
	int fd;

	if (hook->is_attached || !hook->trace_id)
		return true;
	fd = open_hook(uprobes, hook, tid, cpu, false);
	if (fd < 0)
		return errno == ESRCH;
	hook->is_attached = ioctl(fd, PERF_EVENT_IOC_SET_BPF, hook->program_fd) == 0;
	return hook->is_attached;
}

bool uprobe_events_place(struct uprobe_events *uprobes, const struct hook *hook, pid_t tid)
{
	return !hook->trace_id || open_hook(uprobes, hook, tid, -1, true) >= 0 || errno == ESRCH;
}

void uprobe_events_close(struct uprobe_events *uprobes)
{
	vec_each (fd, &uprobes->fds)
		close(*fd);
	vec_free(&uprobes->fds);
	vec_each (event, &uprobes->per_process)
		close(event->fd);
	vec_free(&uprobes->per_process);
}
