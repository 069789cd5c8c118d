/* Compiles members, and saves their blobs as permanent ones once their archive has vouched for
 * them. */
#include "archive/member.h"

#include <stdio.h>
#include <string.h>

#include "archive/sniff.h"
#include "store/permanent.h"

#define FROM_DEBUG_FILE SOURCE_BIT(DELTAC_FROM_DEBUG_FILE)

void compile_context_init(struct compile_context *ctx, struct store *store,
			  const struct compile_options *options, bool force)
{
	*ctx = (struct compile_context){
		.store = store,
		.options = *options,
		.force = force,
		.spool = SPOOL_EMPTY,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.keys = INTERN_OF(uint64_t),
	};
	debug_index_init(&ctx->debug, &ctx->spool);
	ctx->options.supplier = &ctx->debug.supplier;
	ctx->options.threads = 1;
}

void compile_context_free(struct compile_context *ctx)
{
	debug_index_free(&ctx->debug);
	spool_close(&ctx->spool);
	intern_free(&ctx->keys);
	vec_free(&ctx->compiled);
}

struct member *member_new(const char *archive, const struct place *place)
{
	struct member *member = malloc(sizeof(*member));
	scoped_free byte_vec name = { 0 };
	bool ok;

	if (!member)
		return NULL;
	*member = (struct member){ .archive = archive, .ordinal = place->ordinal, .fd = -1 };
	ok = bytes_append(&name, archive, strlen(archive));
	for (size_t i = 0; i < place->depth; i++)
		ok = ok && strings_add(&member->paths, place->paths[i]) &&
		     bytes_append(&name, "!/", 2) &&
		     bytes_append(&name, place->paths[i], strlen(place->paths[i]));
	if (ok && (member->name = strndup((char *)name.at, name.len)))
		return member;
	member_free(member);
	return NULL;
}

void member_free(struct member *member)
{
	if (!member)
		return;
	drop_fd(&member->fd);
	free(member->name);
	strings_free(&member->paths);
	free(member->built.blob_path);
	free(member->err);
	free(member->offer);
	free(member);
}

void member_fail(struct member *member, enum outcome outcome, const struct deltac_error *err)
{
	member->outcome = outcome;
	free(member->err);
	member->err = malloc(sizeof(*err));
	if (member->err)
		*member->err = *err;
}

static bool make_offer(struct compile_context *ctx, struct member *member,
		       const struct image *image, struct deltac_error *err)
{
	if (member->offer || !frames_debug_section(image))
		return true;
	member->offer = calloc(1, sizeof(*member->offer));
	return (member->offer || fail_memory(err)) &&
	       debug_offer_make(&ctx->debug, image, member->name, ctx->options.warn, member->offer,
				err);
}

static bool note_stored(struct member *member, const struct stored *stored,
			struct deltac_error *err)
{
	member->outcome = MEMBER_BUILT;
	member->built.info = stored->info;
	free(member->built.blob_path);
	member->built.blob_path = strdup(stored->path);
	return member->built.blob_path || fail_memory(err);
}

/* Copies of a file in one archive are compiled once, though the store has no blob for it yet. */
static bool share_with_twin(struct compile_context *ctx, struct member *member, struct input *input)
{
	struct blob_info info = { 0 };
	struct deltac_error ignored;
	struct extent blob = { 0 };
	uint32_t number;

	pthread_mutex_lock(&ctx->lock);
	number = intern_find(&ctx->keys, &(uint64_t){ file_key(&input->identity.id) });
	if (number != INTERN_NONE) {
		const struct member *twin = ctx->compiled.at[number];

		if (twin->archive == member->archive && twin->integrity == INTEGRITY_UNKNOWN) {
			info = twin->built.info;
			blob = twin->blob;
			member->built.details = twin->built.details;
		}
	}
	pthread_mutex_unlock(&ctx->lock);
	if (!blob.size || !input_check_match(input, &info.identity, &ignored))
		return false;
	member->built.info = info;
	member->blob = blob;
	return true;
}

/* The caller holds the lock. Without memory, a twin is merely compiled again. */
static void list_as_twin(struct compile_context *ctx, struct member *member)
{
	uint32_t number;

	if (!vec_reserve(&ctx->compiled, 1))
		return;
	number = intern_add(&ctx->keys, &(uint64_t){ file_key(&member->built.info.identity.id) });
	if (number == INTERN_NONE)
		return;
	ctx->compiled.at[number] = member;
	ctx->compiled.len = ctx->keys.count;
}

