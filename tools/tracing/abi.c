/* Finds the struct trace_abi of an architecture. */
#include "tracing/abi.h"

#define TRACE_ABI_ENTRY(NUMBER, name, ...) [DELTAC_ARCH_##NUMBER] = &trace_abi_##name,

const struct trace_abi *trace_abi_of(const struct arch *arch)
{
	static const struct trace_abi *const abis[] = { DELTAC_EACH_ARCH(TRACE_ABI_ENTRY) };

	return abis[arch->number];
}
