/* Gathers the records of inodes during a load, and writes them at its end. */
#include "load/entering.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>

#include "blobfile/trust.h"
#include "process/procfs.h"

void entering_start(struct entering *entering, const struct pins *pins, const struct map *private,
		    warning_sink *warn)
{
	entering->warn = warn;
	entering->private = private;
	entering->is_on = (private || pins_have(pins, MAP_INODES)) && arch_of_host() &&
			  (!pins->arch || pins->arch == arch_of_host());
	if (!entering->is_on)
		return;
	entering->inodes.fd = fcntl((private ?: &pins->maps[MAP_INODES])->fd, F_DUPFD_CLOEXEC, 0);
	entering->probe.inodes = &entering->inodes;
}

void entering_free(struct entering *entering)
{
	if (entering->is_on)
		drop_fd(&entering->inodes.fd);
	inode_probe_close(&entering->probe);
	inode_vec_free(&entering->records);
}

static void note_failure(struct entering *entering, const char *path, struct deltac_error *err)
{
	pthread_mutex_lock(&entering->lock);
	if (!entering->failures++) {
		error_prefix(err, path);
		entering->first_failure = *err;
	}
	pthread_mutex_unlock(&entering->lock);
}

static void keep(struct entering *entering, const struct inode_id *id, struct deltac_inode *entry,
		 const char *path, const struct table_origin *origin)
{
	struct deltac_error err;
	bool ok;

	entry->state = id->state;
	pthread_mutex_lock(&entering->lock);
	ok = inode_vec_add(&entering->records, &id->key, entry, path) || fail_memory(&err);
	if (ok)
		vec_last(&entering->records)->origin = *origin;
	pthread_mutex_unlock(&entering->lock);
	if (!ok)
		note_failure(entering, path, &err);
}

/* On these, a write through a shared mapping may leave the file's times as they are. */
static bool file_is_in_memory(const struct file *file)
{
	struct statfs system;

	return fstatfs(file->fd, &system) == 0 &&
	       (system.f_type == TMPFS_MAGIC || system.f_type == RAMFS_MAGIC ||
		system.f_type == HUGETLBFS_MAGIC);
}

/* Not every write shows in an inode's state, so the file's ID is compared too. */
static bool reuse(struct entering *entering, const struct file *file, const struct inode_id *id,
		  const char *path, const struct table_origin *origin)
{
	struct deltac_error ignored;
	struct deltac_inode entry;
	struct file_id file_id;

	if (!inodes_find(&entering->inodes, &id->key, &entry) ||
	    !deltac_inode_is_unchanged(&entry.state, &id->state) || file_is_in_memory(file) ||
	    !file_id_of(file, &file_id, &ignored) || file_key(&file_id) != entry.file)
		return false;
	/* If `watch` has entered it, it is from now on entered by hand. */
	entry.flags = entry.cookie = 0;
	keep(entering, id, &entry, path, origin);
	return true;
}

struct ticket entering_begin(struct entering *entering, const struct file *file,
			     uint32_t page_offset)
{
	bool is_vdso = strcmp(file->path, VDSO_NAME) == 0;
	/* Native pins have a map for the vDSO. In others it is a file, whose key is all zeros. */
	struct ticket ticket = { .is_wanted = entering->is_on && (!is_vdso || entering->private) };

	if (ticket.is_wanted && !is_vdso)
		inode_entry_identify(&entering->probe, file, page_offset, &ticket.id, &ticket.err);
	return ticket;
}

void entering_finish(struct entering *entering, const struct ticket *ticket, struct input *input,
		     const char *path, const struct table_origin *origin, bool may_reuse)
{
	const struct image *image = &input->binary.image;
	struct inode_id id = ticket->id;
	struct deltac_inode entry;
	struct deltac_error err = ticket->err, warning;

	if (!ticket->is_wanted || image->arch != arch_of_host() ||
	    (may_reuse && !err.code && reuse(entering, image->file, &ticket->id, path, origin)))
		return;
	if (err.code || !inode_entry_describe(&entry, input, &warning, &err) ||
	    !inode_entry_confirm(&entering->probe, image->file, &ticket->id, &err)) {
		note_failure(entering, path, &err);
		return;
	}
	if (warning.code)
		warn_about(entering->warn, path, "%s", warning.cause);
	if (!image->file->base || id.key.page_offset) {
		keep(entering, &id, &entry, path, origin);
		return;
	}
	for (size_t i = 0; i < entry.segment_count; i++) {
		id.key.page_offset = entry.segments[i].offset >> entry.page_shift;
		keep(entering, &id, &entry, path, origin);
	}
}

void entering_add_path(struct entering *entering, const char *path)
{
	scoped(file_close) struct file file = FILE_CLOSED;
	scoped(input_close) struct input input = { 0 };
	/* The file's own rules are not known, so only a trusted table will serve it. */
	const struct table_origin origin = { .author = AUTHOR_UNKNOWN };
	struct deltac_error ignored;
	struct ticket ticket;

	if (!entering->is_on || *path != '/' || !file_open(&file, path, &ignored))
		return;
	ticket = entering_begin(entering, &file, 0);
	if ((ticket.err.code || !reuse(entering, &file, &ticket.id, path, &origin)) &&
	    input_open(&input, &file, &ignored))
		entering_finish(entering, &ticket, &input, path, &origin, false);
}

static bool write_records(struct entering *entering, struct registry *registry,
			  struct deltac_error *err)
{
	struct inode_maps maps;

	if (!registry_relock(registry, err))
		return false;
	maps = inode_maps_of(&registry->pins, entering->private);
	if (!maps.entries)
		return true;
	if (!inode_entry_put_btrfs(maps, &entering->probe.btrfs, err))
		return false;
	vec_each (record, &entering->records)
		if (!inode_entry_put(registry, entering->private, record, err))
			note_failure(entering, record->path, err);
	return true;
}

void entering_write(struct entering *entering, struct loader *loader,
		    const struct compile_options *options)
{
	struct pins *pins = &loader->registry.pins;
	struct deltac_error err;

	if (!entering->is_on || pins->arch != arch_of_host())
		return;
	if (entering->records.len && !write_records(entering, &loader->registry, &err))
		note_failure(entering, pins->dir, &err);
	pins_unlock(pins);
	if (entering->private)
		return;
	if (!inode_entry_put_vdso(loader, options, &err))
		note_failure(entering, VDSO_NAME, &err);
	if (entering->failures)
		warn_about(entering->warn, NULL, "deltac_trace will not find %zu file%s: %s",
			   entering->failures, entering->failures == 1 ? "" : "s, such as",
			   entering->first_failure.cause);
	if (!pins_serve_traces(pins, &err))
		warn_about(entering->warn, pins->dir, "%s", err.cause);
}
