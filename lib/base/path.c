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

const char *path_below(const char *path, const char *folder)
{
	size_t size = folder[1] ? strlen(folder) : 0;

	return strncmp(path, folder, size) == 0 && (path[size] == '/' || !path[size]) ? path + size
										      : NULL;
}

bool path_lies_under(const char *path, const char *folder)
{
	char real[PATH_MAX], top[PATH_MAX];

	return realpath(path, real) && realpath(folder, top) && path_below(real, top);
}

bool path_resolves_plainly(const char *path)
{
	scoped_fd int fd = sys_open_path(AT_FDCWD, path, SYS_RESOLVE_NO_MAGICLINKS);

	return fd >= 0;
}
