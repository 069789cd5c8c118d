/* The code that `deltac wrap` links into a tool's programs, in place of the two helpers. */
#include <linux/bpf.h>

static void count_end(__u32 end);

#define DELTAC_ON_END count_end
#include <deltac/trace.bpf.h>

char licence[] SEC("license") = "Dual MIT/GPL";

/* The number of walks, by enum deltac_end. */
struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(key_size, 4);
	__uint(value_size, 8);
	__uint(max_entries, DELTAC_END_COUNT);
} deltac_ends SEC(".maps");

DELTAC_GLOBAL int deltac_count_end(__u32 end)
{
	__u64 *count = bpf_map_lookup_elem(&deltac_ends, &end);

	if (count)
		__sync_fetch_and_add(count, 1);
	return 0;
}

static __always_inline void count_end(__u32 end)
{
	deltac_count_end(end);
}

/*
 * These two are global only so that the compiler keeps their parameters. In a tool they are static,
 * since a global function can take neither a map nor a buffer of any size.
 */
DELTAC_GLOBAL long deltac_wrap_stack(void *ctx, void *buffer, __u32 size, __u64 flags)
{
	return deltac_get_stack(ctx, buffer, size, flags);
}

DELTAC_GLOBAL long deltac_wrap_stackid(void *ctx, void *map, __u64 flags)
{
	return deltac_get_stackid(ctx, map, flags);
}

/* It never runs. It makes libbpf relocate all the functions, which walker_code.c then takes. */
SEC("deltac_wrap")
int root(void *ctx)
{
	return (int)(deltac_wrap_stack(ctx, ctx, 0, 0) + deltac_wrap_stackid(ctx, ctx, 0));
}
