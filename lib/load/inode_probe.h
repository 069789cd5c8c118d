/*
 * Asks the kernel for the key under which a BPF program will look a file up. stat(2)
 * cannot tell: on overlayfs a mapping has the underlying inode, btrfs shows a device
 * of its own for each subvolume, and no call gives the generation on every file system.
 * So the file is mapped, and a BPF program reads that mapping as deltac_trace would.
 */
#ifndef LOAD_INODE_PROBE_H
#define LOAD_INODE_PROBE_H

#include <pthread.h>

#include "base/file.h"
#include "load/inode_id.h"
#include "pins/inodes.h"

/*
 * A zeroed probe is ready: it loads its program at the first use. Any thread may use it, and so
 * may a forked child.
 */
struct inode_probe {
	pthread_mutex_t lock; /* guards the fields below */
	bool has_program, is_pinned;
	int program_fd;
	struct deltac_error err; /* why there is no program, once that was tried */
	bool tried_btrfs;
	struct deltac_btrfs_offsets btrfs; /* 0 until a file on btrfs is met */
};

/* For a probe that is not used yet: takes what an earlier one has left in the pins, if any. */
void inode_probe_from_pins(struct inode_probe *probe, const struct pins *pins);
/* Leaves its program, if it has loaded one, in pins that are locked. */
void inode_probe_pin(struct inode_probe *probe, const struct pins *pins);
void inode_probe_close(struct inode_probe *probe);

bool inode_probe_ask(struct inode_probe *probe, const struct file *file, struct inode_query *answer,
		     struct deltac_error *err);
/* The same, for only the inode's key and state. */
bool inode_probe_read(struct inode_probe *probe, const struct file *file, struct inode_id *id,
		      struct deltac_error *err);

#endif
