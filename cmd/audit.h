/* The two forms of `deltac audit`. Each reports by itself, and is false if the audit failed. */
#ifndef CMD_AUDIT_H
#define CMD_AUDIT_H

#include "commands.h"
#include "process/objects.h"

bool audit_files(const struct options *options, struct store *store);
bool audit_run(const struct options *options, struct objects *objects);

#endif
