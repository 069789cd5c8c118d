/* Which pins to use, and how to make them. This header needs no BPF headers. */
#ifndef PINS_OPTIONS_H
#define PINS_OPTIONS_H

#include <sys/types.h>

#include "layout/capacities.h"

#define PIN_ROOT "/sys/fs/bpf"

struct pins_options {
	const char *dir;	     /* NULL: the default for the layout */
	const struct layout *layout; /* NULL: that of the pins, or else the default */
	/* Used at creation. */
	struct capacities capacities;
	mode_t mode; /* 0: 0600 */
	bool has_group;
	gid_t group;
};

#endif
