/* Looks up thread group IDs in /proc, so that two threads of a process name it only once. */
#include "pids.h"

#include "output.h"
#include "process/procfs.h"

bool add_process(pid_vec *pids, pid_t id)
{
	scoped(process_free) struct process process = { 0 };
	struct deltac_error err;

	if (!process_read(&process, id, &err))
		return print_error(process_name(id).text, &err);
	vec_each (pid, pids)
		if (*pid == process.pid)
			return true;
	return vec_push(pids, process.pid) || fail_memory(&err) || print_error(NULL, &err);
}
