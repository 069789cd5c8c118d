/*
 * A file's times show only that it may have changed, since /proc does not say when a mapping was
 * made. Nor does the mapped code help, which shows the new bytes. What counts is:
 *
 * - The pages that the loader has written to. They are private copies, and keep the old bytes.
 * - Their absence. Truncating a file discards them, and so undoes the loader's relocations.
 * - The access time, which mmap would have advanced had it come after the write.
 * - On overlayfs, all of the mapping. A write goes to a copy with the same inode number, to which
 *   every path then leads, while older mappings keep the lower layer's bytes.
 */
#include "process/overwritten.h"

#include <linux/fs.h>
#include <linux/magic.h>
#include <sys/ioctl.h>
#include <sys/statvfs.h>
#include <sys/vfs.h>

#include "base/clock.h"
#include "elf/dynamic.h"
#include "process/evidence.h"

/* A file's region, with the memory of its process. */
struct loaded {
	const struct space *space;
	const struct image *image;
	uint64_t bias;
	memory_reader *read;
	void *context;
};

bool region_mark_overwritten(struct region *region, struct objects *objects)
{
	struct object *former = objects_get_former(objects, region->object);

	region->object = former ?: region->object;
	region->is_overwritten = former;
	return former;
}

static bool read_loaded(const struct loaded *loaded, uint64_t vaddr, void *to, size_t size)
{
	return loaded->read(loaded->context, vaddr + loaded->bias, to, size);
}

/* The kernel refuses writes to a program that runs. */
static bool is_library(const struct region *region)
{
	return region->object && region->object->is_usable && !region->is_copy && region->bias &&
	       !(dynamic_value(&region->object->image, DT_FLAGS_1) & DF_1_PIE);
}

enum relocation {
	NOT_KNOWN,
	RELOCATED,
	NOT_RELOCATED
};

/* The first entry of .init_array is a function's address once the library is relocated. */
static enum relocation relocation_of(const struct loaded *loaded)
{
	uint64_t function;

	if (!dynamic_value(loaded->image, DT_INIT_ARRAYSZ))
		return NOT_KNOWN;
	/* gdb leaves out of a core the pages that are the file's own. */
	if (!read_loaded(loaded, dynamic_value(loaded->image, DT_INIT_ARRAY), &function,
			 sizeof(function)))
		return NOT_RELOCATED;
	/* Android's toolchain may begin the array with -1. */
	return function == UINT64_MAX		     ? NOT_KNOWN
	       : space_find(loaded->space, function) ? RELOCATED
						     : NOT_RELOCATED;
}

static const Elf64_Phdr *first_data_segment(const struct image *image)
{
	for (size_t i = 0; i < image->segment_count; i++)
		if (image->segments[i].p_type == PT_LOAD && image->segments[i].p_flags & PF_W)
			return &image->segments[i];
	return NULL;
}

/* The loader makes the RELRO pages read-only when it has relocated them. Else nothing shows it. */
static bool awaits_relocation(const struct loaded *loaded, const Elf64_Phdr *data,
			      const struct mapping *mapping, bool is_likely)
{
	const Elf64_Phdr *relro = image_segment(loaded->image, PT_GNU_RELRO);
	uint64_t page = getpagesize(), start = data->p_vaddr / page * page;

	return (is_likely || (relro && relro->p_vaddr + relro->p_memsz >= start + page)) &&
	       mapping->data_start == start + loaded->bias;
}

/* The data's first page begins with what precedes it in the file, to which nothing writes. */
static bool page_head_differs(const struct loaded *loaded, const Elf64_Phdr *data)
{
	uint8_t ours[MIN_PAGE_BYTES], theirs[MIN_PAGE_BYTES];
	size_t size = data->p_vaddr % MIN_PAGE_BYTES;
	struct deltac_error ignored;

	return size && data->p_offset >= size &&
	       read_loaded(loaded, data->p_vaddr - size, theirs, size) &&
	       image_read_at(loaded->image, data->p_offset - size, ours, size, &ignored) &&
	       memcmp(ours, theirs, size) != 0;
}

/* glibc adds the bias to some entries. Others give the sizes of tables and the end of the code. */
static bool dynamic_differs(const struct loaded *loaded)
{
	const Elf64_Phdr *segment = image_segment(loaded->image, PT_DYNAMIC);
	Elf64_Dyn theirs[64];
	size_t count = MIN(loaded->image->dynamic.len, ARRAY_LEN(theirs));

	if (!segment || !read_loaded(loaded, segment->p_vaddr, theirs, count * sizeof(*theirs)))
		return false;
	for (size_t i = 0; i < count; i++) {
		const Elf64_Dyn *ours = &loaded->image->dynamic.at[i];
		uint64_t shift = theirs[i].d_un.d_val - ours->d_un.d_val;

		if (theirs[i].d_tag != ours->d_tag ||
		    (shift && shift != loaded->bias && ours->d_tag != DT_DEBUG))
			return true;
	}
	return false;
}

