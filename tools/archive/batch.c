/* Walks each input on a thread of the pool, and a second time if a debug file came too late. */
#include "archive/batch.h"

#include <fcntl.h>
#include <string.h>

#include "archive/sniff.h"
#include "archive/thread_pool.h"

/* The inputs that one run of the pool takes. */
struct round {
	struct thread_pool pool;
	struct batch *batch;
	VEC(struct batch_input *) inputs;
};

struct reading {
	struct visitor visitor;
	struct round *round;
	struct batch_input *input;
	bool is_piped;
	size_t name_bytes;
	VEC(struct member *)
	elves;	     /* sorted by ordinal; in a second walk, those to compile again */
	size_t next; /* in a second walk, the first of those that it has not met */
};

void batch_init(struct batch *batch, struct store *store, const struct compile_options *options,
		bool force)
{
	*batch = (struct batch){ .threads = options->threads };
	compile_context_init(&batch->ctx, store, options, force);
}

void batch_free(struct batch *batch)
{
	vec_each (input, &batch->inputs) {
		vec_each (member, &(*input)->members)
			member_free(*member);
		vec_free(&(*input)->members);
		free(*input);
	}
	vec_free(&batch->inputs);
	if (batch->ctx.store)
		compile_context_free(&batch->ctx);
}

struct batch_input *batch_add(struct batch *batch, const char *path)
{
	struct batch_input *input = vec_reserve(&batch->inputs, 1) ? malloc(sizeof(*input)) : NULL;

	if (!input)
		return NULL;
	*input = (struct batch_input){ .path = path, .ok = true };
	return batch->inputs.at[batch->inputs.len++] = input;
}

/* A FIFO with a name of its own is refused like a device: opening it could wait for ever. */
bool path_is_of_stream(const char *path)
{
	struct stat status;

	if (strcmp(path, STANDARD_INPUT) == 0)
		return true;
	return (strcmp(path, "/dev/stdin") == 0 || strncmp(path, "/dev/fd/", 8) == 0 ||
		strncmp(path, "/proc/self/fd/", 14) == 0) &&
	       stat(path, &status) == 0 && S_ISFIFO(status.st_mode);
}

/* Returns a descriptor, or -1. */
static int open_input(const char *path, struct deltac_error *err)
{
	struct file file;
	int fd;

	if (!path_is_of_stream(path))
		return file_open(&file, path, err) ? file.fd : -1;
	fd = strcmp(path, STANDARD_INPUT) == 0 ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
					       : open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	if (fd < 0)
		error_set(err, DELTAC_SYSTEM, errno, "cannot open");
	return fd;
}

static struct member *add_member(struct reading *r, const struct place *place)
{
	struct batch_input *input = r->input;
	struct member *member;

	if (input->members.len == LIMIT_MEMBERS || r->name_bytes > LIMIT_MEMBER_NAME_BYTES) {
		input->ok = fail(&input->err, DELTAC_TOO_LARGE,
				 "past the limit of %u ELF files, or of %u MiB for their names",
				 LIMIT_MEMBERS, LIMIT_MEMBER_NAME_BYTES >> 20);
		return NULL;
	}
	member = vec_reserve(&input->members, 1) && vec_reserve(&r->elves, 1)
			 ? member_new(input->path, place)
			 : NULL;
	if (!member) {
		input->ok = fail_memory(&input->err);
		return NULL;
	}
	r->name_bytes += strlen(member->name);
	return input->members.at[input->members.len++] = member;
}

static bool take_elf(struct visitor *visitor, const struct place *place, int fd, bool is_verified)
{
	struct reading *r = (struct reading *)visitor;
	struct member *member = add_member(r, place);

	if (!member) {
		close(fd);
		return false;
	}
	member->fd = fd;
	member->is_piped = r->is_piped;
	member->integrity = is_verified ? INTEGRITY_INTACT : INTEGRITY_UNKNOWN;
	r->elves.at[r->elves.len++] = member;
	pool_submit(&r->round->pool, member);
	return true;
}

static void take_verdict(struct visitor *visitor, size_t first, bool is_intact)
{
	struct reading *r = (struct reading *)visitor;
	size_t i = r->elves.len;

	while (i && r->elves.at[i - 1]->ordinal >= first)
		i--;
	for (; i < r->elves.len; i++)
		member_set_integrity(&r->round->batch->ctx, r->elves.at[i], is_intact);
}

static int compare_ordinal(const void *ordinal, const void *member)
{
	return COMPARE(*(const size_t *)ordinal, (*(struct member *const *)member)->ordinal);
}

static bool take_link(struct visitor *visitor, const struct place *place)
{
	struct reading *r = (struct reading *)visitor;
	struct member *member = add_member(r, place);

	/* The walk reports links only to the files that it has passed to take_elf. */
	if (member)
		member->linked =
			*(struct member **)vec_find(&r->elves, &place->ordinal, compare_ordinal);
	return member;
}

static bool take_fault(struct visitor *visitor, const struct place *place,
		       const struct deltac_error *err, bool is_harmless)
{
	struct member *member = add_member((struct reading *)visitor, place);

	if (member)
		member_fail(member, is_harmless ? MEMBER_HARMLESS : MEMBER_FAULTY, err);
	return member;
}

