/*
 * The pins of `deltac wrap`, and the walker's maps on them. Where no watcher is alive, it runs one
 * of its own on a bpffs in a private mount namespace. So nothing can be left behind, and any number
 * can run at once.
 */
#ifndef CMD_WRAP_PINS_H
#define CMD_WRAP_PINS_H

#include "options.h"
#include "wrap/shared.h"

struct wrap_pins {
	struct wrap_shared *shared;
	struct bpf_object *object;
	pid_t watcher; /* our own, or 0 */
};

/* Sets shared->state. If it fails, it has printed a warning. */
bool wrap_pins_open(struct wrap_pins *pins, const struct options *options,
		    struct wrap_shared *shared);
/* After SIGCHLD: warns if the watcher has ended, and lets the tool go on. */
void wrap_pins_check(struct wrap_pins *pins);
void wrap_pins_close(struct wrap_pins *pins);

#endif
