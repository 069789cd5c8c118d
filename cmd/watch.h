/* The watcher as a process's whole work, which `watch` and `wrap` share. */
#ifndef CMD_WATCH_H
#define CMD_WATCH_H

#include "options.h"
#include "watch/watcher.h"

/*
 * Runs it until a signal ends it, and prints its error if it fails. `polled` is called each time
 * that it has woken.
 */
bool run_watcher(const struct options *options, int inference_policy,
		 void (*polled)(const struct watcher *watcher));

#endif
