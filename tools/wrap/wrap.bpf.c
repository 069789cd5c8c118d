/* The code that `deltac wrap` links into a tool's programs, in place of the two helpers. */
#include <linux/bpf.h>

static void count(__u32 index);

#define DELTAC_ON_END count
/* V8 and .NET keep frame pointers. */
#define DELTAC_LANGUAGES DELTAC_JAVA
#include <deltac/trace.bpf.h>

#include "wrap/counters.h"

char licence[] SEC("license") = "Dual MIT/GPL";

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(key_size, 4);
	__uint(value_size, 8);
	__uint(max_entries, WRAP_COUNTERS);
} deltac_counters SEC(".maps");

DELTAC_GLOBAL int deltac_count(__u32 index)
{
	__u64 *counter = bpf_map_lookup_elem(&deltac_counters, &index);

	if (counter)
		__sync_fetch_and_add(counter, 1);
	return 0;
}

static __always_inline void count(__u32 index)
{
	deltac_count(index);
}

/*
 * These two are global only so that the compiler keeps their parameters. In a tool they are static,
 * since a global function can take neither a map nor a buffer of any size. Where they have no room
 * for a stack they call the kernel's helper, so that the tool gets what it would have got.
 */
DELTAC_GLOBAL long deltac_wrap_stack(void *ctx, void *buffer, __u32 size, __u64 flags)
{
	long bytes = deltac_get_stack(ctx, buffer, size, flags);

	if (bytes != -DELTAC_EBUSY)
		return bytes;
	count(DELTAC_END_BUSY);
	return bpf_get_stack(ctx, buffer, size, flags);
}

DELTAC_GLOBAL long deltac_wrap_stackid(void *ctx, void *map, __u64 flags, void *shadow)
{
	long id = deltac_get_stackid(ctx, shadow, flags);

	if (id != -DELTAC_EBUSY && id != -DELTAC_ENOMEM && id != -DELTAC_EEXIST)
		return id;
	count(id == -DELTAC_EBUSY ? DELTAC_END_BUSY : COUNT_UNSTORED);
	return bpf_get_stackid(ctx, map, flags);
}

/* It never runs. It makes libbpf relocate all the functions, which walker_code.c then takes. */
SEC("deltac_wrap")
int root(void *ctx)
{
	return (int)(deltac_wrap_stack(ctx, ctx, 0, 0) + deltac_wrap_stackid(ctx, ctx, 0, ctx));
}
