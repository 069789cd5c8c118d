/* SPDX-License-Identifier: MIT */
/*
 * The list of architectures, and the choice among them at run time. One BPF
 * object serves all, and user space unwinds a core file of any.
 */
#ifndef DELTAC_ARCH_H
#define DELTAC_ARCH_H

#include <deltac/internal/arch/aarch64.h>
#include <deltac/internal/arch/x86_64.h>

/* Each entry has the suffix of its enum deltac_arch, and the name in its files and symbols. */
#define DELTAC_EACH_ARCH(X, ...)       \
	X(X86_64, x86_64, __VA_ARGS__) \
	X(AARCH64, aarch64, __VA_ARGS__)

/* NOLINTBEGIN(bugprone-macro-parentheses): these expand to the arms of one conditional. */
#define DELTAC_ARCH_FIELD_ARM(NUMBER, name, arch, field) \
	(arch) == DELTAC_ARCH_##NUMBER ? deltac_##name.field:
#define DELTAC_ARCH_CALL_ARM(NUMBER, name, arch, function, ...) \
	(arch) == DELTAC_ARCH_##NUMBER ? deltac_##name##_##function(__VA_ARGS__):

/*
 * A field of an architecture's struct deltac_arch_info. The compiler folds each
 * arm into a constant, so a BPF program needs no table. The last arm repeats the
 * first, which spares the verifier a path for an unknown architecture.
 */
#define DELTAC_ARCH(arch, field) \
	(DELTAC_EACH_ARCH(DELTAC_ARCH_FIELD_ARM, arch, field) deltac_x86_64.field)

/* Calls an architecture's deltac_NAME_function. BPF has no function pointers. */
#define DELTAC_ARCH_CALL(arch, function, ...) \
	(DELTAC_EACH_ARCH(DELTAC_ARCH_CALL_ARM, arch, function, __VA_ARGS__) 0)
/* NOLINTEND(bugprone-macro-parentheses) */

#ifdef __bpf__
#define DELTAC_ARCH_HOST_ARM(NUMBER, name, ...) deltac_##name##_is_host() ? DELTAC_ARCH_##NUMBER:

/* The enum deltac_arch of the running kernel, or -1. It is a constant to the verifier. */
DELTAC_INLINE int deltac_host_arch(void)
{
	return DELTAC_EACH_ARCH(DELTAC_ARCH_HOST_ARM, 0)(-1);
}

/* A field of its struct deltac_arch_info, which is a constant to the verifier too. */
#define DELTAC_HOST(field) DELTAC_ARCH(deltac_host_arch(), field)
#endif

#endif
