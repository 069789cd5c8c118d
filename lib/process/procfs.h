/* What a running process has mapped, and the files behind it. */
#ifndef PROCESS_PROCFS_H
#define PROCESS_PROCFS_H

#include "elf/image.h"

#define VDSO_NAME "[vdso]"

/* Code that comes from a file, or the vDSO. */
struct mapping {
	uint64_t start, end;
	uint64_t file_off;
	uint64_t device, inode;
	char *path; /* as the process sees it; owned */
};

struct process {
	pid_t pid;		      /* of the thread group */
	VEC(struct mapping) mappings; /* in address order */
	range_vec anonymous;	      /* code that is in no file */
};

/* pid may be any thread's. A zeroed value may be freed, and one that failed to fill. */
bool process_read(struct process *process, pid_t pid, struct deltac_error *err);
void process_free(struct process *process);

/* What the kernel noted at the last exec. Both are 0 during one, and for a process that has ended.
 */
struct process_start {
	uint64_t stack_top, code_start;
};

bool process_read_start(pid_t pid, struct process_start *start, struct deltac_error *err);

/* Does it see other files than we do under the same paths? */
bool process_has_own_root(pid_t pid);

/* Adds the numbers in a folder such as /proc or /proc/PID/task, sorted. */
bool list_pids(const char *folder, u64_vec *pids, struct deltac_error *err);

/* Also if it is deleted, or in another mount namespace. The file's path is the mapping's. */
bool mapping_open(pid_t pid, const struct mapping *mapping, struct file *file,
		  struct deltac_error *err);

/* Equal for two mappings of one file. It has no padding. */
struct mapped_file_key {
	uint64_t device, inode;
};

/* The vDSO has no inode. A 32-bit process has another one, which its address gives away. */
static inline struct mapped_file_key mapping_file_key(const struct mapping *mapping)
{
	return (struct mapped_file_key){ mapping->inode ? mapping->device : mapping->end >> 32 != 0,
					 mapping->inode };
}

/* Run-time address minus ELF address. False if the mapping holds none of the image's code. */
bool mapping_bias(const struct mapping *mapping, const struct image *image, uint64_t *bias);

/* The vDSO that the running kernel gives 64-bit processes. */
bool vdso_open(struct file *file, struct deltac_error *err);

#endif
