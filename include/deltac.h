/* SPDX-License-Identifier: MIT */
#ifndef DELTAC_H
#define DELTAC_H

#include <deltac/rule.h>

/* Append only. */
enum deltac_code {
	DELTAC_OK,
	DELTAC_SYSTEM,	   /* a system call or an allocation failed: see sys_errno */
	DELTAC_WRONG_TYPE, /* not an ELF file, or not a blob */
	DELTAC_UNSUITABLE, /* an ELF file for another machine, or one that is never run */
	DELTAC_TRUNCATED,
	DELTAC_CORRUPT,
	DELTAC_TOO_NEW,	  /* written by a later release, in a form that this one cannot read */
	DELTAC_TOO_LARGE, /* past a limit that the manual states */
	DELTAC_MISMATCH,  /* two things that must belong together do not */
	DELTAC_FULL,	  /* a BPF map has no room */
	DELTAC_INVALID,	  /* a wrong argument */
};

/* The caller owns it; a function that fails fills it in. */
struct deltac_error {
	int code;      /* enum deltac_code */
	int sys_errno; /* 0 unless a system call failed */
	char cause[504];
};

#endif
