/* Makes one of deltac's calls for calls.c, which runs this program by a system call. */
#include <linux/bpf.h>

#include <deltac/trace.bpf.h>

#include "calls.h"

char licence[] SEC("license") = "Dual MIT/GPL";

#define HASH_OF(name, bytes, entries)            \
	struct {                                 \
		__uint(type, BPF_MAP_TYPE_HASH); \
		__uint(max_entries, entries);    \
		__uint(key_size, 4);             \
		__uint(value_size, bytes);       \
	} name SEC(".maps")

HASH_OF(stacks, 8 * STACK_WORDS, 1024);
HASH_OF(short_stacks, 8 * SHORT_WORDS, FEW_STACKS);
HASH_OF(traces, sizeof(struct deltac_trace), 16);

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct request);
} requests SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 1 << 16);
} ring SEC(".maps");

__u64 sent[16];

SEC("raw_tp")
int answer(void *ctx)
{
	const __u32 zero = 0;
	struct request *r = bpf_map_lookup_elem(&requests, &zero);
	__u64 size = r ? r->size : 0;

	if (!r || size > sizeof(r->buffer))
		return 1;
	if (r->call == GET_STACK)
		r->result = deltac_get_stack(ctx, r->buffer, size, r->flags);
	else if (r->call == KERNELS_GET_STACK)
		r->result = bpf_get_stack(ctx, r->buffer, size, r->flags);
	else if (r->call == GET_STACKID)
		r->result = deltac_get_stackid(ctx, &stacks, r->flags);
	else if (r->call == GET_SHORT_STACKID)
		r->result = deltac_get_stackid(ctx, &short_stacks, r->flags);
	else
		r->result = deltac_trace_id(&traces, 0);
	return 0;
}

/* These only have to load: as with the helper, the result needs no upper bound to be a size. */
#define SEND_WITH(type)                                                                   \
	SEC("raw_tp") int send_with_##type(void *ctx)                                     \
	{                                                                                 \
		type bytes = deltac_get_stack(ctx, sent, sizeof(sent), BPF_F_USER_STACK); \
                                                                                          \
		if (bytes > 0)                                                            \
			bpf_ringbuf_output(&ring, sent, bytes, 0);                        \
		return 0;                                                                 \
	}

SEND_WITH(long)
SEND_WITH(int)
