/* What the two halves of the tests' consumer share. */
#include <deltac/trace.h>

enum hook {
	UPROBE,
	URETPROBE,
	PERF,
	TRACEPOINT,
	KPROBE,
	FENTRY,
	HOOKS
};

/* Only a descendant of this process is traced, and only a thread with this name. */
struct filter {
	__u32 pid_namespace, ancestor;
	char name[16];
};

struct record {
	__u32 pid;
	__u16 hook;
	__u16 is_nested; /* another walk was under way on this CPU */
	struct deltac_trace trace;
};
