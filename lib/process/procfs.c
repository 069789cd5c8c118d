/* Parses /proc/PID/maps, status and stat. mapped_file.c opens the files. */
#include "process/procfs.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/sysmacros.h>

#include "base/clock.h"
#include "base/syscalls.h"

#define PF_FORKNOEXEC 0x40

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

bool process_read_ids(pid_t pid, struct process_ids *ids, struct deltac_error *err)
{
	scoped_stream FILE *status = open_entry(pid, "status", err);
	scoped_free char *line = NULL;
	size_t room = 0;

	*ids = (struct process_ids){ .group = pid };
	while (status && getline(&line, &room, status) > 0) {
		char *at = strchrnul(line, '\t');

		if (strncmp(line, "Tgid:", 5) == 0)
			ids->group = ids->own_pid = (pid_t)strtol(at, NULL, 10);
		if (strncmp(line, "NStgid:\t", 8) == 0)
			ids->own_pid = (pid_t)strtol(strrchr(line, '\t'), NULL, 10);
		for (size_t i = 0; strncmp(line, "Uid:", 4) == 0 && i < ARRAY_LEN(ids->users); i++)
			ids->users[i] = strtoul(at, &at, 10);
	}
	return status;
}

bool mapping_set_name(struct mapping *mapping, const char *name)
{
	bool has_path = mapping->inode || strcmp(name, VDSO_NAME) == 0;

	mapping->is_probe_page = !has_path && strcmp(name, PROBE_PAGE_NAME) == 0;
	mapping->path = has_path ? strdup(name) : NULL;
	return !has_path || mapping->path;
}

static void note_data(const struct process *process, const struct mapping *data)
{
	struct mapping *code = process->mappings.len ? vec_last(&process->mappings) : NULL;

	if (code && code->inode == data->inode && code->device == data->device && !code->data_start)
		code->data_start = data->start;
}

/* START-END PERMISSIONS OFFSET MAJOR:MINOR INODE PATH. *is_code was the last line's at first. */
static bool add_mapping(struct process *process, char *line, bool *is_code)
{
	bool follows_code = *is_code, is_data;
	struct mapping mapping = { 0 };
	unsigned int major;
	mapping_vec *list;

	mapping.start = strtoull(line, &line, 16);
	mapping.end = strtoull(line + 1, &line, 16);
	*is_code = line[3] == 'x';
	mapping.is_shared = line[4] == 's';
	is_data = line[2] == 'w' && !*is_code && !mapping.is_shared;
	mapping.file_off = strtoull(line + 5, &line, 16);
	major = strtoul(line, &line, 16);
	mapping.device = makedev(major, strtoul(line + 1, &line, 16));
	mapping.inode = strtoull(line, &line, 10);
	line += strspn(line, " ");
	line[strcspn(line, "\n")] = '\0';
	if (is_data && mapping.inode)
		note_data(process, &mapping);
	list = &process->mappings;
	if (*is_code && !(vec_push(list, mapping) && mapping_set_name(vec_last(list), line)))
		return false;
	list = &process->followers;
	return !follows_code || !mapping.inode || !mapping.file_off ||
	       (vec_push(list, mapping) && mapping_set_name(vec_last(list), line));
}

static bool has_address_space(pid_t tid)
{
	char path[64], target;

	snprintf(path, sizeof(path), "/proc/%d/exe", tid);
	return readlink(path, &target, 1) >= 0 || errno != ENOENT;
}

pid_t live_thread(pid_t pid)
{
	scoped_free u64_vec tids = { 0 };
	struct deltac_error ignored;

	if (!has_address_space(pid) && list_threads(pid, &tids, &ignored))
		vec_each (tid, &tids)
			if (has_address_space((pid_t)*tid))
				return (pid_t)*tid;
	return pid;
}

bool process_read(struct process *process, pid_t pid, struct deltac_error *err)
{
	scoped_stream FILE *maps = NULL;
	scoped_free char *line = NULL;
	struct process_ids ids;
	bool is_code = false;
	size_t room = 0;

	*process = (struct process){ .pid = pid, .tid = live_thread(pid) };
	if (!process_read_ids(pid, &ids, err) || !(maps = open_entry(process->tid, "maps", err)))
		return false;
	process->pid = ids.group;
	while (getline(&line, &room, maps) > 0)
		if (!add_mapping(process, line, &is_code))
			return fail_memory(err);
	return true;
}

