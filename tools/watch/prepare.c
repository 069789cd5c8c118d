/* Takes a request from its file to a lowered table, and never parses the file itself. */
#include "watch/prepare.h"

#include "base/embedded.h"
#include "pins/inodes.h"
#include "process/host_path.h"
#include "process/procfs.h"
#include "store/unloaded.h"
#include "watch/conflict.h"
#include "watch/locate.h"
#include "watch/reader.h"

/* Installers link, rename and chmod a file just after they have made it. */
#define READ_TRIES 3

struct work {
	const struct preparation *how;
	bool infers, skips_debug_file;
	bool is_thorough; /* if it infers, it checks the CFI of every function too */
	bool is_worth_saving;
	bool is_from_container; /* the blob is a container's sidecar */
	bool must_match;	/* `loaded` is another author's */
	struct loaded_file loaded;
	struct file file;
	struct confinement confinement;
	struct description description;
	struct stored stored;
	struct blob blob;
	struct blob first;	 /* if it has an arch: the file's rules without the inferred ones */
	uint64_t replaced_bytes; /* on disk, of the blob that saving another will replace */
	struct prepared *result;
};

static void work_free(struct work *w)
{
	blob_free(&w->first);
	blob_free(&w->blob);
	stored_free(&w->stored);
	file_close(&w->file);
}

/* The pins record the path, by which frames are named after the container has ended. */
static void prefer_host_path(struct work *w, const struct request *request)
{
	char path[PATH_MAX];

	if (w->file.in_container && (find_host_path(&w->file, request->pid, path) ||
				     find_host_path(&w->file, request->parent, path)))
		path_format(w->result->path, "%s", path);
}

static bool was_unloaded(const struct work *w)
{
	scoped(paths_free) struct path_list unloaded = { 0 };

	unloaded_read(&unloaded, w->how->store);
	return paths_have(&unloaded, w->description.entry.file, w->how->real_pin_dir);
}

/* Reads the whole blob, as any other, and checks that it is the described file's. */
static bool check_blob(struct work *w, struct deltac_error *err)
{
	blob_free(&w->blob);
	return blob_decode(&w->stored.bytes, &w->blob, err) &&
	       ((w->blob.info.arch == arch_of_host() &&
		 identity_matches(&w->blob.info.identity, &w->description.identity)) ||
		fail(err, DELTAC_MISMATCH, "its blob is for another file"));
}

/* Keeps the blob for inference to build on, if that is all that it lacks. */
static void keep_as_first(struct work *w)
{
	const struct blob_info *info = &w->blob.info;

	if (info->revision != COMPILER_REVISION ||
	    info->sources & SOURCE_BIT(DELTAC_FROM_INFERENCE) || w->is_from_container)
		return;
	blob_free(&w->first);
	w->first = w->blob;
	w->blob = (struct blob){ 0 };
}

static bool find_blob(struct work *w)
{
	/* With the code digest known, matching a blob needs nothing more from the file. */
	struct input input = { .binary.image = { .file = &w->file, .arch = arch_of_host() },
			       .identity = w->description.identity };
	const struct compile_options wanted = { .no_infer = w->how->compile.no_infer,
						.is_thorough = w->is_thorough };
	uint64_t key = w->description.entry.file;
	struct store *store = w->how->store;
	struct deltac_error err;

	sidecars_find(&store->sidecars, &key, &err);
	if (!store_find(store, &input, &w->stored) && w->file.in_container)
		sidecars_pick_in_container(&input, NULL, &w->stored);
	if (!w->stored.bytes.len)
		return false;
	if (w->stored.is_watched)
		w->replaced_bytes = watched_disk_bytes(w->stored.bytes.len);
	if (!check_blob(w, &err)) {
		warn_about(store->warn, w->stored.path, "ignored: %s", err.cause);
		return false;
	}
	w->is_from_container = w->stored.info.is_untrusted;
	if (w->infers
		    ? blob_is_outdated(&w->stored.info, &wanted)
		    : wanted.no_infer && w->stored.info.sources & SOURCE_BIT(DELTAC_FROM_REPAIR)) {
		keep_as_first(w);
		return false;
	}
	return !w->how->compile.no_infer || blob_drop_inferred(&w->blob, &err);
}

/* A server's blob is taken only if it is final, so no second job follows it. */
static enum fetch_result fetch_blob(struct work *w)
{
	const struct compile_options options = { .no_infer = w->how->compile.no_infer };
	const struct wanted_blob wanted = { arch_of_host(), w->description.identity,
					    file_size(&w->file), compile_wanted_sources(&options) };
	enum fetch_result result = fetcher_ask(w->how->fetcher, &wanted, w->how->may_wait,
					       &w->stored.bytes, &w->result->fetches);
	struct deltac_error ignored;

