/* What the watcher's BPF programs and user space share. */
#ifndef WATCH_RECORDS_H
#define WATCH_RECORDS_H

#include "load/inode_id.h"

#define MMAP_EVENT_PATH_BYTES 4096
/* An inode is reported again after this long, in case its report has come to nothing. */
#define MMAP_EVENT_INTERVAL_NS 1000000000ULL

/* The size in the entry of a file that has since been mapped shared and writable. */
#define EXPIRED_SIZE (~0ULL)

/* A process has mapped, as code, a file that has no rules in the pins. */
struct mmap_event {
	struct inode_id id;
	__u64 address;
	__u32 pid, parent; /* in the watcher's PID namespace */
	__u32 user;
	__u32 page_offset; /* of the VMA, if that is private */
	__u16 size;	   /* of `names`; the record ends there */
	__u16 inside;	   /* how much of that lies below the process's root */
	/* The path's components from the last to the first, each with its NUL. */
	char names[MMAP_EVENT_PATH_BYTES + 256];
};

/* The value of `seen`, whose key is a deltac_inode_key_hash. */
struct seen_inode {
	__u64 used_ns;	      /* when a process was last known to map it */
	__u64 state_hash;     /* of the contents that quiet_until_ns is for */
	__u64 quiet_until_ns; /* it is not reported before then */
	__u64 refusals;	      /* how often those contents could not be loaded */
	__u64 page_offset;    /* of a VMA that had no entry, or an embedded one */
};

/* The one value of `globals`. */
struct hook_globals {
	__u64 lost;	     /* mmap events that found the ring buffer full */
	__u64 now_ns;	     /* from read_clock */
	__u32 pid_namespace; /* the inode number of the watcher's */
};

#endif
