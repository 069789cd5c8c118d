/* Connects libarchive to streams, and notices the cuts that it takes for the end of an archive. */
#include "archive/reader.h"

#include <archive.h>
#include <archive_entry.h>
#include <locale.h>
#include <string.h>

#include "archive/zip.h"
#include "base/cursor.h"
#include "base/lazy.h"

#define TAR_BLOCK_BYTES 512
#define LZ4_LEGACY_MAGIC 0x184c2102
/* A chunk of 8 MiB that does not compress. */
#define LZ4_LEGACY_MAX_CHUNK ((8U << 20) + (8U << 20) / 255 + 16)

#define ARCHIVE_FUNCTIONS(X)                        \
	X(archive_entry_filetype)                   \
	X(archive_entry_hardlink)                   \
	X(archive_entry_ino64)                      \
	X(archive_entry_nlink)                      \
	X(archive_entry_pathname)                   \
	X(archive_entry_size)                       \
	X(archive_entry_size_is_set)                \
	X(archive_entry_sparse_count)               \
	X(archive_errno)                            \
	X(archive_error_string)                     \
	X(archive_filter_bytes)                     \
	X(archive_read_append_filter)               \
	X(archive_read_data_block)                  \
	X(archive_read_free)                        \
	X(archive_read_header_position)             \
	X(archive_read_new)                         \
	X(archive_read_next_header)                 \
	X(archive_read_open2)                       \
	X(archive_read_set_options)                 \
	X(archive_read_set_seek_callback)           \
	X(archive_read_support_filter_compress)     \
	X(archive_read_support_format_ar)           \
	X(archive_read_support_format_cpio)         \
	X(archive_read_support_format_raw)          \
	X(archive_read_support_format_tar)          \
	X(archive_read_support_format_zip_seekable) \
	X(archive_read_support_format_zip_streamable)
LAZY_LIBRARY(la, "libarchive.so.13", ARCHIVE_FUNCTIONS);

static const struct {
	const char *name;
	int filter;
} kinds[] = {
	[CONTENT_TAR] = { "tar", 0 },
	[CONTENT_CPIO] = { "cpio", 0 },
	[CONTENT_ZIP] = { "zip", 0 },
	[CONTENT_DEB] = { "ar", 0 },
	[CONTENT_BZIP2] = { "bzip2", ARCHIVE_FILTER_BZIP2 },
	[CONTENT_COMPRESS] = { "compress", ARCHIVE_FILTER_COMPRESS },
	[CONTENT_LZ4] = { "lz4", ARCHIVE_FILTER_LZ4 },
	[CONTENT_LZIP] = { "lzip", ARCHIVE_FILTER_LZIP },
	[CONTENT_LZMA] = { "lzma", ARCHIVE_FILTER_LZMA },
	[CONTENT_LZOP] = { "lzop", ARCHIVE_FILTER_LZOP },
};

static uint8_t zeros[64U << 10];

static bool mark_failed(struct reader *reader)
{
	reader->data.has_failed = true;
	return false;
}

static bool fail_as_cut(struct reader *reader)
{
	if (!reader->source->has_failed)
		error_set(&reader->data.flow->err, DELTAC_TRUNCATED, 0,
			  "cut short inside its %s data", kinds[reader->content].name);
	return mark_failed(reader);
}

static bool fail_in_library(struct reader *reader)
{
	const char *cause = la.archive_error_string(reader->archive) ?: "unknown cause";
	struct deltac_error *err = &reader->data.flow->err;

	if (reader->source->has_failed || reader->was_starved)
		return fail_as_cut(reader);
	if (la.archive_errno(reader->archive) == ENOMEM)
		error_set(err, DELTAC_SYSTEM, ENOMEM, "out of memory");
	else
		error_set(err, DELTAC_CORRUPT, 0, "damaged or unsupported %s data: %.*s",
			  kinds[reader->content].name, (int)strcspn(cause, "\n"), cause);
	return mark_failed(reader);
}

/* 0 if there are fewer than 4 bytes. */
static uint32_t peek_u32(struct stream *source)
{
	struct cursor c;

	stream_peek(source, sizeof(uint32_t));
	c = cursor_over(source->at, source->len);
	return cursor_u32(&c);
}

/*
 * The legacy format of lz4, which the kernel reads, is chunks with their sizes and has no end mark.
 * libarchive would take padding or gzip data after it for a chunk, so it is given only true ones.
 */
static size_t take_legacy_lz4(struct reader *reader)
{
	struct stream *source = reader->source;
	size_t size;

	if (!reader->chunk_left) {
		uint32_t word = peek_u32(source);

		if (word == LZ4_LEGACY_MAGIC)
			reader->chunk_left = sizeof(word);
		else if (word && word <= LZ4_LEGACY_MAX_CHUNK &&
			 sniff(source->at, sizeof(word)) != CONTENT_GZIP)
			reader->chunk_left = sizeof(word) + word;
	}
	size = MIN(source->len, reader->chunk_left);
	reader->chunk_left -= size;
	return size;
}