/* Leaves in `bytes` a blob that is to be saved, unless the store or the spool has one. */
static bool find_or_compile(struct compile_context *ctx, struct member *member, struct input *input,
			    byte_vec *bytes, struct deltac_error *err)
{
	/* The folder is to serve other hosts, which lack this one's sidecars. */
	scoped(plan_free) struct plan plan = { .input = input,
					       .store_only = true,
					       .must_compile = true };
	scoped(blob_free) struct blob blob = { 0 };

	if (!ctx->force)
		target_plan(&plan, ctx->store, input, &ctx->options);
	if (!plan.must_compile) {
		permanent_mark(ctx->store, &plan.found);
		return note_stored(member, &plan.found, err);
	}
	if (!member->is_compiled && share_with_twin(ctx, member, input))
		return true;
	if (!target_follow_plan(&plan, ctx->store, &(struct target_options){ ctx->options, false },
				&blob, err) ||
	    !blob_encode(&blob, 1, bytes, err))
		return false;
	member->built.info = blob.info;
	member->built.details = blob.details;
	return true;
}

static bool compile_file(struct compile_context *ctx, struct member *member, byte_vec *bytes,
			 struct deltac_error *err)
{
	scoped(file_close) struct file file = FILE_CLOSED;
	scoped(input_close) struct input input = { 0 };
	const struct image *image = &input.binary.image;

	if (!file_adopt(&file, take_fd(&member->fd), member->name, err))
		return false;
	if (!member->is_compiled)
		warn_of_payload(&file, ctx->options.warn);
	if (!input_open(&input, &file, err)) {
		if (err->code != DELTAC_UNSUITABLE || !image_is_debug_file(image))
			return false;
		member->outcome = MEMBER_DEBUG_FILE;
		return make_offer(ctx, member, image, err);
	}
	if (!make_offer(ctx, member, image, err) ||
	    !find_or_compile(ctx, member, &input, bytes, err))
		return false;
	member->wanted = member->built.info.sources & FROM_DEBUG_FILE ? (struct debug_keys){ 0 }
								      : debug_keys_wanted(&input);
	/* The copy is seldom needed, so its lack is an error only then. */
	if (member->is_piped && member->wanted.len)
		spool_put_file(&ctx->spool, &file, &member->copy, err);
	return true;
}

/* `bytes` is the blob, or is empty if that is in the spool or there is none. */
static bool publish(struct compile_context *ctx, struct member *member, byte_vec *bytes,
		    struct deltac_error *err)
{
	struct stored stored = { .info = member->built.info };
	bool was_written;

	if (member->offer && !debug_index_add(&ctx->debug, member->offer, err))
		return false;
	if (member->outcome != MEMBER_PENDING)
		return true;
	if (!bytes->len && !spool_get(&ctx->spool, member->blob, bytes, err))
		return false;
	stored.bytes = *bytes;
	if (!permanent_save(ctx->store, &stored, ctx->force, &was_written, err))
		return false;
	member->built.was_written |= was_written;
	return note_stored(member, &stored, err);
}

void member_compile(struct compile_context *ctx, struct member *member)
{
	scoped_free byte_vec bytes = { 0 };
	struct deltac_error err;
	bool ok, is_intact;

	member->outcome = MEMBER_PENDING;
	ok = compile_file(ctx, member, &bytes, &err);
	pthread_mutex_lock(&ctx->lock);
	is_intact = member->integrity == INTEGRITY_INTACT;
	pthread_mutex_unlock(&ctx->lock);
	if (!ok ||
	    (!is_intact && bytes.len && !spool_put(&ctx->spool, &bytes, &member->blob, &err)))
		member_fail(member, MEMBER_UNUSABLE, &err);

	pthread_mutex_lock(&ctx->lock);
	member->is_compiled = true;
	is_intact = member->integrity == INTEGRITY_INTACT;
	if (member->integrity == INTEGRITY_UNKNOWN && member->outcome == MEMBER_PENDING)
		list_as_twin(ctx, member);
	pthread_mutex_unlock(&ctx->lock);
	if (is_intact && !publish(ctx, member, &bytes, &err))
		member_fail(member, MEMBER_UNUSABLE, &err);
}

void member_set_integrity(struct compile_context *ctx, struct member *member, bool is_intact)
{
	scoped_free byte_vec bytes = { 0 };
	struct deltac_error err;
	bool is_due = false;

	pthread_mutex_lock(&ctx->lock);
	if (member->integrity == INTEGRITY_UNKNOWN) {
		member->integrity = is_intact ? INTEGRITY_INTACT : INTEGRITY_DOUBTED;
		is_due = is_intact && member->is_compiled;
	}
	pthread_mutex_unlock(&ctx->lock);
	if (is_due && !publish(ctx, member, &bytes, &err))
		member_fail(member, MEMBER_UNUSABLE, &err);
}

bool member_missed_debug_file(struct compile_context *ctx, const struct member *member)
{
	return member->outcome == MEMBER_BUILT && member->integrity == INTEGRITY_INTACT &&
	       !(member->built.info.sources & FROM_DEBUG_FILE) &&
	       debug_index_has(&ctx->debug, &member->wanted);
}
