/* Gathers the records of inodes during a load, and writes them at its end. */
#include "load/inode_batch.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>

#include "blobfile/trust.h"
#include "process/procfs.h"

void inode_batch_start(struct inode_batch *batch, const struct pins *pins,
		       const struct map *private, warning_sink *warn)
{
	batch->warn = warn;
	batch->private = private;
	batch->is_on = (private || pins_have(pins, MAP_INODES)) && arch_of_host() &&
		       (!pins->arch || pins->arch == arch_of_host());
	if (!batch->is_on)
		return;
	batch->inodes.fd = fcntl((private ?: &pins->maps[MAP_INODES])->fd, F_DUPFD_CLOEXEC, 0);
	inode_probe_from_pins(&batch->probe, pins);
}

void inode_batch_free(struct inode_batch *batch)
{
	if (batch->is_on)
		drop_fd(&batch->inodes.fd);
	inode_probe_close(&batch->probe);
	inode_vec_free(&batch->records);
}

static void note_failure(struct inode_batch *batch, const char *path, struct deltac_error *err)
{
	pthread_mutex_lock(&batch->lock);
	if (!batch->failures++) {
		error_prefix(err, path);
		batch->first_failure = *err;
	}
	pthread_mutex_unlock(&batch->lock);
}

static void keep(struct inode_batch *batch, const struct inode_id *id, struct deltac_inode *entry,
		 const char *path, const struct table_origin *origin)
{
	struct deltac_error err;
	bool ok;

	entry->state = id->state;
	pthread_mutex_lock(&batch->lock);
	ok = inode_vec_add(&batch->records, &id->key, entry, path) || fail_memory(&err);
	if (ok)
		vec_last(&batch->records)->origin = *origin;
	pthread_mutex_unlock(&batch->lock);
	if (!ok)
		note_failure(batch, path, &err);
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
static bool reuse(struct inode_batch *batch, const struct file *file, const struct inode_id *id,
		  const char *path, const struct table_origin *origin)
{
	struct deltac_error ignored;
	struct deltac_inode entry;
	struct file_id file_id;

	if (!inodes_find(&batch->inodes, &id->key, &entry) ||
	    !deltac_inode_is_unchanged(&entry.state, &id->state) || file_is_in_memory(file) ||
	    !file_id_of(file, &file_id, &ignored) || file_key(&file_id) != entry.file)
		return false;
	/* If `watch` has entered it, it is from now on entered by hand. */
	entry.flags = entry.cookie = 0;
	keep(batch, id, &entry, path, origin);
	return true;
}

struct inode_snapshot inode_batch_snapshot(struct inode_batch *batch, const struct file *file,
					   uint32_t page_offset)
{
	bool is_vdso = strcmp(file->path, VDSO_NAME) == 0;
	/* Native pins have a map for the vDSO. In others it is a file, whose key is all zeros. */
	struct inode_snapshot snapshot = { .is_wanted =
						   batch->is_on && (!is_vdso || batch->private) };

	if (snapshot.is_wanted && !is_vdso)
		inode_entry_identify(&batch->probe, file, page_offset, &snapshot.id, &snapshot.err);
	return snapshot;
}

void inode_batch_add(struct inode_batch *batch, const struct inode_snapshot *snapshot,
		     struct input *input, const char *path, const struct table_origin *origin,
		     const struct identity *blob, bool may_reuse)
{
	const struct image *image = &input->binary.image;
	struct inode_id id = snapshot->id;
	struct deltac_inode entry;
	struct deltac_error err = snapshot->err, warning;

	if (!snapshot->is_wanted || image->arch != arch_of_host() ||
	    (may_reuse && !err.code && reuse(batch, image->file, &snapshot->id, path, origin)))
		return;
	if (err.code || !input_add_digests(input, blob, &err) ||
	    !inode_entry_describe(&entry, input, &warning, &err) ||
	    !inode_entry_confirm(&batch->probe, image->file, &snapshot->id, &err)) {
		note_failure(batch, path, &err);
		return;
	}
	if (warning.code)
		warn_about(batch->warn, path, "%s", warning.cause);
	if (!image->file->base || id.key.page_offset) {
		keep(batch, &id, &entry, path, origin);
		return;
	}
	for (size_t i = 0; i < entry.segment_count; i++) {
		id.key.page_offset = entry.segments[i].offset >> entry.page_shift;
		keep(batch, &id, &entry, path, origin);
	}
}

void inode_batch_add_path(struct inode_batch *batch, const char *path, const struct identity *blob)
{
	scoped(file_close) struct file file = FILE_CLOSED;
	scoped(input_close) struct input input = { 0 };
	/* The file's own rules are not known, so only a trusted table will serve it. */
	const struct table_origin origin = { .author = AUTHOR_UNKNOWN };
	struct deltac_error ignored;
	struct inode_snapshot snapshot;

	if (!batch->is_on || *path != '/' || !file_open(&file, path, &ignored))
		return;
	snapshot = inode_batch_snapshot(batch, &file, 0);
	if ((snapshot.err.code || !reuse(batch, &file, &snapshot.id, path, &origin)) &&
	    input_open(&input, &file, &ignored))
		inode_batch_add(batch, &snapshot, &input, path, &origin, blob, false);
}

static bool write_records(struct inode_batch *batch, struct registry *registry,
			  struct deltac_error *err)
{
	struct inode_maps maps;

	if (!registry_relock_unlisted(registry, err))
		return false;
	inode_probe_pin(&batch->probe, &registry->pins);
	maps = inode_maps_of(&registry->pins, batch->private);
	if (!maps.entries)
		return true;
	if (!inode_entry_put_btrfs(maps, &batch->probe.btrfs, err))
		return false;
	vec_each (record, &batch->records)
		if (!inode_entry_put(registry, batch->private, record, err))
			note_failure(batch, record->path, err);
	return true;
}

void inode_batch_write(struct inode_batch *batch, struct loader *loader,
		       const struct compile_options *options)
{
	struct pins *pins = &loader->registry.pins;
	struct deltac_error err;

	if (!batch->is_on || pins->arch != arch_of_host())
		return;
	if (batch->records.len && !write_records(batch, &loader->registry, &err))
		note_failure(batch, pins->dir, &err);
	pins_unlock(pins);
	if (batch->private)
		return;
	if (!inode_entry_put_vdso(loader, options, &err))
		note_failure(batch, VDSO_NAME, &err);
	if (batch->failures)
		warn_about(batch->warn, NULL, "deltac_trace will not find %zu file%s: %s",
			   batch->failures, batch->failures == 1 ? "" : "s, such as",
			   batch->first_failure.cause);
	if (!pins_serve_traces(pins, &err))
		warn_about(batch->warn, pins->dir, "%s", err.cause);
}