	if (result != FETCH_BLOB)
		return result;
	w->is_from_container = false;
	w->is_worth_saving = check_blob(w, &ignored) &&
			     (!options.no_infer || (blob_can_serve(&w->blob.info, &options) &&
						    blob_drop_inferred(&w->blob, &ignored)));
	return w->is_worth_saving ? FETCH_BLOB : FETCH_NOTHING;
}

static bool can_resume(const struct work *w)
{
	return w->first.info.arch && w->infers &&
	       !(w->skips_debug_file && w->first.info.sources & SOURCE_BIT(DELTAC_FROM_DEBUG_FILE));
}

static bool compile_blob(struct work *w, struct deltac_error *err)
{
	scoped(file_close) struct file debug_file = FILE_CLOSED;
	const struct compile_options options = { .no_infer = !w->infers,
						 .is_thorough = w->is_thorough,
						 .earlier = can_resume(w) ? &w->first : NULL,
						 .resumes = can_resume(w) };

	if (!w->skips_debug_file)
		debug_file_open_unread(&debug_file, &w->description.identity.build_id,
				       &w->how->compile.debug);
	w->result->was_compiled = true;
	w->is_from_container = false;
	/* A blob that inferred rules are to follow is saved for them to build on. */
	w->is_worth_saving = w->infers || w->how->compile.no_infer || !w->replaced_bytes;
	if (!reader_compile(&w->file, &debug_file, &options, &w->confinement, &w->stored.bytes,
			    err) ||
	    !check_blob(w, err))
		return false;
	/* A file without CFI has nothing to go in first. */
	if (w->blob.table.rows || w->infers || w->how->compile.no_infer)
		return true;
	w->infers = w->is_thorough = true;
	keep_as_first(w);
	return compile_blob(w, err);
}

static bool describe_table(const struct work *w, struct deltac_error *err)
{
	struct prepared *result = w->result;
	struct blob_info info = w->blob.info;
	struct load_job job;

	info.is_untrusted = w->is_from_container;
	info.author = result->file.origin.author;
	loader_describe(w->how->loader, &job, &info, result->path);
	result->file = job.file;
	result->file.flags |= LOADED_BY_WATCH | flags_of_trust(result->trust);
	return origin_hash_rules(&result->file.origin, &w->blob.table, err);
}

static bool lower_blob(const struct work *w, struct lowered *table, struct deltac_error *err)
{
	struct prepared *result = w->result;

	if (!layout_native.lower(&layout_native, &w->blob, table, err))
		return false;
	result->has_table = true;
	result->chunks = table->entries;
	result->table_bytes = table->used_bytes;
	return true;
}

static bool loaded_has_inference(const struct work *w)
{
	return w->loaded.sources & SOURCE_BIT(DELTAC_FROM_INFERENCE);
}

static bool needs_table(struct work *w)
{
	const struct deltac_inode *entry = &w->description.entry;
	struct loaded_file own = { .origin = w->result->file.origin };
	enum resolution resolution;

	if (!registry_find(&w->how->loader->registry, entry->file, &w->loaded))
		return true;
	w->result->loaded_origin = w->loaded.origin;
	w->must_match = needs_same_rules(&w->loaded, entry, own.origin.author);
	if (w->must_match) {
		w->infers |= loaded_has_inference(w);
		w->is_thorough |= w->loaded.sources & SOURCES_THOROUGH;
		return true;
	}
	/* No inferred rules would follow in the place of a table that was loaded by hand. */
	w->infers |= !(w->loaded.flags & LOADED_BY_WATCH) &&
		     !loaded_serves(&w->loaded, &own.origin) && loaded_has_inference(w);
	w->is_thorough = w->infers;
	if (w->infers)
		own = full_table(&w->loaded, own.origin.author);
	resolution = resolve_conflict(&w->loaded, entry, w->result->trust, &own);
	return resolution != RESOLVE_REUSE && resolution != RESOLVE_REJECT;
}

/* An honest copy can differ from the loaded table merely by where its blob has come from. */
static bool match_loaded(struct work *w, struct deltac_error *err)
{
	const struct prepared *result = w->result;

	if (!w->must_match || loaded_serves(&w->loaded, &result->file.origin) ||
	    outranks(&result->file, &w->loaded) ||
	    (result->was_compiled && result->file.sources == w->loaded.sources))
		return true;
	w->infers = loaded_has_inference(w);
	w->is_thorough = w->loaded.sources & SOURCES_THOROUGH;
	w->skips_debug_file = !(w->loaded.sources & SOURCE_BIT(DELTAC_FROM_DEBUG_FILE));
	return compile_blob(w, err) && describe_table(w, err);
}

