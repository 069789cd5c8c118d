/* The watcher as a process's whole work, which `watch` and `wrap` share. */
#ifndef CMD_WATCH_H
#define CMD_WATCH_H

#include "options.h"
#include "watch/watcher.h"

/*
 * Runs it until a signal ends it, and prints its error if it fails. SIGUSR1 is taken only
 * while it sleeps, if the caller has blocked it. `polled` is called each time that it has woken.
 */
bool run_watcher(const struct options *options, void (*polled)(const struct watcher *watcher));

#endif
