/* Loads the programs of inode_probe.bpf.c, and runs them on a mapping of the file. */
#include "load/inode_probe.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>

/* The program gives up if our other threads keep changing the tree of VMAs under it. */
#define RUN_TRIES 100
/* In super_block.s_dev. */
#define KERNEL_MINOR_BITS 20

/* From inode_probe_object.S. */
extern const char inode_probe_object[], inode_probe_object_end[];

static struct bpf_object *load_one(const char *name)
{
	struct bpf_object *object = bpf_object__open_mem(
		inode_probe_object, inode_probe_object_end - inode_probe_object, NULL);
	struct bpf_program *program;
	int cause;

	if (!object)
		return NULL;
	bpf_object__for_each_program(program, object)
		bpf_program__set_autoload(program, strcmp(bpf_program__name(program), name) == 0);
	cause = -bpf_object__load(object);
	if (!cause)
		return object;
	bpf_object__close(object);
	errno = cause;
	return NULL;
}

static bool run(struct bpf_object *object, const char *name, const struct inode_question *question,
		struct inode_answer *answer)
{
	LIBBPF_OPTS(bpf_test_run_opts, options, .ctx_in = question,
		    .ctx_size_in = sizeof(*question));
	int program = bpf_program__fd(bpf_object__find_program_by_name(object, name));

	for (int i = 0; i < RUN_TRIES && !options.retval; i++)
		if (bpf_prog_test_run_opts(program, &options) != 0)
			return false;
	errno = EAGAIN;
	return options.retval &&
	       bpf_map_lookup_elem(bpf_object__find_map_fd_by_name(object, "answers"),
				   &(uint32_t){ question->slot }, answer) == 0;
}

/*
 * Without btrfs's BTF every subvolume is 0, for deltac_trace too. Two inodes may then
 * share a key, but their states differ, so one of them misses and neither is mistaken.
 */
static void learn_btrfs(struct inode_probe *probe)
{
	struct bpf_object *object = load_one("read_btrfs_offsets");
	struct inode_answer answer;

	probe->tried_btrfs = true;
	if (object && run(object, "read_btrfs_offsets", &(struct inode_question){ 0 }, &answer))
		probe->btrfs = answer.btrfs;
	bpf_object__close(object);
}

static bool ask(struct inode_probe *probe, const void *mapped, struct inode_answer *answer,
		struct deltac_error *err)
{
	const struct inode_question question = { (uintptr_t)mapped, probe->btrfs.root_at,
						 probe->btrfs.id_at, probe->slot };

	if (!probe->object && !probe->err.code && !(probe->object = load_one("read_inode")))
		error_set_program(&probe->err, "cannot load the BPF program that finds inodes");
	if (!probe->object) {
		*err = probe->err;
		return false;
	}
	if (!run(probe->object, "read_inode", &question, answer))
		return fail_errno(err, "cannot find its inode in the kernel");
	if (!answer->is_on_btrfs || probe->tried_btrfs)
		return true;
	learn_btrfs(probe);
	return ask(probe, mapped, answer, err);
}

/*
 * Loading the program takes libbpf tens of milliseconds. If an entry has the very numbers
 * and times that stat(2) gives, they are the kernel's own, and the program is not needed.
 */
static bool is_entered_as_stat_says(const struct map *inodes, const struct file *file,
				    struct inode_id *id)
{
	struct deltac_inode entry;
	long generation = 0;
	struct stat now;

	if (fstat(file->fd, &now) != 0)
		return false;
	id->key = (struct deltac_inode_key){
		.inode = now.st_ino,
		.device = major(now.st_dev) << KERNEL_MINOR_BITS | minor(now.st_dev),
	};
	if (!inodes_find(inodes, &id->key, &entry))
		return false;
	/* Only another disk image can repeat a ctime, and file systems on disks have this ioctl. */
	if (ioctl(file->fd, FS_IOC_GETVERSION, &generation) != 0)
		generation = entry.state.generation;
	id->state = (struct deltac_inode_state){
		.size = now.st_size,
		.mtime_sec = now.st_mtim.tv_sec,
		.mtime_nsec = now.st_mtim.tv_nsec,
		.ctime_sec = now.st_ctim.tv_sec,
		.ctime_nsec = now.st_ctim.tv_nsec,
		.generation = generation,
		.links = now.st_nlink,
	};
	return memcmp(&id->state, &entry.state, sizeof(entry.state)) == 0;
}

bool inode_probe_ask(struct inode_probe *probe, const struct file *file,
		     struct inode_answer *answer, struct deltac_error *err)
{
	void *mapped;
	bool ok;

	*answer = (struct inode_answer){ 0 };
	if (probe->inodes && is_entered_as_stat_says(probe->inodes, file, &answer->id))
		return true;
	mapped = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE, file->fd, 0);
	if (mapped == MAP_FAILED)
		return fail_errno(err, "cannot map");
	pthread_mutex_lock(&probe->lock);
	ok = ask(probe, mapped, answer, err);
	pthread_mutex_unlock(&probe->lock);
	munmap(mapped, 1);
	return ok;
}

bool inode_probe_read(struct inode_probe *probe, const struct file *file, struct inode_id *id,
		      struct deltac_error *err)
{
	struct inode_answer answer;

	if (!inode_probe_ask(probe, file, &answer, err))
		return false;
	*id = answer.id;
	return true;
}

void inode_probe_close(struct inode_probe *probe)
{
	bpf_object__close(probe->object);
	*probe = (struct inode_probe){ 0 };
}