static void save_blob(const struct work *w)
{
	const uint64_t bytes = watched_disk_bytes(w->stored.bytes.len);
	struct prepared *result = w->result;

	if (w->is_worth_saving && w->how->store->watched.exists &&
	    watched_takes(&w->how->store->watched, &w->file) &&
	    w->stored.bytes.len <= w->how->max_saved_bytes &&
	    watched_save(&w->how->store->watched, &w->file, result->entry.file, &w->stored.bytes,
			 &result->save_err))
		result->saved_bytes = bytes - MIN(bytes, w->replaced_bytes);
}

static enum outcome make_table(struct work *w, struct lowered *table, struct deltac_error *err)
{
	if (!find_blob(w)) {
		enum fetch_result fetched = fetch_blob(w);

		if (fetched == FETCH_WOULD_WAIT)
			return OUTCOME_MUST_WAIT;
		if (fetched == FETCH_NOTHING && !compile_blob(w, err))
			return OUTCOME_FAILED;
	}
	return describe_table(w, err) && match_loaded(w, err) && lower_blob(w, table, err)
		       ? OUTCOME_READY
		       : OUTCOME_FAILED;
}

static enum outcome read_file(struct work *w, struct lowered *table, struct deltac_error *err)
{
	struct prepared *result = w->result;
	uint64_t mapped_off = (uint64_t)result->id.key.page_offset * getpagesize();
	struct deltac_inode earlier;
	char path[PATH_MAX];

	if (inodes_find(&w->how->loader->registry.pins.maps[MAP_INODES], &result->id.key, &earlier))
		result->earlier_check = earlier.check;
	if (!reader_describe(&w->file, mapped_off, &w->confinement, &w->description, err))
		return err->code == DELTAC_WRONG_TYPE ? OUTCOME_IGNORED : OUTCOME_FAILED;
	if (w->file.base &&
	    embedded_join_path(path, result->path, length_undeleted(result->path), w->file.base))
		path_format(result->path, "%s", path);
	if (was_unloaded(w)) {
		error_set(err, DELTAC_MISMATCH, 0,
			  "`deltac unload` has taken it out, and `deltac load` puts it back");
		return OUTCOME_DEFERRED;
	}
	result->trust = trust_in(&w->file);
	result->file.origin.author = author_of(&w->file);
	result->warning = w->description.warning;
	result->entry = w->description.entry;
	result->entry.state = result->id.state;
	result->entry.cookie = w->file.stat.st_uid;
	return needs_table(w) ? make_table(w, table, err) : OUTCOME_READY;
}

/* A file that could still change without a trace is put off. */
static bool is_unchanged(const struct work *w)
{
	const struct credentials credentials = w->confinement.credentials;
	struct prepared *result = w->result;
	struct deltac_error doubt;
	bool is_same;

	if (credentials.user && !sandbox_act_as(credentials))
		return false;
	is_same = inode_entry_confirm(w->how->probe, &w->file, &result->id, &doubt);
	if (!is_same && doubt.code == DELTAC_UNSUITABLE) {
		is_same = true;
		result->outcome = OUTCOME_DEFERRED;
		result->err = doubt;
	}
	return (!credentials.user || sandbox_act_as((struct credentials){ 0 })) && is_same;
}

/* Returns false if the file changed meanwhile. */
static bool try_request(const struct preparation *how, const struct request *request,
			struct prepared *result, struct lowered *table)
{
	scoped(work_free) struct work w = {
		.how = how,
		.infers = request->urgency == URGENCY_IDLE,
		.is_thorough = request->urgency == URGENCY_IDLE,
		.file = FILE_CLOSED,
		.confinement.cpu_seconds = how->cpu_seconds,
		.result = result,
	};
	struct inode_id id;

	if (!locate_file(request, how->probe, &w.file, result->path, &id,
			 &w.confinement.credentials, &result->err)) {
		result->outcome = result->err.code == DELTAC_WRONG_TYPE ? OUTCOME_IGNORED
				  : result->err.code == DELTAC_SYSTEM	? OUTCOME_DEFERRED
									: OUTCOME_GONE;
		return true;
	}
	result->id = id;
	result->btrfs = how->probe->btrfs;
	prefer_host_path(&w, request);
	result->outcome = read_file(&w, table, &result->err);
	/* A file that is no program is ignored only in the state that was read. */
	if (result->outcome != OUTCOME_IGNORED && !is_unchanged(&w))
		return false;
	if (result->outcome == OUTCOME_READY)
		save_blob(&w);
	return true;
}

void prepare_request(const struct preparation *how, const struct request *request,
		     struct prepared *result, struct lowered *table)
{
	const struct prepared fresh = *result;

	for (int i = 0; i < READ_TRIES && !try_request(how, request, result, table); i++) {
		lowered_free(table);
		*table = (struct lowered){ 0 };
		*result = fresh;
		result->outcome = OUTCOME_GONE;
		error_set(&result->err, DELTAC_MISMATCH, 0, "it kept changing while it was read");
	}
}
