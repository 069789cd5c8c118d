/* Walks each input on a thread of the crew, and a second time if a debug file came too late. */
#include "archive/batch.h"

#include <fcntl.h>
#include <string.h>

#include "archive/crew.h"
#include "archive/sniff.h"

/* The inputs that one run of the crew takes. */
struct round {
	struct crew crew;
	struct batch *batch;
	VEC(struct bundle *) bundles;
};

struct reading {
	struct visitor visitor;
	struct round *round;
	struct bundle *bundle;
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
	workshop_init(&batch->shop, store, options, force);
}

void batch_free(struct batch *batch)
{
	vec_each (bundle, &batch->bundles) {
		vec_each (member, &(*bundle)->members)
			member_free(*member);
		vec_free(&(*bundle)->members);
		free(*bundle);
	}
	vec_free(&batch->bundles);
	if (batch->shop.store)
		workshop_free(&batch->shop);
}

struct bundle *batch_add(struct batch *batch, const char *path)
{
	struct bundle *bundle = vec_reserve(&batch->bundles, 1) ? malloc(sizeof(*bundle)) : NULL;

	if (!bundle)
		return NULL;
	*bundle = (struct bundle){ .path = path, .ok = true };
	return batch->bundles.at[batch->bundles.len++] = bundle;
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
	struct bundle *bundle = r->bundle;
	struct member *member;

	if (bundle->members.len == LIMIT_MEMBERS || r->name_bytes > LIMIT_MEMBER_NAME_BYTES) {
		bundle->ok = fail(&bundle->err, DELTAC_TOO_LARGE,
				  "past the limit of %u ELF files, or of %u MiB for their names",
				  LIMIT_MEMBERS, LIMIT_MEMBER_NAME_BYTES >> 20);
		return NULL;
	}
	member = vec_reserve(&bundle->members, 1) && vec_reserve(&r->elves, 1)
			 ? member_new(bundle->path, place)
			 : NULL;
	if (!member) {
		bundle->ok = fail_memory(&bundle->err);
		return NULL;
	}
	r->name_bytes += strlen(member->name);
	return bundle->members.at[bundle->members.len++] = member;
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
	crew_share(&r->round->crew, member);
	return true;
}

static void take_verdict(struct visitor *visitor, size_t first, bool is_intact)
{
	struct reading *r = (struct reading *)visitor;
	size_t i = r->elves.len;

	while (i && r->elves.at[i - 1]->ordinal >= first)
		i--;
	for (; i < r->elves.len; i++)
		member_judge(&r->round->batch->shop, r->elves.at[i], is_intact);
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

static void read_first(struct crew *crew, size_t index)
{
	struct round *round = crew->context;
	struct batch *batch = round->batch;
	struct bundle *bundle = round->bundles.at[index];
	struct reading r = {
		.visitor = { .elf = take_elf,
			     .verdict = take_verdict,
			     .link = take_link,
			     .fault = take_fault,
			     .threads = crew_threads_each(crew) },
		.round = round,
		.bundle = bundle,
	};
	scoped_fd int fd = open_input(bundle->path, &bundle->err);

	r.is_piped = fd < 0 || fstat(fd, &bundle->stat) != 0 || !S_ISREG(bundle->stat.st_mode) ||
		     lseek(fd, 0, SEEK_CUR) != 0;
	if (fd < 0 || !walk_archive(fd, bundle->path, &r.visitor, &bundle->err))
		bundle->ok = false;
	bundle->was_read = true;
	bundle->other_files = r.visitor.other_files;
	vec_free(&r.elves);
	if (batch->progress) {
		pthread_mutex_lock(&crew->lock);
		batch->progress(++batch->done, batch->bundles.len);
		pthread_mutex_unlock(&crew->lock);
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
	crew_share(&r->round->crew, member);
	return r->next < r->elves.len;
}

static void walk_again(struct reading *r, struct deltac_error *err)
{
	scoped_fd int fd = open_input(r->bundle->path, err);
	struct stat now;

	/* The first walk has verified these bytes, and this one stops before the checksum. */
	if (fd < 0 || (fstat(fd, &now) == 0 && is_same_version(&r->bundle->stat, &now) &&
		       !walk_archive(fd, r->bundle->path, &r->visitor, err)))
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
		fd = spool_get_file(&r->round->batch->shop.spool, copy, err);
		if (fd < 0)
			return;
	}
}

static void read_again(struct crew *crew, size_t index)
{
	struct round *round = crew->context;
	struct bundle *bundle = round->bundles.at[index];
	struct reading r = {
		.visitor = { .wants = is_next,
			     .elf = take_again,
			     .threads = crew_threads_each(crew) },
		.round = round,
		.bundle = bundle,
	};
	struct deltac_error err;

	vec_each (member, &bundle->members)
		if (member_missed_debug_file(&round->batch->shop, *member) &&
		    !vec_push(&r.elves, *member))
			bundle->ok = fail_memory(&bundle->err);
	if (r.elves.len)
		(r.elves.at[0]->is_piped ? unspool : walk_again)(&r, &err);
	for (; r.next < r.elves.len; r.next++)
		member_fail(r.elves.at[r.next], MEMBER_FAULTY, &err);
	vec_free(&r.elves);
}

static void work(struct crew *crew, void *member)
{
	member_compile(&((struct round *)crew->context)->batch->shop, member);
}

static bool run_round(struct batch *batch, bool (*takes)(const struct bundle *),
		      void (*read)(struct crew *, size_t))
{
	struct round round = {
		.crew = { .threads = batch->threads,
			  .context = &round,
			  .read = read,
			  .work = work },
		.batch = batch,
	};

	if (!vec_reserve(&round.bundles, batch->bundles.len))
		return false;
	vec_each (bundle, &batch->bundles)
		if (takes(*bundle))
			round.bundles.at[round.crew.count++] = *bundle;
	crew_run(&round.crew);
	vec_free(&round.bundles);
	return true;
}

static bool is_unread(const struct bundle *bundle)
{
	return !bundle->was_read;
}

static bool is_unread_debug_package(const struct bundle *bundle)
{
	return !bundle->was_read && name_is_of_debug_package(bundle->path);
}

static bool has_members(const struct bundle *bundle)
{
	return bundle->members.len;
}

/* Taking debug packages first changes no result, but saves reading their packages twice. */
bool batch_read(struct batch *batch)
{
	return run_round(batch, is_unread_debug_package, read_first) &&
	       run_round(batch, is_unread, read_first);
}

bool batch_catch_up(struct batch *batch)
{
	return !batch->shop.debug.offers.len || run_round(batch, has_members, read_again);
}
