/* Forks the reader for one task. It answers on a pipe: a struct deltac_error, and then its data. */
#include "watch/reader.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>

#include "base/embedded.h"
#include "load/inode_entry.h"

#define READ_BYTES (64U << 10)

struct task {
	struct file file, debug_file;
	const struct compile_options *options;
	const struct confinement *confinement;
	bool (*run)(const struct task *task, struct input *input, byte_vec *answer,
		    struct deltac_error *err);
	uint64_t mapped_off;
};

static bool describe(const struct task *task, struct input *input, byte_vec *answer,
		     struct deltac_error *err)
{
	struct description description = { .base = task->file.base,
					   .embedded_size = task->file.embedded_size };

	if (input->binary.image.arch != arch_of_host())
		return fail(err, DELTAC_UNSUITABLE, "it is for %s", input->binary.image.arch->name);
	/* Any blob may come to serve the file, and a thorough one often rests on all its code. */
	if (!input_add_digests(input, ALL_DIGESTS, err) ||
	    !inode_entry_describe(&description.entry, input, &description.warning, err))
		return false;
	description.identity = input->identity;
	return bytes_append(answer, &description, sizeof(description)) || fail_memory(err);
}

static bool compile_and_encode(const struct task *task, struct input *input, byte_vec *answer,
			       struct deltac_error *err)
{
	const struct compile_options options = { .debug.only = &task->debug_file,
						 .no_infer = task->options->no_infer,
						 .is_thorough = task->options->is_thorough,
						 .earlier = task->options->earlier,
						 .resumes = task->options->resumes,
						 .threads = 1 };
	scoped(blob_free) struct blob blob = { 0 };

	return compile(input, &options, &blob, err) && blob_encode(&blob, 1, answer, err);
}

static void __attribute__((noreturn)) run_in_child(struct task *task, int out)
{
	const int kept[] = { task->file.fd, task->debug_file.fd, out };
	struct deltac_error err = { 0 };
	byte_vec answer = { 0 };
	struct input input;

	task->file = (struct file){ .fd = task->file.fd,
				    .path = "",
				    .stat = task->file.stat,
				    .base = task->file.base,
				    .embedded_size = task->file.embedded_size };
	if (sandbox_enter(kept, ARRAY_LEN(kept), task->confinement, &err) &&
	    (!task->mapped_off || embedded_find(&task->file, task->mapped_off) ||
	     fail(&err, DELTAC_WRONG_TYPE, "no ELF image is mapped there")) &&
	    input_open(&input, &task->file, &err) && task->run(task, &input, &answer, &err))
		err.code = DELTAC_OK;
	_exit(!write_all(out, &err, sizeof(err)) || !write_all(out, answer.at, answer.len));
}

static bool read_answer(int in, byte_vec *answer, struct deltac_error *said)
{
	ssize_t got = TEMP_FAILURE_RETRY(read(in, said, sizeof(*said)));

	/* That much is written atomically. */
	if (got != sizeof(*said))
		return false;
	said->cause[sizeof(said->cause) - 1] = '\0';
	while (got > 0 && answer->len <= LIMIT_BLOB_BYTES && vec_reserve(answer, READ_BYTES))
		if ((got = TEMP_FAILURE_RETRY(read(in, answer->at + answer->len, READ_BYTES))) > 0)
			answer->len += got;
	return !got;
}

static bool is_crash(int signal)
{
	return signal == SIGSEGV || signal == SIGBUS || signal == SIGABRT || signal == SIGILL ||
	       signal == SIGFPE || signal == SIGTRAP;
}

static bool run(struct task *task, byte_vec *answer, struct deltac_error *err)
{
	int ends[2], status = 0;
	bool has_answered;
	pid_t child;

	answer->len = 0;
	if (pipe2(ends, O_CLOEXEC) != 0)
		return fail_errno(err, "cannot start its reader");
	child = fork();
	if (!child)
		run_in_child(task, ends[1]);
	close(ends[1]);
	has_answered = child > 0 && read_answer(ends[0], answer, err);
	close(ends[0]);
	if (child < 0 || waitpid(child, &status, 0) != child)
		return fail_errno(err, "cannot start its reader");
	if (WIFSIGNALED(status) && WTERMSIG(status) == SIGXCPU)
		return fail(err, DELTAC_TOO_LARGE, "reading it took more than %u s of CPU time",
			    task->confinement->cpu_seconds);
	if (WIFSIGNALED(status) && !is_crash(WTERMSIG(status))) {
		error_set(err, DELTAC_SYSTEM, 0, "its reader got a signal: %s",
			  strsignal(WTERMSIG(status)));
		err->sys_errno = EINTR;
		return false;
	}
	if (WIFSIGNALED(status))
		return fail(err, DELTAC_CORRUPT, "its reader crashed: %s",
			    strsignal(WTERMSIG(status)));
	if (status || !has_answered)
		return fail(err, DELTAC_CORRUPT, "its reader gave no answer");
	if (err->sys_errno == ENOMEM)
		return fail(err, DELTAC_TOO_LARGE, "reading it takes more than %u MiB of memory",
			    SANDBOX_MEMORY_MIB);
	return !err->code;
}

bool reader_describe(struct file *file, uint64_t mapped_off, const struct confinement *confinement,
		     struct description *description, struct deltac_error *err)
{
	struct task task = { *file, FILE_CLOSED, .confinement = confinement, .run = describe,
			     .mapped_off = mapped_off };
	const struct identity *identity = &description->identity;
	struct deltac_inode *entry = &description->entry;
	scoped_free byte_vec answer = { 0 };

	if (!run(&task, &answer, err))
		return false;
	if (answer.len == sizeof(*description))
		memcpy(description, answer.at, answer.len);
	if (answer.len != sizeof(*description) || entry->segment_count > DELTAC_MAX_SEGMENTS ||
	    identity->build_id.size > LIMIT_BUILD_ID_BYTES || !identity->code_digest ||
	    !identity->excerpt_digest || description->base > mapped_off ||
	    !lies_within(description->base, description->embedded_size, file_size(file)))
		return fail(err, DELTAC_CORRUPT, "its reader gave an impossible answer");
	file->base = description->base;
	file->embedded_size = description->embedded_size;
	entry->file = file_key(&identity->id);
	entry->digest = identity->digest;
	entry->code_digest = identity_code_digests(identity);
	entry->flags = entry->zero = 0;
	description->warning.cause[sizeof(description->warning.cause) - 1] = '\0';
	return true;
}

bool reader_compile(const struct file *file, const struct file *debug_file,
		    const struct compile_options *options, const struct confinement *confinement,
		    byte_vec *bytes, struct deltac_error *err)
{
	return run(
		&(struct task){ *file, *debug_file, options, confinement, compile_and_encode, 0 },
		bytes, err);
}
