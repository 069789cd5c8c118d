/* SPDX-License-Identifier: MIT */
/* The section .rodata.deltac of a BPF object, which deltac_maps_bind fills in. */
#ifndef DELTAC_CONFIG_H
#define DELTAC_CONFIG_H

#include <deltac/rule.h>

struct deltac_config {
	__u32 layout;	     /* enum deltac_layout */
	__u32 pid_namespace; /* the inode of the one whose IDs are used; 0: the first */
};

#endif
