#include "process/procfs.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/sysmacros.h>

#define VDSO_MAX_BYTES (1U << 20)

static void drop_stream(FILE **stream)
{
	if (*stream)
		fclose(*stream);
}

static FILE *open_entry(pid_t pid, const char *name, struct deltac_error *err)
{
	char path[64];
	FILE *stream;

	snprintf(path, sizeof(path), "/proc/%d/%s", pid, name);
	stream = fopen(path, "re");
	if (stream)
		return stream;
	if (errno == ENOENT || errno == ESRCH)
		error_set(err, DELTAC_INVALID, 0, "no such process: `ps -e` lists those that run");
	else if (errno == EACCES || errno == EPERM)
		error_set(err, DELTAC_SYSTEM, 0,
			  "permission denied: run as the process's user, or use sudo");
	else
		error_set(err, DELTAC_SYSTEM, errno, "cannot read %s", path);
	return NULL;
}

static bool read_group_id(pid_t *pid, struct deltac_error *err)
{
	scoped(drop_stream) FILE *status = open_entry(*pid, "status", err);
	char line[256];

	while (status && fgets(line, sizeof(line), status))
		if (strncmp(line, "Tgid:", 5) == 0)
			*pid = (pid_t)strtol(line + 5, NULL, 10);
	return status;
}

/* START-END PERMISSIONS OFFSET MAJOR:MINOR INODE PATH */
static bool add_mapping(struct process *process, char *line)
{
	struct mapping mapping;
	unsigned int major;
	bool executable;

	mapping.start = strtoull(line, &line, 16);
	mapping.end = strtoull(line + 1, &line, 16);
	executable = line[3] == 'x';
	mapping.file_off = strtoull(line + 5, &line, 16);
	major = strtoul(line, &line, 16);
	mapping.device = makedev(major, strtoul(line + 1, &line, 16));
	mapping.inode = strtoull(line, &line, 10);
	line += strspn(line, " ");
	line[strcspn(line, "\n")] = '\0';
	if (!executable)
		return true;
	if (!mapping.inode && strcmp(line, VDSO_NAME) != 0)
		return vec_push(&process->anonymous, (struct range){ mapping.start, mapping.end });
	mapping.path = NULL;
	return vec_push(&process->mappings, mapping) &&
	       (vec_last(&process->mappings)->path = strdup(line));
}

bool process_read(struct process *process, pid_t pid, struct deltac_error *err)
{
	scoped(drop_stream) FILE *maps = NULL;
	scoped_free char *line = NULL;
	size_t room = 0;

	*process = (struct process){ .pid = pid };
	if (!read_group_id(&process->pid, err) || !(maps = open_entry(pid, "maps", err)))
		return false;
	while (getline(&line, &room, maps) > 0)
		if (!add_mapping(process, line))
			return fail_memory(err);
	return true;
}

void process_free(struct process *process)
{
	vec_each (mapping, &process->mappings)
		free(mapping->path);
	vec_free(&process->mappings);
	vec_free(&process->anonymous);
}

bool process_read_start(pid_t pid, struct process_start *start, struct deltac_error *err)
{
	scoped(drop_stream) FILE *stat = open_entry(pid, "stat", err);
	char line[1024] = "";
	const char *at;

	*start = (struct process_start){ 0 };
	if (!stat)
		return false;
	/* Field 2 is the command in brackets, which may hold anything. */
	at = fread(line, 1, sizeof(line) - 1, stat) ? strrchr(line, ')') : NULL;
	for (int field = 3; at && (at = strchr(at + 1, ' ')); field++) {
		if (field == 26)
			start->code_start = strtoull(at, NULL, 10);
		if (field == 28)
			start->stack_top = strtoull(at, NULL, 10);
	}
	return true;
}

static bool shares_with_us(pid_t pid, const char *name)
{
	char ours[64], theirs[64];
	struct stat a, b;

	snprintf(ours, sizeof(ours), "/proc/self/%s", name);
	snprintf(theirs, sizeof(theirs), "/proc/%d/%s", pid, name);
	return stat(ours, &a) == 0 && stat(theirs, &b) == 0 && is_same_inode(&a, &b);
}

bool process_has_own_root(pid_t pid)
{
	return !shares_with_us(pid, "ns/mnt") || !shares_with_us(pid, "root");
}

