/* Compares the container's /proc/PID/mountinfo with ours. Each guess is checked with stat. */
#include "process/host_path.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/embedded.h"
#include "process/procfs.h"

/* A line of mountinfo. Its strings lie in the table's buffer. */
struct mount {
	uint64_t id;
	char *device;
	char *root;  /* the folder or file that is mounted, as a path within its file system */
	char *point; /* where the process sees that */
	char *type, *options;
};

struct mount_table {
	FILE *stream;
	char *line;
	size_t room;
};

static struct mount_table mount_table_open(pid_t pid)
{
	char path[32];

	snprintf(path, sizeof(path), "/proc/%d/mountinfo", pid);
	return (struct mount_table){ fopen(path, "re"), NULL, 0 };
}

static void mount_table_close(struct mount_table *table)
{
	drop_stream(&table->stream);
	free(table->line);
}

/* The kernel writes blanks, commas and backslashes as \ooo. */
static char *unescape(char *text)
{
	char *to = text;

	for (const char *at = text; *at; at++) {
		if (*at == '\\' && strspn(at + 1, "01234567") >= 3) {
			*to++ = (char)((at[1] - '0') << 6 | (at[2] - '0') << 3 | (at[3] - '0'));
			at += 3;
		} else {
			*to++ = *at;
		}
	}
	*to = '\0';
	return text;
}

/* ID PARENT DEVICE ROOT POINT OPTIONS [TAG...] - TYPE SOURCE SUPERBLOCK-OPTIONS */
static bool next_mount(struct mount_table *table, struct mount *mount)
{
	char *rest, *fields[5];

	if (!table->stream || getline(&table->line, &table->room, table->stream) <= 0)
		return false;
	rest = table->line;
	for (size_t i = 0; i < ARRAY_LEN(fields); i++)
		fields[i] = strsep(&rest, " ");
	if (!rest || !(rest = strstr(rest, " - ")))
		return false;
	rest += strlen(" - ");
	*mount = (struct mount){
		strtoull(fields[0], NULL, 10), fields[2],	   unescape(fields[3]),
		unescape(fields[4]),	       strsep(&rest, " "), NULL
	};
	strsep(&rest, " ");
	mount->options = strsep(&rest, "\n");
	return mount->options;
}

struct search {
	const struct file *file;
	pid_t pid;
	char inner[PATH_MAX]; /* the file's path within its file system */
	char *path;
};

/* Overlayfs shows a device of its own, and with `metacopy` another layer's mode and ctime. */
static bool accept_path(const struct search *s, const char *guess, bool is_in_layer)
{
	const struct stat *wanted = &s->file->stat;
	struct stat status;

	return realpath(guess, s->path) && stat(s->path, &status) == 0 &&
	       (is_in_layer ? S_ISREG(status.st_mode) && status.st_size == wanted->st_size &&
				      timespec_ns(status.st_mtim) == timespec_ns(wanted->st_mtim)
			    : is_same_inode(&status, wanted));
}

static bool try_our_mounts(const struct search *s, const char *device)
{
	scoped(mount_table_close) struct mount_table table = mount_table_open(getpid());
	char guess[PATH_MAX];
	struct mount mount;
	const char *part;

	while (next_mount(&table, &mount))
		if (strcmp(mount.device, device) == 0 &&
		    (part = path_below(s->inner, mount.root)) &&
		    path_format(guess, "%s%s", mount.point, part) && accept_path(s, guess, false))
			return true;
	return false;
}

static bool try_layer_in(const struct search *s, const char *folder, const char *layer)
{
	char guess[PATH_MAX];

	return path_format(guess, "%s/%s%s", folder, layer, s->inner) &&
	       accept_path(s, guess, true);
}

/*
 * A relative layer was named from a working folder that the kernel does not record. Docker and
 * containerd, when there are many layers, use one above the upper layer.
 */
static bool try_layer(const struct search *s, const char *layer, const char *upper)
{
	char folder[PATH_MAX];

	if (*layer == '/')
		return try_layer_in(s, "", layer);
	path_format(folder, "%s", upper);
	for (char *slash; *folder == '/' && (slash = strrchr(folder, '/'));) {
		*slash = '\0';
		if (try_layer_in(s, folder, layer))
			return true;
	}
	path_format(folder, "/proc/%d/cwd", s->pid);
	return try_layer_in(s, folder, layer);
}

/* Takes the next of the layers that colons part. Within a name, a backslash protects one. */
static char *next_layer(char **list)
{
	char *layer = *list, *to = layer, *at = layer;

	for (; *at && *at != ':'; at++)
		*to++ = *(at += *at == '\\' && at[1]);
	*list = *at ? at + 1 : NULL;
	*to = '\0';
	return layer;
}

/* From the top layer down, as overlayfs looks a name up. */
static bool try_layers(const struct search *s, char *options)
{
	scoped_free VEC(char *) lower = { 0 };
	const char *upper = "";

	for (char *value; (value = strsep(&options, ","));) {
		const char *name = strsep(&value, "=");

		if (value && strcmp(name, "upperdir") == 0)
			upper = unescape(value);
		if (value && strcmp(name, "lowerdir+") == 0)
			(void)vec_push(&lower, unescape(value));
		if (value && strcmp(name, "lowerdir") == 0)
			for (unescape(value); value && vec_push(&lower, next_layer(&value));)
				;
	}
	if (*upper && try_layer(s, upper, ""))
		return true;
	vec_each (layer, &lower)
		if (**layer && try_layer(s, *layer, upper))
			return true;
	return false;
}

static uint64_t mount_id_of(const struct file *file)
{
	const char *field;
	char text[256];

	read_kernel_text(text, sizeof(text), "/proc/self/fdinfo/%d", file->fd);
	field = strstr(text, "mnt_id:");
	return field ? strtoull(field + strlen("mnt_id:"), NULL, 10) : UINT64_MAX;
}

/* Under chroot, /proc shows us a file's path with the root's folder in front, but not a mount's. */
static const char *path_in_root(const char *path, pid_t pid)
{
	char link[32], root[PATH_MAX] = "";

	snprintf(link, sizeof(link), "/proc/%d/root", pid);
	return readlink(link, root, sizeof(root) - 1) > 0 ? path_below(path, root) ?: path : path;
}

static bool find_whole_file(const struct file *file, pid_t pid, char *path)
{
	struct search s = { file, live_thread(pid), .path = path };
	scoped(mount_table_close) struct mount_table table = mount_table_open(s.pid);
	uint64_t id = mount_id_of(file);
	struct mount mount;
	const char *part;

	while (next_mount(&table, &mount))
		if (mount.id == id &&
		    (part = path_below(path_in_root(file->path, s.pid), mount.point)) &&
		    path_format(s.inner, "%s%s", mount.root[1] ? mount.root : "", part))
			return (strcmp(mount.type, "overlay") == 0 &&
				try_layers(&s, mount.options)) ||
			       try_our_mounts(&s, mount.device);
	/* A chroot's mountinfo lacks the mount that its root lies in. */
	return *file->path == '/' && accept_path(&s, file->path, false);
}

bool find_host_path(const struct file *file, pid_t pid, char *path)
{
	char inside[PATH_MAX], outside[PATH_MAX];
	struct file outer = *file;
	uint64_t base;

	if (!file->base)
		return find_whole_file(file, pid, path);
	outer.path = inside;
	return path_format(inside, "%.*s", (int)embedded_split_path(file->path, &base),
			   file->path) &&
	       find_whole_file(&outer, pid, outside) &&
	       embedded_join_path(path, outside, strlen(outside), file->base);
}
