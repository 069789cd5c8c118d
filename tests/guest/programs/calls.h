/* What calls.c asks of calls.bpf.c, and the answer. */
#include <deltac/trace.h>

#define STACK_WORDS 400
#define SHORT_WORDS 5
#define FEW_STACKS 2

enum call {
	GET_STACK,
	KERNELS_GET_STACK,
	GET_STACKID,
	GET_SHORT_STACKID,
	TRACE_ID,
};

struct request {
	__u64 call, flags, size;
	__s64 result;
	__u64 buffer[STACK_WORDS];
};