bool list_pids(const char *folder, u64_vec *pids, struct deltac_error *err)
{
	DIR *dir = opendir(folder);
	bool ok = true;

	if (!dir)
		return fail_errno(err, "cannot list %s", folder);
	for (struct dirent *entry; ok && (entry = readdir(dir));) {
		uint64_t pid = strtoull(entry->d_name, NULL, 10);

		ok = !pid || vec_push(pids, pid) || fail_memory(err);
	}
	closedir(dir);
	vec_sort(pids, compare_u64);
	return ok;
}

static bool copy_vdso(pid_t pid, const struct mapping *mapping, struct file *file,
		      struct deltac_error *err)
{
	scoped(drop_stream) FILE *memory = open_entry(pid, "mem", err);
	ssize_t size = (ssize_t)MIN(mapping->end - mapping->start, VDSO_MAX_BYTES);
	scoped_free void *image = malloc(size);

	if (!memory)
		return false;
	if (!image || pread(fileno(memory), image, size, (off_t)mapping->start) != size)
		return fail_errno(err, "cannot read it from the process's memory");
	return file_from_memory(file, image, size, VDSO_NAME, err);
}

static bool open_if_same(const char *path, const struct mapping *mapping, bool surely_same,
			 struct file *file, struct deltac_error *err)
{
	if (!file_open(file, path, err))
		return false;
	file->path = mapping->path;
	if (surely_same || file->stat.st_ino == mapping->inode)
		return true;
	file_close(file);
	return fail(err, DELTAC_MISMATCH, "it was replaced since it was mapped");
}

static bool open_mapped_file(pid_t pid, const struct mapping *mapping, struct file *file,
			     struct deltac_error *err)
{
	char path[PATH_MAX];

	path_format(path, "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, pid, mapping->start,
		    mapping->end);
	if (open_if_same(path, mapping, true, file, err))
		return true;
	if (err->code == DELTAC_WRONG_TYPE)
		return false;
	/* map_files is for root alone, and goes with the process. */
	if ((path_format(path, "/proc/%d/root%s", pid, mapping->path) &&
	     open_if_same(path, mapping, false, file, err)) ||
	    (path_format(path, "/proc/%d/exe", pid) &&
	     open_if_same(path, mapping, false, file, err)) ||
	    open_if_same(mapping->path, mapping, false, file, err))
		return true;
	return geteuid() == 0 ? false : fail_in(err, "only root can open a deleted or hidden file");
}

/*
 * A mount namespace alone, as systemd gives to services, leaves most files the
 * host's own. Of a process that has ended, only the file itself can tell.
 */
static bool is_in_container(pid_t pid, bool is_alive, const struct file *file)
{
	struct stat ours;

	if (is_alive && !process_has_own_root(pid))
		return false;
	return (is_alive && !shares_with_us(pid, "root")) || stat(file->path, &ours) != 0 ||
	       !is_same_inode(&ours, &file->stat);
}

bool mapping_open(pid_t pid, const struct mapping *mapping, struct file *file,
		  struct deltac_error *err)
{
	scoped_fd int root_fd = -1;
	char root[32];

	/* All 64-bit processes share one vDSO, and ours can be read even after theirs has ended. */
	if (!mapping->inode)
		return mapping->end >> 32 ? vdso_open(file, err)
					  : copy_vdso(pid, mapping, file, err);
	if (!open_mapped_file(pid, mapping, file, err))
		return false;
	snprintf(root, sizeof(root), "/proc/%d/root", pid);
	root_fd = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);
	file->in_container = is_in_container(pid, root_fd >= 0, file);
	if (file->in_container)
		file->root_fd = take_fd(&root_fd);
	return true;
}

bool mapping_bias(const struct mapping *mapping, const struct image *image, uint64_t *bias)
{
	for (size_t i = 0; i < image->segment_count; i++) {
		const Elf64_Phdr *segment = &image->segments[i];

		if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X) ||
		    mapping->file_off >= segment->p_offset + segment->p_filesz ||
		    mapping->file_off + (mapping->end - mapping->start) <= segment->p_offset)
			continue;
		*bias = mapping->start - (segment->p_vaddr - segment->p_offset + mapping->file_off);
		return true;
	}
	return false;
}

bool vdso_open(struct file *file, struct deltac_error *err)
{
	scoped(process_free) struct process self = { 0 };

	if (!process_read(&self, getpid(), err))
		return false;
	vec_each (mapping, &self.mappings)
		if (!mapping->inode)
			return file_from_memory(file, (const void *)(uintptr_t)mapping->start,
						mapping->end - mapping->start, VDSO_NAME, err);
	return fail(err, DELTAC_INVALID, "this kernel maps no vDSO");
}
