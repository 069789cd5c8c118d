/*
 * CPU_CLONES compiles a function twice, once for x86-64 CPUs with AVX2 and BMI2, and lets the
 * dynamic linker choose. It is for the few loops that see every row.
 */
#ifndef BASE_CLONES_H
#define BASE_CLONES_H

#include "config.h"

#if defined(HAVE_TARGET_CLONES) && !defined(__clang__)
#define CPU_CLONES __attribute__((target_clones("arch=x86-64-v3", "default"), flatten))
#else
#define CPU_CLONES
#endif

#endif
