/* Follows execvp's search and the kernel's "#!", and reads a program's ELF interpreter. */
#include "wrap/executable.h"

#include <elf.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/util.h"

/* The kernel's limits. */
#define MAX_SCRIPTS 5
#define SCRIPT_LINE_BYTES 256

/* From the linker: our own ELF header. NOLINTNEXTLINE(*-reserved-identifier,cert-dcl*) */
extern const Elf64_Ehdr __ehdr_start __attribute__((visibility("hidden")));

static bool is_executable(const char *path)
{
	struct stat status;

	return stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0;
}

static bool search_path(const char *name, char path[PATH_MAX])
{
	for (const char *folder = getenv("PATH") ?: "/bin:/usr/bin";; folder++) {
		const int length = (int)strcspn(folder, ":");

		if (snprintf(path, PATH_MAX, "%.*s%s%s", length, folder, length ? "/" : "", name) <
			    PATH_MAX &&
		    is_executable(path))
			return true;
		folder += length;
		if (!*folder)
			return false;
	}
}

/* False if it is no script. */
static bool replace_by_interpreter(char path[PATH_MAX])
{
	scoped_fd int fd = open(path, O_RDONLY | O_CLOEXEC);
	char line[SCRIPT_LINE_BYTES] = "";

	return read(fd, line, sizeof(line) - 1) > 0 && sscanf(line, "#!%255s", path) == 1;
}

bool executable_find(const char *name, bool search, char path[PATH_MAX])
{
	if (search && !strchr(name, '/') ? !search_path(name, path)
					 : snprintf(path, PATH_MAX, "%s", name) >= PATH_MAX)
		return false;
	for (int i = 0; i < MAX_SCRIPTS && is_executable(path); i++)
		if (!replace_by_interpreter(path))
			return true;
	return false;
}

static bool is_glibc_loader(const char *path)
{
	return strncmp(basename(path), "ld-linux", strlen("ld-linux")) == 0;
}

static bool has_glibc_loader(int fd, const Elf64_Ehdr *header)
{
	char loader[PATH_MAX] = "";
	Elf64_Phdr segment;

	for (size_t i = 0; i < header->e_phnum; i++) {
		if (pread(fd, &segment, sizeof(segment),
			  (off_t)(header->e_phoff + i * sizeof(segment))) != sizeof(segment))
			return false;
		if (segment.p_type == PT_INTERP)
			return pread(fd, loader, sizeof(loader) - 1, (off_t)segment.p_offset) > 0 &&
			       is_glibc_loader(loader);
	}
	return false;
}

/* The loader then runs in secure-execution mode. */
static bool will_differ_from_real_ids(const struct stat *status)
{
	return (status->st_mode & S_ISUID ? status->st_uid : geteuid()) != getuid() ||
	       (status->st_mode & S_ISGID ? status->st_gid : getegid()) != getgid();
}

bool executable_refuses_preload(const char *path)
{
	scoped_fd int fd = open(path, O_RDONLY | O_CLOEXEC);
	struct stat status;
	Elf64_Ehdr header;

	if (stat(path, &status) == 0 && will_differ_from_real_ids(&status))
		return true;
	/* execvp gives any other file to the shell. */
	if (read(fd, &header, sizeof(header)) != sizeof(header) ||
	    memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
		return false;
	return header.e_ident[EI_CLASS] != ELFCLASS64 ||
	       header.e_machine != __ehdr_start.e_machine ||
	       !(is_glibc_loader(path) || has_glibc_loader(fd, &header));
}
