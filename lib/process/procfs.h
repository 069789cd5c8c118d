/*
 * Reads a running process's executable VMAs from /proc, and opens the files behind them.
 * Wherever a function takes a process whose main thread has exited, it asks another thread.
 */
#ifndef PROCESS_PROCFS_H
#define PROCESS_PROCFS_H

#include "elf/image.h"

#define VDSO_NAME "[vdso]"
#define PROBE_PAGE_NAME "[uprobes]"

/* A VMA. Those of the vDSO and of anonymous memory have inode 0. */
struct mapping {
	uint64_t start, end;
	uint64_t file_off;
	uint64_t device, inode;
	uint64_t data_start; /* of the file's first writable VMA after this code, or 0 */
	char *path;	     /* as the process sees it, and owned; NULL for anonymous memory */
	bool is_probe_page;  /* the kernel's page for uprobes, which is anonymous */
	bool is_shared;
};

typedef VEC(struct mapping) mapping_vec;

/* Both lists are in address order. */
struct process {
	pid_t pid;	       /* of the thread group */
	pid_t tid;	       /* a thread that still has the address space */
	mapping_vec mappings;  /* the executable ones */
	mapping_vec followers; /* each next VMA after those, if it maps a file past its start */
};

/* The length of a VMA's name without the mark that the kernel adds for a deleted file. */
size_t length_undeleted(const char *name);
/* Is it the kernel's name for shared anonymous memory, a memfd or a System V segment? */
bool name_is_shared_memory(const char *name);
/* Sets path and is_probe_page from the name that the kernel shows. False without memory. */
bool mapping_set_name(struct mapping *mapping, const char *name);

/* pid may be any thread's. A zeroed value may be freed, and one that failed to fill. */
bool process_read(struct process *process, pid_t pid, struct deltac_error *err);
void process_free(struct process *process);

/* The mm's start_stack and start_code. Both are 0 amid exec, and once the process has ended. */
struct process_start {
	uint64_t stack_top, code_start;
};

bool process_read_start(pid_t pid, struct process_start *start, struct deltac_error *err);

struct process_ids {
	pid_t group;	/* the ID of the thread group */
	pid_t own_pid;	/* the same, in its own PID namespace */
	uid_t users[4]; /* real, effective, saved, and for the file system */
};

/* pid may be any thread's. */
bool process_read_ids(pid_t pid, struct process_ids *ids, struct deltac_error *err);

#define STAT_PARENT 4
#define STAT_FLAGS 9
#define STAT_START_TIME 22 /* in clock ticks of CLOCK_BOOTTIME */
#define STAT_FIELDS 32

/* A number of /proc/PID/stat, as proc(5) counts them; 0 if the process has gone. */
uint64_t process_stat_field(pid_t pid, unsigned int field);

/* A time, by CLOCK_REALTIME, before which none of its mappings was made. */
uint64_t process_mapped_since_ns(pid_t pid);

/* A thread that still has the address space: pid itself, unless that has exited before others. */
pid_t live_thread(pid_t pid);
/* Opens /proc/PID/mem for reading. Returns a descriptor, or -1. */
int process_open_memory(pid_t pid);

/* Opens a folder of its root with O_PATH, following no link out. Returns a descriptor, or -1. */
int process_open_folder(pid_t pid, const char *path);

/* Does it see other files than we do under the same paths? */
bool process_has_own_root(pid_t pid);

/* Adds the numbers in a folder such as /proc or /proc/PID/task, sorted. */
bool list_pids(const char *folder, u64_vec *pids, struct deltac_error *err);
bool list_threads(pid_t pid, u64_vec *tids, struct deltac_error *err);

/* Also if it is deleted, or in another mount namespace. The file's path is the mapping's. */
bool mapping_open(pid_t pid, const struct mapping *mapping, struct file *file,
		  struct deltac_error *err);

/* The status of the mapped file. It is quicker than mapping_open, but needs root and the VMA. */
bool mapping_stat(pid_t pid, const struct mapping *mapping, struct stat *status);

/* Calls `visit` once for each file or embedded image that some process maps as code, if it can be
 * opened. */
bool visit_mapped_files(void (*visit)(void *context, const struct file *file), void *context,
			struct deltac_error *err);

/*
 * Equal for two mappings of one file, and on overlayfs and btrfs for other files too.
 * No padding.
 */
struct mapped_file_key {
	uint64_t device, inode;
};

/* The vDSO has no inode. A 32-bit process has another one, which its address gives away. */
static inline struct mapped_file_key mapping_file_key(const struct mapping *mapping)
{
	return (struct mapped_file_key){ mapping->inode ? mapping->device : mapping->end >> 32 != 0,
					 mapping->inode };
}

/* Does the VMA map some of the segment's bytes in the file? */
bool mapping_overlaps(const struct mapping *mapping, const Elf64_Phdr *segment);

/* The load bias, which is run-time minus ELF address, if the VMA is that segment's. */
static inline uint64_t mapping_bias(const struct mapping *mapping, const Elf64_Phdr *segment)
{
	return mapping->start - mapping->file_off - (segment->p_vaddr - segment->p_offset);
}

/*
 * Is it private, and does it miss all the code of its file?
 * `image` is NULL if that is no ELF file.
 */
bool mapping_may_be_embedded(const struct mapping *mapping, const struct image *image);

/* The vDSO that the running kernel gives 64-bit processes. */
bool vdso_open(struct file *file, struct deltac_error *err);

#endif
