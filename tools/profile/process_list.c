/* Reads the parents of all processes from /proc, and searches the cgroup file system. */
#include "profile/process_list.h"

#include <linux/magic.h>
#include <mntent.h>
#include <stdio.h>
#include <string.h>
#include <sys/vfs.h>

#include "base/intern.h"
#include "process/procfs.h"

#define PROCS_NAME "/cgroup.procs"
#define MIN_ID_DIGITS 6
#define ID_DIGITS 64

struct kin {
	uint64_t parent; /* first, since it is the search key */
	pid_t pid;
};

bool add_descendants(pid_vec *pids, struct deltac_error *err)
{
	scoped(intern_free) struct intern listed = INTERN_OF(pid_t);
	scoped_free VEC(struct kin) all = { 0 };
	scoped_free u64_vec everyone = { 0 };
	bool ok = intern_add(&listed, &(pid_t){ getpid() }) != INTERN_NONE;

	if (!list_pids("/proc", &everyone, err))
		return false;
	vec_each (pid, &everyone)
		ok = ok &&
		     vec_push(&all, (struct kin){ process_stat_field((pid_t)*pid, STAT_PARENT),
						  (pid_t)*pid });
	vec_sort(&all, compare_u64);
	vec_each (pid, pids)
		ok = ok && intern_add(&listed, pid) != INTERN_NONE;
	for (size_t i = 0; ok && i < pids->len; i++)
		for (size_t at = vec_count_up_to(&all, pids->at[i]);
		     ok && at-- && all.at[at].parent == (uint64_t)pids->at[i];)
			if (intern_find(&listed, &all.at[at].pid) == INTERN_NONE)
				ok = intern_add(&listed, &all.at[at].pid) != INTERN_NONE &&
				     vec_push(pids, all.at[at].pid);
	return ok || fail_memory(err);
}

static bool is_cgroup(const char *folder)
{
	struct statfs system;

	return statfs(folder, &system) == 0 && system.f_type == CGROUP2_SUPER_MAGIC;
}

static bool find_mount(char *top)
{
	FILE *mounts = setmntent("/proc/self/mounts", "re");
	bool is_found = false;

	for (const struct mntent *mount; mounts && !is_found && (mount = getmntent(mounts));)
		is_found = strcmp(mount->mnt_type, "cgroup2") == 0 && is_cgroup(mount->mnt_dir) &&
			   path_format(top, "%s", mount->mnt_dir);
	if (mounts)
		endmntent(mounts);
	return is_found;
}

/* Lists a cgroup and those below it, each of which has a file of processes. */
static bool list_cgroups(const char *top, string_vec *folders, struct deltac_error *err)
{
	scoped(strings_free) string_vec files = { 0 };
	size_t unreadable = 0;

	if (!walk_folder(top, &files, NULL, &unreadable, err))
		return false;
	vec_each (file, &files) {
		char *name = strrchr(*file, '/');

		if (strcmp(name, PROCS_NAME) != 0)
			continue;
		*name = '\0';
		if (!strings_add(folders, *file))
			return fail_memory(err);
	}
	return true;
}

/* Runtimes name a container's cgroup ID, or with systemd RUNTIME-ID.scope. */
static bool is_called(const char *folder, const char *name)
{
	const char *own = basename(folder), *id = strrchr(own, '-') ? strrchr(own, '-') + 1 : own;
	size_t size = strlen(name);

	if (strncmp(own, name, size) == 0 && (!own[size] || strcmp(own + size, ".service") == 0 ||
					      strcmp(own + size, ".scope") == 0))
		return true;
	return size >= MIN_ID_DIGITS && strspn(id, "0123456789abcdef") >= MAX(size, 32) &&
	       strncasecmp(id, name, size) == 0 && !strstr(own, "conmon");
}

bool cgroup_find(const char *name, char *folder, struct deltac_error *err)
{
	scoped(strings_free) string_vec all = { 0 };
	const char *found = NULL;
	char top[PATH_MAX];

	if (strchr(name, '/') && path_format(folder, "%s", name) && is_cgroup(folder))
		return true;
	if (!find_mount(top))
		return fail(err, DELTAC_INVALID, "no cgroup file system of version 2 is mounted");
	if (path_format(folder, "%s/%s", top, name) && is_cgroup(folder))
		return true;
	if (!list_cgroups(top, &all, err))
		return false;
	vec_each (candidate, &all) {
		if (!is_called(*candidate, name))
			continue;
		if (found)
			return fail(err, DELTAC_INVALID,
				    "it could be %.200s or %.200s: give its path", found,
				    *candidate);
		found = *candidate;
	}
	return (found && path_format(folder, "%s", found)) ||
	       fail(err, DELTAC_INVALID,
		    "there is no such cgroup, service or container under %.200s", top);
}

bool cgroup_add_members(const char *folder, pid_vec *pids, struct deltac_error *err)
{
	scoped(strings_free) string_vec all = { 0 };
	bool ok = true;

	if (!list_cgroups(folder, &all, err))
		return false;
	vec_each (cgroup, &all) {
		char path[PATH_MAX], line[32];
		scoped_stream FILE *procs =
			path_format(path, "%s" PROCS_NAME, *cgroup) ? fopen(path, "re") : NULL;

		/* A process of another PID namespace is listed as 0. */
		while (procs && ok && fgets(line, sizeof(line), procs)) {
			pid_t pid = (pid_t)strtol(line, NULL, 10);

			ok = !pid || pid == getpid() || vec_push(pids, pid);
		}
	}
	return ok || fail_memory(err);
}

/* ID or RUNTIME-ID.scope, with 64 hex digits; LXC and systemd-nspawn use names. */
static bool names_container(const char *name, char *container)
{
	const char *id = strrchr(name, '-') ? strrchr(name, '-') + 1 : name;
	char *suffix;

	if (strrchr(id, ':'))
		id = strrchr(id, ':') + 1;
	if (strspn(id, "0123456789abcdef") == ID_DIGITS &&
	    (!id[ID_DIGITS] || strcmp(id + ID_DIGITS, ".scope") == 0))
		return !strstr(name, "conmon") && sscanf(id, "%64s", container) == 1;
	if (sscanf(name, "lxc.payload.%255s", container) == 1)
		return true;
	/* libvirt's virtual machines have such scopes too. */
	if ((sscanf(name, "systemd-nspawn@%255s", container) != 1 &&
	     sscanf(name, "machine-%255s", container) != 1) ||
	    strstr(name, "-qemu") || strstr(name, ".slice") || !(suffix = strrchr(container, '.')))
		return false;
	*suffix = '\0';
	return true;
}

bool cgroup_container(const char *path, char container[NAME_MAX + 1])
{
	char copy[PATH_MAX], *slash;

	if (!path_format(copy, "%s", path))
		return false;
	for (; (slash = strrchr(copy, '/')); *slash = '\0')
		if (names_container(slash + 1, container))
			return true;
	return false;
}
