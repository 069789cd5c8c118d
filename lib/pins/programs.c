/* Pins programs in the subfolder deltac_programs, and opens them again. */
#include "pins/programs.h"

#include <bpf/bpf.h>
#include <dirent.h>
#include <inttypes.h>

#include "base/file.h"

#define FOLDER_FORMAT "%s/deltac_programs"
#define PROGRAM_FORMAT FOLDER_FORMAT "/%016" PRIx64

/* In a pin folder with the sticky bit, another user may have made it. */
static bool has_own_folder(const char *pin_dir)
{
	char path[PATH_MAX];
	struct stat status;

	return *pin_dir && path_format(path, FOLDER_FORMAT, pin_dir) && lstat(path, &status) == 0 &&
	       S_ISDIR(status.st_mode) && status.st_uid == geteuid() &&
	       !(status.st_mode & (S_IRWXG | S_IRWXO));
}

int pinned_program_open(const char *pin_dir, uint64_t hash)
{
	char path[PATH_MAX];

	if (!has_own_folder(pin_dir) || !path_format(path, PROGRAM_FORMAT, pin_dir, hash))
		return -1;
	return bpf_obj_get_opts(path, NULL);
}

void pinned_program_add(const char *pin_dir, uint64_t hash, int fd)
{
	char path[PATH_MAX];

	if (!path_format(path, FOLDER_FORMAT, pin_dir))
		return;
	mkdir(path, 0700);
	if (has_own_folder(pin_dir) && path_format(path, PROGRAM_FORMAT, pin_dir, hash))
		bpf_obj_pin(fd, path);
}

void pinned_programs_remove(const char *pin_dir)
{
	char path[PATH_MAX];
	DIR *folder = path_format(path, FOLDER_FORMAT, pin_dir) && has_own_folder(pin_dir)
			      ? opendir(path)
			      : NULL;

	if (!folder)
		return;
	for (const struct dirent *entry; (entry = readdir(folder));)
		unlinkat(dirfd(folder), entry->d_name, 0);
	closedir(folder);
	rmdir(path);
}
