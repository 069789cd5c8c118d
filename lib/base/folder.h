/* Creating folders, and listing the files below one. */
#ifndef BASE_FOLDER_H
#define BASE_FOLDER_H

#include "base/error.h"
#include "base/vec.h"

/* Like mkdir -p; the folders that it makes have mode 0755 whatever the umask. */
bool make_folders(const char *path, struct deltac_error *err);

/*
 * Appends the paths of all regular files below a folder to `paths`, depth first and in order
 * of name. Follows no symlink, unless the folder itself is one. An entry that cannot be read
 * is no failure: it is reported to the sink and counted in *unreadable.
 */
bool walk_folder(const char *folder, string_vec *paths, warning_sink *sink, size_t *unreadable,
		 struct deltac_error *err);

/* Appends the paths of the regular files that begin with these bytes, which may end amid a name. */
void complete_path(const char *prefix, string_vec *paths);

#endif
