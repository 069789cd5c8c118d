/* Loads the programs of inode_probe.bpf.c, and runs them on a mapping of the file. */
#include "load/inode_probe.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "base/hash.h"
#include "load/kernel_types.h"
#include "pins/programs.h"

/* The program gives up if our other threads keep changing the tree of VMAs under it. */
#define RUN_TRIES 100

/* From inode_probe_object.S. */
extern const char inode_probe_object[], inode_probe_object_end[];
#define OBJECT_BYTES ((size_t)(inode_probe_object_end - inode_probe_object))

/* Closes the object, which may be NULL. Returns the descriptor of one of its programs, or -1. */
static int load_one(struct bpf_object *object, const char *name)
{
	struct bpf_program *program, *wanted;
	int fd = -1, cause;

	if (!object)
		return -1;
	wanted = bpf_object__find_program_by_name(object, name);
	bpf_object__for_each_program(program, object)
		bpf_program__set_autoload(program, program == wanted);
	if (bpf_object__load(object) == 0)
		fd = fcntl(bpf_program__fd(wanted), F_DUPFD_CLOEXEC, 0);
	cause = errno;
	bpf_object__close(object);
	errno = cause;
	return fd;
}

static bool run(int program_fd, struct inode_query *query)
{
	LIBBPF_OPTS(bpf_test_run_opts, options, .ctx_in = query, .ctx_size_in = sizeof(*query));

	for (int i = 0; i < RUN_TRIES && !options.retval; i++)
		if (bpf_prog_test_run_opts(program_fd, &options) != 0)
			return false;
	errno = EAGAIN;
	return options.retval;
}

/*
 * Without btrfs's BTF every subvolume is 0, for deltac_trace too. Two inodes may then
 * share a key, but their states differ, so one of them misses and neither is mistaken.
 */
static void learn_btrfs(struct inode_probe *probe)
{
	scoped_fd int fd = load_one(bpf_object__open_mem(inode_probe_object, OBJECT_BYTES, NULL),
				    "read_btrfs_offsets");
	struct inode_query query = { 0 };

	probe->tried_btrfs = true;
	if (fd >= 0 && run(fd, &query))
		probe->btrfs = query.btrfs;
}

static void load_program(struct inode_probe *probe)
{
	scoped_fd int types_fd = -1;

	probe->program_fd = load_one(
		open_with_kernel_types(inode_probe_object, OBJECT_BYTES, &types_fd), "read_inode");
	probe->has_program = probe->program_fd >= 0;
	if (!probe->has_program)
		error_set_program(&probe->err, "cannot load the BPF program that finds inodes");
}

static bool ask(struct inode_probe *probe, const void *mapped, struct inode_query *query,
		struct deltac_error *err)
{
	*query = (struct inode_query){ .address = (uintptr_t)mapped, .btrfs = probe->btrfs };
	if (!probe->has_program && !probe->err.code)
		load_program(probe);
	if (!probe->has_program) {
		*err = probe->err;
		return false;
	}
	if (!run(probe->program_fd, query))
		return fail_errno(err, "cannot find its inode in the kernel");
	if (!query->is_on_btrfs || probe->tried_btrfs)
		return true;
	learn_btrfs(probe);
	return ask(probe, mapped, query, err);
}

static uint64_t object_hash(void)
{
	return XXH3_64bits(inode_probe_object, OBJECT_BYTES);
}

void inode_probe_from_pins(struct inode_probe *probe, const struct pins *pins)
{
	const struct deltac_inode_key key = { .inode = DELTAC_BTRFS_MAGIC };
	const struct map *inodes = inode_maps_of(pins, NULL).entries;
	struct deltac_inode entry;

	probe->program_fd = pinned_program_open(pins->dir, object_hash());
	probe->has_program = probe->is_pinned = probe->program_fd >= 0;
	probe->tried_btrfs = inodes && inodes_find(inodes, &key, &entry);
	if (probe->tried_btrfs)
		probe->btrfs = entry.btrfs;
}

void inode_probe_pin(struct inode_probe *probe, const struct pins *pins)
{
	if (probe->has_program && !probe->is_pinned && pins->arch && pins->is_locked)
		pinned_program_add(pins->dir, object_hash(), probe->program_fd);
}

bool inode_probe_ask(struct inode_probe *probe, const struct file *file, struct inode_query *answer,
		     struct deltac_error *err)
{
	void *mapped = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE, file->fd, 0);
	bool ok;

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
	struct inode_query answer;

	if (!inode_probe_ask(probe, file, &answer, err))
		return false;
	*id = answer.id;
	return true;
}

void inode_probe_close(struct inode_probe *probe)
{
	if (probe->has_program)
		close(probe->program_fd);
	*probe = (struct inode_probe){ 0 };
}