static void mappings_free(mapping_vec *mappings)
{
	vec_each (mapping, mappings)
		free(mapping->path);
	vec_free(mappings);
}

void process_free(struct process *process)
{
	mappings_free(&process->mappings);
	mappings_free(&process->followers);
}

int process_open_memory(pid_t pid)
{
	char path[64];

	snprintf(path, sizeof(path), "/proc/%d/mem", live_thread(pid));
	return open(path, O_RDONLY | O_CLOEXEC);
}

int process_open_folder(pid_t pid, const char *path)
{
	scoped_fd int root_fd = -1;
	char root[32];

	snprintf(root, sizeof(root), "/proc/%d/root", live_thread(pid));
	root_fd = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);
	return sys_open_path(root_fd, path, SYS_RESOLVE_IN_ROOT | SYS_RESOLVE_NO_MAGICLINKS);
}

/* Sets the fields from 4 on, numbered as in proc(5). Those that cannot be read are 0. */
static bool read_stat(pid_t pid, uint64_t fields[STAT_FIELDS], struct deltac_error *err)
{
	scoped_stream FILE *stat = open_entry(pid, "stat", err);
	char line[1024] = "";
	/* Field 2 is the command in brackets, which may hold anything. */
	const char *at = stat && fread(line, 1, sizeof(line) - 1, stat) ? strrchr(line, ')') : NULL;

	memset(fields, 0, STAT_FIELDS * sizeof(*fields));
	for (int field = 3; at && field < STAT_FIELDS && (at = strchr(at + 1, ' ')); field++)
		fields[field] = strtoull(at, NULL, 10);
	return stat;
}

uint64_t process_stat_field(pid_t pid, unsigned int field)
{
	uint64_t fields[STAT_FIELDS];
	struct deltac_error ignored;

	read_stat(pid, fields, &ignored);
	return fields[field];
}

uint64_t process_mapped_since_ns(pid_t pid)
{
	uint64_t fields[STAT_FIELDS];
	struct deltac_error ignored;

	/* Until it calls exec, a child has the mappings of its parent. */
	while (read_stat(pid, fields, &ignored) && fields[STAT_FLAGS] & PF_FORKNOEXEC)
		pid = (pid_t)fields[STAT_PARENT];
	return clock_ns(CLOCK_REALTIME) - clock_ns(CLOCK_BOOTTIME) +
	       fields[STAT_START_TIME] * (NS_PER_SECOND / sysconf(_SC_CLK_TCK));
}

bool process_read_start(pid_t pid, struct process_start *start, struct deltac_error *err)
{
	uint64_t fields[STAT_FIELDS];
	bool ok = read_stat(live_thread(pid), fields, err);

	*start = (struct process_start){ .stack_top = fields[28], .code_start = fields[26] };
	return ok;
}

/* Does an entry of its folder in /proc, such as "root", lead to the same inode as ours? */
static bool process_shares(pid_t pid, const char *name)
{
	char ours[64], theirs[64];
	struct stat a, b;

	snprintf(ours, sizeof(ours), "/proc/self/%s", name);
	snprintf(theirs, sizeof(theirs), "/proc/%d/%s", pid, name);
	return stat(ours, &a) == 0 && stat(theirs, &b) == 0 && is_same_inode(&a, &b);
}

bool process_has_own_root(pid_t pid)
{
	pid = live_thread(pid);
	return !process_shares(pid, "ns/mnt") || !process_shares(pid, "root");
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

bool list_threads(pid_t pid, u64_vec *tids, struct deltac_error *err)
{
	char folder[64];

	snprintf(folder, sizeof(folder), "/proc/%d/task", pid);
	return list_pids(folder, tids, err);
}

bool mapping_overlaps(const struct mapping *mapping, const Elf64_Phdr *segment)
{
	return segment->p_type == PT_LOAD && segment->p_filesz &&
	       mapping->file_off < segment->p_offset + segment->p_filesz &&
	       mapping->file_off + (mapping->end - mapping->start) > segment->p_offset;
}