static void note_given(struct reader *reader, const uint8_t *block, size_t size)
{
	size_t fresh = MIN(size, sizeof(reader->last)), old = sizeof(reader->last) - fresh;

	reader->given = block;
	reader->given_size = size;
	reader->given_end += (int64_t)size;
	memcpy(reader->before, reader->last, sizeof(reader->last));
	memcpy(reader->last, reader->before + fresh, old);
	if (fresh)
		memcpy(reader->last + old, block + size - fresh, fresh);
}

static la_ssize_t give(struct archive *archive, void *context, const void **block)
{
	struct reader *reader = context;
	struct stream *source = reader->source;
	size_t size;

	(void)archive;
	if (!stream_peek(source, 1))
		return ARCHIVE_FATAL;
	size = reader->is_legacy_lz4 ? take_legacy_lz4(reader) : source->len;
	*block = source->at;
	note_given(reader, source->at, size);
	stream_skip(source, size);
	reader->was_starved = !size;
	return (la_ssize_t)size;
}

static la_int64_t seek(struct archive *archive, void *context, la_int64_t offset, int whence)
{
	struct reader *reader = context;

	(void)archive;
	reader->was_starved = false;
	return reader->source->seek(reader->source, offset, whence);
}

static la_int64_t skip(struct archive *archive, void *context, la_int64_t size)
{
	int64_t from = seek(archive, context, 0, SEEK_CUR);
	int64_t skipped = seek(archive, context, size, SEEK_CUR) - from;

	((struct reader *)context)->given_end += skipped;
	return skipped;
}

/* Returns to the source what libarchive has got and not used. */
static bool give_back(struct reader *reader)
{
	/* Its lz4 filter uses up the 4 bytes in which it finds no further magic number. */
	uint64_t unused = reader->given_end - la.archive_filter_bytes(reader->archive, -1) +
			  (reader->content == CONTENT_LZ4 && !reader->was_starved ? 4 : 0);
	size_t in_block = MIN(unused, reader->given_size), earlier = unused - in_block;
	struct stream *source = reader->source;

	if (source->has_failed || earlier > sizeof(reader->before))
		return fail_as_cut(reader);
	if (in_block) {
		source->at = reader->given + reader->given_size - in_block;
		source->len += in_block;
	}
	return !earlier ||
	       stream_unread(source, reader->before + sizeof(reader->before) - earlier, earlier);
}

static bool hold_next_block(struct reader *reader)
{
	const void *block;
	la_int64_t at = reader->data_at;
	int status;

	do
		status = la.archive_read_data_block(reader->archive, &block, &reader->held_size,
						    &at);
	while (status == ARCHIVE_OK && !reader->held_size);
	reader->held = block;
	reader->held_at = at;
	if (status == ARCHIVE_EOF) {
		reader->held_size = 0;
		reader->held_at = reader->entry.is_sparse ? reader->entry.size : reader->data_at;
	}
	if (status == ARCHIVE_EOF && content_is_filter(reader->content))
		return give_back(reader);
	/* A zip's bad CRC is only a warning to libarchive. */
	return status == ARCHIVE_OK || status == ARCHIVE_EOF || fail_in_library(reader);
}

static bool fill(struct stream *data)
{
	struct reader *reader = (struct reader *)data;
	bool is_hole;

	if (!reader->held_size && reader->held_at <= reader->data_at && !hold_next_block(reader))
		return false;
	is_hole = reader->entry.is_sparse && reader->held_at > reader->data_at;
	if (is_hole) {
		data->at = zeros;
		data->len = MIN((uint64_t)(reader->held_at - reader->data_at), sizeof(zeros));
	} else {
		data->at = reader->held;
		data->len = reader->held_size;
		reader->held_size = 0;
		reader->held_at = 0;
	}
	reader->data_at += (int64_t)data->len;
	return !(is_hole || reader->content == CONTENT_ZIP || content_is_filter(reader->content)) ||
	       stream_count(data);
}

