#include "profile/probe.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/random.h>

#include "base/syscalls.h"

static int open_definitions(int tracefs_fd)
{
	return openat(tracefs_fd, "uprobe_events", O_WRONLY | O_APPEND | O_CLOEXEC);
}

static bool find_offset(struct objects *objects, struct object *object, const char *symbol,
			uint64_t *file_off, struct deltac_error *err)
{
	char *end;
	uint64_t vaddr = strtoull(symbol, &end, 16);

	if (strncmp(symbol, "0x", 2) != 0 || *end)
		vaddr = symbols_find(object_symbols(objects, object), symbol);
	if (!vaddr || !image_code_at(&object->image, vaddr))
		return fail(err, DELTAC_INVALID, "it has no function %.200s", symbol);
	image_locate(&object->image, vaddr, file_off);
	return true;
}

static bool read_id(struct probe *probe)
{
	char path[96], text[24] = "";
	scoped_fd int fd = -1;

	snprintf(path, sizeof(path), "events/%s/id", probe->name);
	fd = openat(probe->tracefs_fd, path, O_RDONLY | O_CLOEXEC);
	if (fd >= 0 && read(fd, text, sizeof(text) - 1) > 0)
		probe->id = strtoull(text, NULL, 10);
	return probe->id;
}

bool probe_create(struct probe *probe, struct objects *objects, const char *path,
		  const char *symbol, struct deltac_error *err)
{
	scoped(file_close) struct file file = FILE_CLOSED;
	scoped_fd int definitions = -1;
	struct object *object;
	uint64_t file_off, unique = 0;

	if (!file_open(&file, path, err))
		return fail_in(err, path);
	object = objects_adopt(objects, path, &file, NULL);
	if (!object)
		return fail_memory(err);
	*err = object->err;
	if (!object->is_usable || !find_offset(objects, object, symbol, &file_off, err))
		return fail_in(err, path);

	if (getrandom(&unique, sizeof(unique), 0) < 0 ||
	    (probe->tracefs_fd = sys_mount_detached("tracefs")) < 0)
		return fail_errno(err, "cannot mount tracefs, which --probe needs");
	snprintf(probe->name, sizeof(probe->name), "deltac/probe_%" PRIx64, unique);
	definitions = open_definitions(probe->tracefs_fd);
	return (definitions >= 0 &&
		dprintf(definitions, "p:%s /proc/self/fd/%d:0x%" PRIx64 "\n", probe->name,
			object->file.fd, file_off) > 0 &&
		read_id(probe)) ||
	       fail_errno(err, "cannot make a uprobe in %s", path);
}

void probe_remove(struct probe *probe)
{
	scoped_fd int definitions = *probe->name ? open_definitions(probe->tracefs_fd) : -1;

	if (definitions >= 0)
		dprintf(definitions, "-:%s\n", probe->name);
	if (*probe->name)
		close(probe->tracefs_fd);
	*probe = (struct probe){ 0 };
}
