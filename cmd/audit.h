/*
 * The two forms of `deltac audit`. Each prints its own report and errors, and returns false if
 * the audit failed. The arguments stay the caller's.
 */
#ifndef CMD_AUDIT_H
#define CMD_AUDIT_H

#include "commands.h"
#include "process/objects.h"

bool audit_files(const struct options *options, struct store *store);
bool audit_run(const struct options *options, struct objects *objects);

#endif