static bool choose_format(struct reader *reader)
{
	struct archive *archive = reader->archive;

	switch (reader->content) {
	case CONTENT_TAR:
		/* An .apk is several tars in a row, and zeros in mid-archive must not pass for its
		 * end. */
		return la.archive_read_support_format_tar(archive) == ARCHIVE_OK &&
		       la.archive_read_set_options(archive, "read_concatenated_archives") ==
			       ARCHIVE_OK;
	case CONTENT_CPIO:
		return la.archive_read_support_format_cpio(archive) == ARCHIVE_OK;
	case CONTENT_DEB:
		return la.archive_read_support_format_ar(archive) == ARCHIVE_OK;
	case CONTENT_ZIP:
		if (!reader->is_seeking)
			return la.archive_read_support_format_zip_streamable(archive) == ARCHIVE_OK;
		return la.archive_read_support_format_zip_seekable(archive) == ARCHIVE_OK &&
		       la.archive_read_set_seek_callback(archive, seek) == ARCHIVE_OK;
	default:
		break;
	}
	if (la.archive_read_support_format_raw(archive) != ARCHIVE_OK)
		return false;
	/* This filter reads as it is set up, and so crashes if it is appended before the open. */
	if (reader->content == CONTENT_COMPRESS)
		return la.archive_read_support_filter_compress(archive) == ARCHIVE_OK;
	/* ARCHIVE_WARN means that libarchive would run a program. */
	return la.archive_read_append_filter(archive, kinds[reader->content].filter) == ARCHIVE_OK;
}

bool reader_open(struct reader *reader, struct stream *source, enum content content)
{
	struct deltac_error *err = &source->flow->err;
	const char *name = kinds[content].name;

	*reader = (struct reader){
		.data = { .fill = fill, .flow = source->flow },
		.source = source,
		.content = content,
		.is_seeking = content == CONTENT_ZIP && zip_is_whole_stream(source),
		.is_legacy_lz4 = content == CONTENT_LZ4 && peek_u32(source) == LZ4_LEGACY_MAGIC,
	};
	if (!lazy_open(&la_library, err) ||
	    !((reader->archive = la.archive_read_new()) || fail_memory(err)))
		return mark_failed(reader);
	if (!choose_format(reader)) {
		error_set(
			err, DELTAC_UNSUITABLE, 0,
			"this libarchive cannot read %s by itself: decompress it into `deltac build -`",
			name);
		return mark_failed(reader);
	}
	if (la.archive_read_open2(reader->archive, reader, NULL, give, source->seek ? skip : NULL,
				  NULL) != ARCHIVE_OK)
		return fail_in_library(reader);
	if (content_is_filter(content))
		reader->data.has_ended = !reader_next(reader);
	return !reader->data.has_failed;
}

void reader_close(struct reader *reader)
{
	if (reader->archive)
		la.archive_read_free(reader->archive);
	vec_free(&reader->data.joined);
}

static bool ends_properly(struct reader *reader)
{
	const struct flow *flow = reader->data.flow;
	int64_t end = la.archive_filter_bytes(reader->archive, 0);

	if (reader->content == CONTENT_ZIP)
		return reader->is_seeking ? reader->source->seek(reader->source, 0, SEEK_END) >= 0
					  : give_back(reader) && zip_skip_directory(reader->source);
	if (!give_back(reader))
		return false;
	/*
	 * Some tools leave out the zeros that end a tar. That is accepted where a compression or
	 * another archive shows that nothing is missing.
	 */
	if (reader->content == CONTENT_TAR && reader->source == flow->input)
		return end - la.archive_read_header_position(reader->archive) >= TAR_BLOCK_BYTES;
	return !reader->source->has_failed;
}

static locale_t utf8;

static void find_utf8(void)
{
	utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
}

/* libarchive converts names to the locale's encoding, and drops those that it cannot. */
static int read_header(struct reader *reader)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	struct archive_entry *entry;
	locale_t usual;
	int status;

	pthread_once(&once, find_utf8);
	usual = uselocale(utf8);
	status = la.archive_read_next_header(reader->archive, &entry);
	/* Warnings are about names and attributes, and leave the data readable. */
	if (status == ARCHIVE_OK || status == ARCHIVE_WARN) {
		const char *link = la.archive_entry_hardlink(entry);

		status = ARCHIVE_OK;
		reader->entry = (struct entry){
			.name = la.archive_entry_pathname(entry) ?: "(unreadable name)",
			.link = link,
			/* In an ar, the mode need not say so. */
			.is_file = link || reader->content == CONTENT_DEB ||
				   la.archive_entry_filetype(entry) == AE_IFREG,
			.is_sparse = la.archive_entry_sparse_count(entry) > 0,
			.size = link || la.archive_entry_size_is_set(entry)
					? la.archive_entry_size(entry)
					: -1,
			.inode =
				reader->content == CONTENT_CPIO && la.archive_entry_nlink(entry) > 1
					? la.archive_entry_ino64(entry)
					: -1,
		};
	}
	uselocale(usual);
	return status;
}

bool reader_next(struct reader *reader)
{
	int status;

	if (reader->data.has_failed)
		return false;
	reader->data.len = reader->held_size = 0;
	reader->data.has_ended = false;
	reader->held_at = reader->data_at = 0;
	status = read_header(reader);
	if (status == ARCHIVE_EOF && !ends_properly(reader))
		return fail_as_cut(reader);
	return status == ARCHIVE_OK || (status != ARCHIVE_EOF && fail_in_library(reader));
}
