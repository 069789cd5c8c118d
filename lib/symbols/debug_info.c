/* Opens a binary's debug file and dwz's common file, and hands both to libdw. */
#include "symbols/debug_info.h"

#include <stdio.h>
#include <string.h>

/* The server's file is checked as one on disk is. */
static bool fetch_debug_file(struct debug_info *info, const struct image *image,
			     const struct debug_sources *sources)
{
	scoped(file_close) struct file fetched = FILE_CLOSED;
	struct build_id id = image_build_id(image);

	info->is_fetched =
		debuginfod_fetch(sources->servers, DEBUGINFOD_DEBUG_FILE, &id, sources->warn,
				 &fetched) &&
		debug_file_find(&info->file, image, &(struct debug_search){ .only = &fetched },
				dwarf_entries_section, sources->warn);
	return info->is_fetched;
}

/* Takes the file, if it has the build ID that the link asks for. */
static bool try_common(struct debug_info *info, struct file *file)
{
	struct deltac_error ignored;
	bool ok = dwarf_file_open(&info->common, file, &ignored) &&
		  memcmp(&info->common.own_id, &info->dwarf.common_id, sizeof(struct build_id)) ==
			  0 &&
		  elf_cntl(info->common.elf, ELF_C_FDREAD) == 0;

	if (!ok)
		dwarf_file_close(&info->common);
	file_close(file);
	return ok;
}

static bool try_common_at(struct debug_info *info, const char *folder, const char *link)
{
	struct file file = FILE_CLOSED;
	struct deltac_error ignored;
	char path[PATH_MAX];

	return path_format(path, "%s/%s", folder, link) && file_open(&file, path, &ignored) &&
	       try_common(info, &file);
}

static bool open_common(struct debug_info *info, const struct image *image,
			const struct debug_sources *sources)
{
	const struct build_id *id = &info->dwarf.common_id;
	const char *link = info->dwarf.common_path;
	struct file file = FILE_CLOSED;
	struct deltac_error ignored;

	vec_each (dir, &sources->search->dirs)
		if (try_common_at(info, *dir, link) || try_common_at(info, *dir, basename(link)))
			return true;
	return try_common_at(info, *link == '/' ? sources->search->root ?: "" : info->folder ?: ".", link) ||
	       (image->file->in_container &&
		file_open_in_root(&file, image->file->root_fd, link, &ignored) && try_common(info, &file)) ||
	       (debug_file_open_unread(&file, id, sources->search) && try_common(info, &file)) ||
	       (debuginfod_fetch(sources->servers, DEBUGINFOD_DEBUG_FILE, id, sources->warn, &file) &&
		try_common(info, &file));
}

static char *real_path_of(const struct file *file)
{
	char link[32];

	snprintf(link, sizeof(link), "/proc/self/fd/%d", file->fd);
	return realpath(link, NULL);
}

static bool open_dwarf(struct debug_info *info, const struct file *file, const struct image *image,
		       const struct debug_sources *sources, struct deltac_error *err)
{
	const char *real = info->path = real_path_of(file);

	if (!dwarf_file_open(&info->dwarf, file, err))
		return false;
	info->folder = real ? strndup(real, basename(real) - real) : NULL;
	info->index.dwarf = info->index.names.dwarf = info->dwarf.dwarf;
	info->index.lines = dwarf_file_section(&info->dwarf, ".debug_line", NULL);
	info->index.split = (struct split_search){ .image = image,
						   .search = sources->search,
						   .skeletons = &info->dwarf,
						   .path = real,
						   .folder = info->folder };
	if (info->dwarf.common_path && !open_common(info, image, sources))
		error_set(&info->index.problem, DELTAC_MISMATCH, 0,
			  "the rest of its DWARF, in %.300s, is not at hand",
			  info->dwarf.common_path);
	dwarf_setalt(info->dwarf.dwarf, info->common.dwarf);
	return dwarf_index_build(&info->index, err);
}

void debug_info_open(struct debug_info *info, const struct image *image,
		     const struct debug_sources *sources, struct string_pool *texts)
{
	bool is_separate = !dwarf_entries_section(image);
	struct deltac_error err;

	*info = (struct debug_info){
		.index = { .image = image, .texts = texts, .names.texts = texts }
	};
	if (is_separate &&
	    !debug_file_find(&info->file, image, sources->search, dwarf_entries_section,
			     sources->warn) &&
	    !fetch_debug_file(info, image, sources))
		return;
	info->index.shift = is_separate ? info->file.shift : 0;
	if (open_dwarf(info, is_separate ? &info->file.file : image->file, image, sources, &err))
		return;
	warn_about(sources->warn, is_separate ? info->file.path : image->file->path,
		   "no inlined functions or lines, since its DWARF is damaged: %s", err.cause);
	dwarf_index_free(&info->index);
}

void debug_info_close(struct debug_info *info)
{
	dwarf_index_free(&info->index);
	dwarf_file_close(&info->dwarf);
	dwarf_file_close(&info->common);
	debug_file_close(&info->file);
	free(info->path);
	free(info->folder);
	info->path = info->folder = NULL;
}
