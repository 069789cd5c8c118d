/* Formats paths, and checks where they lead once symlinks are resolved. */
#include "base/path.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/syscalls.h"

bool path_format(char *path, const char *format, ...)
{
	va_list args;
	int length;

	va_start(args, format);
	length = vsnprintf(path, PATH_MAX, format, args);
	va_end(args);
	if (length >= 0 && length < PATH_MAX)
		return true;
	errno = ENAMETOOLONG;
	return false;
}

bool path_lies_under(const char *path, const char *folder)
{
	char real[PATH_MAX], top[PATH_MAX];
	size_t size;

	if (!realpath(path, real) || !realpath(folder, top))
		return false;
	size = top[1] ? strlen(top) : 0;
	return strncmp(real, top, size) == 0 && (real[size] == '/' || !real[size]);
}

bool path_resolves_plainly(const char *path)
{
	scoped_fd int fd = sys_open_path(AT_FDCWD, path, SYS_RESOLVE_NO_MAGICLINKS);

	return fd >= 0;
}
