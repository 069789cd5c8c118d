/* A file that the watcher should load, and where it was seen. A request owns its path. */
#ifndef WATCH_REQUEST_H
#define WATCH_REQUEST_H

#include "base/util.h"
#include "load/inode_id.h"

/* For one user, the first of these is served first. */
enum urgency {
	URGENCY_MISSED,	  /* a consumer's walk has ended in it */
	URGENCY_AT_START, /* it was mapped before the watcher was ready */
	URGENCY_SEEN,
	URGENCY_IDLE, /* its CFI rules are loaded, and the inferred ones are wanted */
};

struct request {
	struct inode_id id;
	pid_t pid, parent;
	uint64_t address;     /* at which the process has it */
	uint32_t page_offset; /* of that VMA if it is private; in the key only for an embedded image
			       */
	uid_t user;	      /* who runs it */
	char *path;	      /* from the root of its mount namespace; NULL for a miss */
	size_t root_size;     /* the length of the process's own root in that path */
	enum urgency urgency;
	bool is_awaited;   /* the ready line waits for it */
	bool doubts_entry; /* the inode's entry looks current, but a walk found that it does not fit
			    */
	bool must_wait;	   /* it needs a job that may wait for a server */
	uint64_t missed_ns; /* when its first miss came, or 0 */
};

#endif