static void read_first(struct thread_pool *pool, size_t index)
{
	struct round *round = pool->context;
	struct batch *batch = round->batch;
	struct batch_input *input = round->inputs.at[index];
	struct reading r = {
		.visitor = { .elf = take_elf,
			     .verdict = take_verdict,
			     .link = take_link,
			     .fault = take_fault,
			     .threads = pool_threads_each(pool) },
		.round = round,
		.input = input,
	};
	scoped_fd int fd = open_input(input->path, &input->err);

	r.is_piped = fd < 0 || fstat(fd, &input->stat) != 0 || !S_ISREG(input->stat.st_mode) ||
		     lseek(fd, 0, SEEK_CUR) != 0;
	if (fd < 0 || !walk_archive(fd, input->path, &r.visitor, &input->err))
		input->ok = false;
	input->was_read = true;
	input->other_files = r.visitor.other_files;
	vec_free(&r.elves);
	if (batch->progress) {
		pthread_mutex_lock(&pool->lock);
		batch->progress(++batch->done, batch->inputs.len);
		pthread_mutex_unlock(&pool->lock);
	}
}

static bool is_next(struct visitor *visitor, size_t ordinal)
{
	struct reading *r = (struct reading *)visitor;

	return r->elves.at[r->next]->ordinal == ordinal;
}

static bool take_again(struct visitor *visitor, const struct place *place, int fd, bool is_verified)
{
	struct reading *r = (struct reading *)visitor;
	struct member *member = r->elves.at[r->next++];

	(void)place;
	(void)is_verified;
	member->fd = fd;
	pool_submit(&r->round->pool, member);
	return r->next < r->elves.len;
}

static void walk_again(struct reading *r, struct deltac_error *err)
{
	scoped_fd int fd = open_input(r->input->path, err);
	struct stat now;

	/* The first walk has verified these bytes, and this one stops before the checksum. */
	if (fd < 0 || (fstat(fd, &now) == 0 && is_same_version(&r->input->stat, &now) &&
		       !walk_archive(fd, r->input->path, &r->visitor, err)))
		return;
	error_set(err, DELTAC_MISMATCH, 0, "its archive changed while it was read");
}

static void unspool(struct reading *r, struct deltac_error *err)
{
	for (int fd; r->next < r->elves.len; take_again(&r->visitor, NULL, fd, true)) {
		struct extent copy = r->elves.at[r->next]->copy;

		if (!copy.size) {
			error_set(
				err, DELTAC_SYSTEM, 0,
				"its debug file came later, and $TMPDIR had no room to hold it until then: give the archive as a file");
			return;
		}
		fd = spool_get_file(&r->round->batch->ctx.spool, copy, err);
		if (fd < 0)
			return;
	}
}

static void read_again(struct thread_pool *pool, size_t index)
{
	struct round *round = pool->context;
	struct batch_input *input = round->inputs.at[index];
	struct reading r = {
		.visitor = { .wants = is_next,
			     .elf = take_again,
			     .threads = pool_threads_each(pool) },
		.round = round,
		.input = input,
	};
	struct deltac_error err;

	vec_each (member, &input->members)
		if (member_missed_debug_file(&round->batch->ctx, *member) &&
		    !vec_push(&r.elves, *member))
			input->ok = fail_memory(&input->err);
	if (r.elves.len)
		(r.elves.at[0]->is_piped ? unspool : walk_again)(&r, &err);
	for (; r.next < r.elves.len; r.next++)
		member_fail(r.elves.at[r.next], MEMBER_FAULTY, &err);
	vec_free(&r.elves);
}

static void work(struct thread_pool *pool, void *member)
{
	member_compile(&((struct round *)pool->context)->batch->ctx, member);
}

static bool run_round(struct batch *batch, bool (*takes)(const struct batch_input *),
		      void (*read)(struct thread_pool *, size_t))
{
	struct round round = {
		.pool = { .threads = batch->threads,
			  .context = &round,
			  .read = read,
			  .work = work },
		.batch = batch,
	};

	if (!vec_reserve(&round.inputs, batch->inputs.len))
		return false;
	vec_each (input, &batch->inputs)
		if (takes(*input))
			round.inputs.at[round.pool.count++] = *input;
	pool_run(&round.pool);
	vec_free(&round.inputs);
	return true;
}

static bool is_unread(const struct batch_input *input)
{
	return !input->was_read;
}

static bool is_unread_debug_package(const struct batch_input *input)
{
	return !input->was_read && name_is_of_debug_package(input->path);
}

static bool has_members(const struct batch_input *input)
{
	return input->members.len;
}

/* Taking debug packages first changes no result, but saves reading their packages twice. */
bool batch_read(struct batch *batch)
{
	return run_round(batch, is_unread_debug_package, read_first) &&
	       run_round(batch, is_unread, read_first);
}

bool batch_catch_up(struct batch *batch)
{
	return !batch->ctx.debug.offers.len || run_round(batch, has_members, read_again);
}
