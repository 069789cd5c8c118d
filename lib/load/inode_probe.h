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

/* A zeroed probe is ready: it loads its program at the first use. Any thread may use it. */
struct inode_probe {
	pthread_mutex_t lock;
	const struct map *inodes; /* optional: deltac_inodes, whose entries can spare asking */
	struct bpf_object *object;
	struct deltac_error err; /* why there is no object, once that was tried */
	unsigned int slot;	 /* below INODE_PROBE_SLOTS; a forked child sets its own */
	bool tried_btrfs;
	struct deltac_btrfs_offsets btrfs; /* 0 until a file on btrfs is met */
};

void inode_probe_close(struct inode_probe *probe);

bool inode_probe_ask(struct inode_probe *probe, const struct file *file,
		     struct inode_answer *answer, struct deltac_error *err);
/* The same, for only the inode's key and state. */
bool inode_probe_read(struct inode_probe *probe, const struct file *file, struct inode_id *id,
		      struct deltac_error *err);

#endif