/* A program may map a library's code alone, and a loader may not have come to the data yet. */
static bool data_refutes(const struct loaded *loaded, const struct mapping *mapping,
			 bool is_in_loader)
{
	const Elf64_Phdr *data = first_data_segment(loaded->image);

	return data && mapping->data_start &&
	       !awaits_relocation(loaded, data, mapping, is_in_loader) &&
	       (relocation_of(loaded) == NOT_RELOCATED || dynamic_differs(loaded) ||
		page_head_differs(loaded, data));
}

/*
 * With relatime too, the first access after a write is recorded.
 * A file server may not hear of it.
 */
static bool records_accesses(int fd)
{
	struct statfs system;
	int flags = 0;

	if (fstatfs(fd, &system) != 0 || system.f_flags & (ST_NOATIME | ST_RDONLY) ||
	    (ioctl(fd, FS_IOC_GETFLAGS, &flags) == 0 && flags & FS_NOATIME_FL))
		return false;
	switch ((uint32_t)system.f_type) {
	case BTRFS_SUPER_MAGIC:
	case EXT4_SUPER_MAGIC:
	case OVERLAYFS_SUPER_MAGIC:
	case TMPFS_MAGIC:
	case XFS_SUPER_MAGIC:
		return true;
	default:
		return false;
	}
}

/* touch(1) advances the access time too. An mtime past the ctime was set by hand. */
static bool is_unread_since_write(const struct file *file, uint64_t since_ns)
{
	struct stat now;
	uint64_t written_ns;

	if (fstat(file->fd, &now) != 0)
		return false;
	written_ns = timespec_ns(now.st_mtim);
	return written_ns >= since_ns && written_ns <= timespec_ns(now.st_ctim) &&
	       timespec_ns(now.st_atim) < written_ns && records_accesses(file->fd);
}

static bool lower_layer_refutes(const struct loaded *loaded)
{
	const struct image *image = loaded->image;
	struct evidence evidence = { 0 };
	char magic[SELFMAG];

	/* Without a header there, a program may have mapped only a part of the file. */
	if (!image->loads.len ||
	    !read_loaded(loaded, image->loads.at->range.start - image->loads.at->file_off, magic,
			 SELFMAG) ||
	    memcmp(magic, ELFMAG, SELFMAG) != 0)
		return false;
	vec_each (load, &image->loads)
		evidence_add(&evidence, image,
			     &(struct mapping){ load->range.start + loaded->bias,
						load->range.end + loaded->bias,
						.file_off = load->file_off },
			     loaded->read, loaded->context);
	return evidence_refutes(&evidence);
}

static bool is_overwritten(const struct space *space, struct objects *objects,
			   const struct region *region, const struct process *process,
			   uint64_t since_ns)
{
	struct object *object = region->object;
	size_t before = vec_count_up_to(&process->mappings, region->start);
	scoped_fd int memory = -1;
	const struct loaded loaded = { space, object ? &object->image : NULL, region->bias,
				       read_memory_file, &memory };
	bool is_suspect;
	char byte;

	if (!object || !object->is_usable || !object->mapping.inode || region->is_copy || !before)
		return false;
	is_suspect = is_library(region) && timespec_ns(object->status.st_ctim) >= since_ns;
	if (!is_suspect && !object->is_on_overlay)
		return false;
	memory = process_open_memory(process->tid);
	if (memory < 0 || !object_open(objects, object))
		return false;
	/* Reads also fail once the process has ended or called exec, and then prove nothing. */
	return ((object->is_on_overlay && lower_layer_refutes(&loaded)) ||
		(is_suspect && (is_unread_since_write(&object->file, since_ns) ||
				data_refutes(&loaded, &process->mappings.at[before - 1],
					     objects->stops_in_loader)))) &&
	       pread(memory, &byte, 1, (off_t)region->start) != 0;
}

bool space_check_live(struct space *space, struct objects *objects, const struct process *process)
{
	uint64_t since_ns = process_mapped_since_ns(process->pid);

	vec_each (region, &space->regions)
		if (is_overwritten(space, objects, region, process, since_ns) &&
		    !region_mark_overwritten(region, objects))
			return false;
	return true;
}

static enum relocation relocation_in_core(const struct space *space, const struct region *region,
					  memory_reader *read, void *context)
{
	/* An embedded image's loader need not relocate it. */
	return is_library(region) && !region->object->file.base
		       ? relocation_of(&(struct loaded){ space, &region->object->image,
							 region->bias, read, context })
		       : NOT_KNOWN;
}

bool space_check_core(struct space *space, struct objects *objects, memory_reader *read,
		      void *context)
{
	bool shows_data = false;

	/* A core may have been cut down to its stacks. */
	vec_each (region, &space->regions)
		shows_data =
			shows_data || relocation_in_core(space, region, read, context) == RELOCATED;
	vec_each (region, &space->regions)
		if (shows_data &&
		    relocation_in_core(space, region, read, context) == NOT_RELOCATED &&
		    !region_mark_overwritten(region, objects))
			return false;
	return true;
}
