/*
 * visit() takes a stream of unknown content: it copies an ELF file, puts a filter's decompressor
 * on top and visits that, or visits each member of an archive. The limits bound the recursion.
 */
#include "archive/walk.h"

#include <string.h>
#include <sys/mman.h>

#include "archive/decompress.h"
#include "archive/manifest.h"
#include "archive/reader.h"
#include "archive/rpm.h"
#include "base/hash.h"
#include "base/intern.h"

/* `bootconfig -a` appends the kernel's settings to an initramfs, and ends them with this. */
#define BOOTCONFIG_MAGIC "#BOOTCONFIG\n"
#define BOOTCONFIG_BYTES (64U << 10)

struct walk {
	struct visitor *visitor;
	struct flow flow;
	struct place place;
	size_t elf_count;
	unsigned int open_checks; /* the streams under way whose checksum is still to come */
	bool is_stopped;
};

/* What is known of a stream before its content is. */
struct item {
	struct stream *stream;
	const char *name;
	int64_t size;	      /* or -1 */
	unsigned int filters; /* how many have been taken off */
	bool is_payload;      /* if it is an archive, its members are files to install */
	bool is_installed;    /* it is such a file, or lies inside one */
	bool is_zip_member;
	bool must_be_archive;
	const char *digest; /* of a blob of an OCI image, until it is being hashed; else NULL */

	/* Set by the visit. */
	enum content content;
	bool was_archive, was_elf;
	bool was_unknown; /* a filter gave data that is neither */
};

/* One archive that is being read. */
struct level {
	struct reader reader;
	struct item *item;
	struct intern names; /* the hashes of its ELF files' names, for hard links */
	u64_vec ordinals;    /* by the number of a name */
	/* A cpio puts the data with the last name of a file. These are the names before it. */
	string_vec early_names;
	int64_t early_inode;
	bool has_data_tar;
	struct listing listing;
};

static bool visit(struct walk *w, struct item *item);

static bool go_on(struct walk *w, bool is_wanted)
{
	w->is_stopped |= !is_wanted;
	return is_wanted;
}

static void give_verdict(struct walk *w, size_t first, bool is_intact)
{
	if (w->visitor->verdict && first < w->elf_count && (!is_intact || !w->open_checks))
		w->visitor->verdict(w->visitor, first, is_intact);
}

/* Passes the error to the visitor, as that of the current place. False if the walk is to end. */
static bool report_fault(struct walk *w, bool may_be_harmless)
{
	const struct deltac_error *err = &w->flow.err;

	return !w->visitor->fault ||
	       go_on(w, w->visitor->fault(w->visitor, &w->place, err,
					  may_be_harmless && err->code != DELTAC_TOO_LARGE &&
						  err->code != DELTAC_SYSTEM));
}

static bool check_size(struct walk *w, int64_t size)
{
	return size <= (int64_t)LIMIT_MEMBER_BYTES ||
	       fail(&w->flow.err, DELTAC_TOO_LARGE, "it is past the limit of %llu GiB for a member",
		    LIMIT_MEMBER_BYTES >> 30);
}

/* Blocks of zeros are left as holes, which take no memory. */
static bool copy_to(struct walk *w, struct stream *stream, int fd)
{
	int64_t size = 0;

	while (stream_peek(stream, 1) && stream->len) {
		bool is_zeros =
			!*stream->at && !memcmp(stream->at, stream->at + 1, stream->len - 1);

		size += (int64_t)stream->len;
		if (!check_size(w, size))
			return false;
		if (is_zeros ? lseek(fd, size, SEEK_SET) < 0
			     : !write_all(fd, stream->at, stream->len))
			return fail_errno(&w->flow.err, "cannot copy");
		stream->len = 0;
	}
	return !stream->has_failed &&
	       (ftruncate(fd, size) == 0 || fail_errno(&w->flow.err, "cannot copy"));
}

static bool visit_elf(struct walk *w, struct item *item)
{
	struct visitor *visitor = w->visitor;
	scoped_fd int fd = -1;

	item->was_elf = true;
	w->place.ordinal = w->elf_count++;
	if (visitor->wants && !visitor->wants(visitor, w->place.ordinal))
		return true;
	if (!check_size(w, item->size))
		return false;
	fd = memfd_create("deltac", MFD_CLOEXEC);
	if (fd < 0)
		return fail_errno(&w->flow.err, "cannot copy");
	return copy_to(w, item->stream, fd) &&
	       go_on(w, visitor->elf(visitor, &w->place, take_fd(&fd), !w->open_checks));
}

/* Visits a stream that ends in a checksum, which decides the fate of the ELF files in it. */
static bool visit_checked(struct walk *w, struct item *item,
			  bool (*how)(struct walk *, struct item *))
{
	size_t first = w->elf_count;
	bool ok;

	w->open_checks++;
	ok = how(w, item);
	/* The name counts too: damage can garble the first bytes, and only the sum then tells. */
	if (ok && (item->was_archive || item->was_elf || name_is_of_archive(item->name)))
		ok = stream_drain(item->stream);
	w->open_checks--;
	give_verdict(w, first, ok);
	return ok;
}

/* Only the one that the content calls for is opened. */
struct filter {
	struct decompressor decompressor;
	struct hashed_stream rpm;
	struct reader reader;
};

static struct stream *filter_open(struct filter *filter, struct stream *source,
				  enum content content, unsigned int threads)
{
	if (decompressor_reads(content))
		return decompressor_open(&filter->decompressor, source, content, threads)
			       ? &filter->decompressor.stream
			       : NULL;
	if (content == CONTENT_RPM)
		return rpm_payload_open(&filter->rpm, source) ? &filter->rpm.stream : NULL;
	return reader_open(&filter->reader, source, content) ? &filter->reader.data : NULL;
}

static void filter_close(struct filter *filter)
{
	decompressor_close(&filter->decompressor);
	hashed_stream_close(&filter->rpm);
	reader_close(&filter->reader);
}

static bool visit_filtered(struct walk *w, struct item *item)
{
	scoped(filter_close) struct filter filter = { 0 };
	struct item inner = *item;
	bool ok, is_empty;

	inner.size = -1;
	inner.is_zip_member = inner.was_archive = inner.was_elf = inner.was_unknown = false;
	if (item->content == CONTENT_RPM)
		inner.is_payload = inner.must_be_archive = true;
	if (++inner.filters > LIMIT_ARCHIVE_FILTERS)
		return fail(&w->flow.err, DELTAC_TOO_LARGE,
			    "past the limit of %u nested compressions", LIMIT_ARCHIVE_FILTERS);
	inner.stream = filter_open(&filter, item->stream, item->content, w->visitor->threads);
	ok = inner.stream && stream_peek(inner.stream, 1);
	/* Skippable frames before lz4 data, for one, are a part without data. */
	is_empty = ok && !inner.stream->len && (item->stream->len || !inner.must_be_archive);
	ok = ok && (is_empty || visit_checked(w, &inner, visit));
	item->was_unknown = !is_empty && !inner.was_archive && !inner.was_elf;
	item->was_archive |= inner.was_archive || inner.must_be_archive;
	item->was_elf |= inner.was_elf;
	/* Any file may begin with a short magic number by chance. */
	return ok || (w->place.depth && !item->was_archive && !item->stream->has_failed &&
		      w->flow.err.code != DELTAC_SYSTEM && w->flow.err.code != DELTAC_TOO_LARGE &&
		      !name_is_of_archive(item->name) && !name_is_of_layer(item->name));
}

static uint64_t hash_path(const char *path)
{
	path = plain_path(path);
	return XXH3_64bits(path, strlen(path));
}

static bool report_link(struct walk *w, const char *name, size_t ordinal)
{
	w->place.paths[w->place.depth - 1] = plain_path(name);
	w->place.ordinal = ordinal;
	return !w->visitor->link || go_on(w, w->visitor->link(w->visitor, &w->place));
}

static bool note_elf(struct walk *w, struct level *level)
{
	const struct entry *entry = &level->reader.entry;
	uint32_t number = intern_add(&level->names, &(uint64_t){ hash_path(entry->name) });
	size_t ordinal = w->elf_count - 1;

	if (number == INTERN_NONE || !vec_reserve(&level->ordinals, 1))
		return fail_memory(&w->flow.err);
	level->ordinals.at[number] = ordinal;
	level->ordinals.len = level->names.count;
	for (size_t i = 0; entry->inode == level->early_inode && i < level->early_names.len; i++) {
		w->visitor->other_files--;
		if (!report_link(w, level->early_names.at[i], ordinal))
			return false;
	}
	strings_free(&level->early_names);
	return true;
}

static bool visit_empty(struct walk *w, struct level *level)
{
	const struct entry *entry = &level->reader.entry;
	uint32_t number =
		entry->link ? intern_find(&level->names, &(uint64_t){ hash_path(entry->link) })
			    : INTERN_NONE;

	if (number != INTERN_NONE)
		return report_link(w, entry->name, level->ordinals.at[number]);
	w->visitor->other_files++;
	if (entry->inode != level->early_inode)
		strings_free(&level->early_names);
	level->early_inode = entry->inode;
	return entry->inode < 0 || level->early_names.len >= LIMIT_MEMBERS ||
	       strnlen(entry->name, PATH_MAX) == PATH_MAX ||
	       strings_add(&level->early_names, entry->name) || fail_memory(&w->flow.err);
}

static bool starts_with(const char *text, const char *start)
{
	return strncmp(text, start, strlen(start)) == 0;
}

static struct item item_of_entry(struct level *level)
{
	const struct reader *reader = &level->reader;
	const char *name = plain_path(reader->entry.name);
	bool is_deb_data = reader->content == CONTENT_DEB && starts_with(name, "data.tar");
	bool is_conda_data = reader->content == CONTENT_ZIP && name_is_of_archive(name) &&
			     (starts_with(name, "pkg-") || starts_with(name, "info-"));
	bool is_installed;

	level->has_data_tar |= is_deb_data;
	/* The packages of Alpine and Arch are plain tars, which begin with this. */
	level->item->is_payload |= strcmp(name, ".PKGINFO") == 0;
	is_installed = level->item->is_installed || level->item->is_payload;
	return (struct item){
		.stream = &level->reader.data,
		.name = name,
		.size = reader->entry.size,
		.is_payload = is_deb_data || is_conda_data || name_is_of_layer(name),
		.is_installed = is_installed,
		.digest = is_installed ? NULL : digest_in_name(name),
		.is_zip_member = reader->content == CONTENT_ZIP,
		.must_be_archive =
			is_deb_data || is_conda_data || strcmp(basename(name), "layer.tar") == 0,
	};
}

/* False only for what ends the whole level. A member's own failure goes to the visitor. */
static bool visit_entry(struct walk *w, struct level *level)
{
	const struct entry *entry = &level->reader.entry;
	struct visitor *visitor = w->visitor;
	struct item item = item_of_entry(level);
	bool ok;

	w->place.paths[w->place.depth - 1] = item.name;
	if (!entry->size && !item.must_be_archive && (!item.digest || entry->link))
		return visit_empty(w, level);
	/* Even passing over it would mean decompressing it. */
	if (w->flow.input->seek && (w->open_checks || item.is_zip_member) && !entry->is_sparse &&
	    !flow_allows(&w->flow, MAX(entry->size, 0)))
		return false;
	ok = visit(w, &item);
	if (w->is_stopped || w->flow.is_over_limit || item.stream->has_failed)
		return false;
	if (ok && item.was_elf && !note_elf(w, level))
		return false;
	if (ok && !item.was_elf && !item.was_archive)
		visitor->other_files++;
	if (!ok && !report_fault(w, item.is_installed))
		return false;
	/* Only the CRC shows that a member which is no ELF file was none before. */
	return !item.is_zip_member || stream_drain(item.stream);
}

/* What a package or a layer installs is no part of an image. */
static bool list_entry(struct walk *w, struct level *level)
{
	struct reader *reader = &level->reader;

	return level->item->is_installed || level->item->is_payload ||
	       listing_add(&level->listing, plain_path(reader->entry.name),
			   reader->entry.is_file && reader->entry.size ? &reader->data : NULL,
			   &w->flow.err);
}

static void level_close(struct level *level)
{
	reader_close(&level->reader);
	intern_free(&level->names);
	vec_free(&level->ordinals);
	strings_free(&level->early_names);
	listing_free(&level->listing);
}

static bool visit_archive(struct walk *w, struct item *item)
{
	scoped(level_close) struct level level = { .item = item,
						   .names = INTERN_OF(uint64_t),
						   .listing = LISTING_EMPTY };
	bool ok;

	item->was_archive = true;
	if (w->place.depth == LIMIT_ARCHIVE_NESTING)
		return fail(&w->flow.err, DELTAC_TOO_LARGE, "past the limit of %u nested archives",
			    LIMIT_ARCHIVE_NESTING);
	w->place.depth++;
	ok = reader_open(&level.reader, item->stream, item->content);
	while (ok && reader_next(&level.reader))
		ok = list_entry(w, &level) &&
		     (!level.reader.entry.is_file || visit_entry(w, &level));
	w->place.depth--;
	if (!ok || level.reader.data.has_failed)
		return false;
	if (!image_check_listing(&level.listing, &w->flow.err) && !report_fault(w, false))
		return false;
	/* An ar archive has nothing to mark its end. */
	return item->content != CONTENT_DEB || level.has_data_tar ||
	       fail(&w->flow.err, DELTAC_TRUNCATED, "cut short: it has no data.tar");
}

static bool is_empty_tar(const struct stream *stream)
{
	return stream->len >= SNIFF_BYTES && !*stream->at &&
	       memcmp(stream->at, stream->at + 1, SNIFF_BYTES - 1) == 0;
}

/* Of a member only the first bytes count, however many are ready. */
static const char *unsupported_format(const struct walk *w, const struct stream *stream)
{
	return sniff_unsupported(stream->at,
				 MIN(stream->len, w->place.depth ? SNIFF_BYTES : SNIFF_LONG_BYTES));
}

/* Sets what to take the stream for. A zip's prefix is passed over. */
static bool classify(const struct walk *w, const struct item *item, enum content *content)
{
	struct stream *stream = item->stream;
	bool is_member = w->place.depth;
	const uint8_t *start;

	if (!stream_peek(stream, SNIFF_BYTES))
		return false;
	*content = sniff(stream->at, stream->len);
	if (*content == CONTENT_ELF && is_member && item->must_be_archive)
		*content = CONTENT_OTHER;
	/* A system has thousands of compressed manual pages. */
	if (content_is_filter(*content) && is_member && name_is_of_compressed_file(item->name) &&
	    (item->is_installed || strstr(item->name, "share/")))
		*content = CONTENT_OTHER;
	if (*content != CONTENT_OTHER)
		return true;
	if (!is_member && !stream_peek(stream, SNIFF_LONG_BYTES))
		return false;
	if (unsupported_format(w, stream))
		return true;
	if (is_empty_tar(stream) &&
	    (item->must_be_archive ||
	     (!is_member && (item->filters || !stream->seek || name_is_of_archive(item->name) ||
			     name_is_of_layer(item->name)))))
		*content = CONTENT_TAR;
	if (*content)
		return true;
	if (is_member && (item->filters ||
			  !(name_is_of_zip(item->name) || sniff_zipapp(stream->at, stream->len))))
		return true;
	if (!stream_peek(stream, SNIFF_ZIP_PREFIX_BYTES))
		return false;
	start = sniff_zip_start(stream->at, stream->len);
	if (start) {
		stream_skip(stream, start - stream->at);
		*content = CONTENT_ZIP;
	}
	return true;
}

static bool is_bootconfig(struct stream *stream)
{
	size_t size = strlen(BOOTCONFIG_MAGIC);

	return stream_peek(stream, BOOTCONFIG_BYTES) && stream->len >= size &&
	       stream->len < BOOTCONFIG_BYTES &&
	       memcmp(stream->at + stream->len - size, BOOTCONFIG_MAGIC, size) == 0;
}

/* Any number of archives and compressions may follow each other, as in an initramfs. */
static bool visit_container(struct walk *w, struct item *item)
{
	struct stream *stream = item->stream;

	do {
		if (!(content_is_filter(item->content) ? visit_filtered : visit_archive)(w, item))
			return false;
		if (item->was_unknown)
			break;
		if (!stream_skip_zeros(stream) || !stream_peek(stream, SNIFF_BYTES))
			return false;
		item->content = sniff(stream->at, stream->len);
	} while (item->content > CONTENT_ELF);
	if (!(item->was_archive || item->was_elf) ||
	    (!item->was_unknown && (!stream->len || is_bootconfig(stream))))
		return true;
	if (stream->has_failed)
		return false;
	error_set(&w->flow.err, DELTAC_CORRUPT, 0,
		  "what follows the end of its archive is damaged, or in an unknown format");
	return report_fault(w, item->is_installed);
}

/* Among other members, such a one is only skipped. */
static bool visit_unsupported(struct walk *w, struct item *item, const char *format)
{
	item->was_archive = true;
	error_set(&w->flow.err, DELTAC_UNSUITABLE, 0,
		  "it is %s, which deltac does not read: unpack or mount it, and build that folder",
		  format);
	return w->place.depth && !item->must_be_archive && report_fault(w, !item->is_payload);
}

/* Unpacking the archive would not make an ELF file of it. */
static bool visit_compressed_elf(struct walk *w, struct item *item)
{
	item->was_archive = true;
	error_set(&w->flow.err, DELTAC_UNSUITABLE, 0,
		  "it is a compressed ELF file: decompress it, and build that");
	return report_fault(w, true);
}

/* Only the digest shows damage in a layer that is not compressed, or has lost its magic number. */
static bool visit_hashed(struct walk *w, struct item *item)
{
	scoped(hashed_stream_close) struct hashed_stream hashed;
	struct item inner = *item;
	bool ok;

	hashed_stream_open(&hashed, item->stream, item->digest, "its name");
	inner.stream = &hashed.stream;
	inner.digest = NULL;
	ok = visit_checked(w, &inner, visit) && stream_drain(inner.stream);
	item->was_archive = inner.was_archive;
	item->was_elf = inner.was_elf;
	return ok;
}

static bool visit(struct walk *w, struct item *item)
{
	const char *format;

	if (item->digest)
		return visit_hashed(w, item);
	if (!classify(w, item, &item->content))
		return false;
	if (item->content == CONTENT_ELF && w->place.depth && item->filters)
		return visit_compressed_elf(w, item);
	if (item->content == CONTENT_ELF)
		return visit_elf(w, item);
	if (item->content != CONTENT_OTHER)
		return item->is_zip_member ? visit_checked(w, item, visit_container)
					   : visit_container(w, item);
	format = unsupported_format(w, item->stream);
	if (format)
		return visit_unsupported(w, item, format);
	if (item->must_be_archive)
		return item->stream->len < SNIFF_BYTES
			       ? fail(&w->flow.err, DELTAC_TRUNCATED,
				      "cut short before its first file")
			       : fail(&w->flow.err, DELTAC_CORRUPT,
				      "damaged, or its files are in an unknown format");
	return true;
}

bool walk_archive(int fd, const char *name, struct visitor *visitor, struct deltac_error *err)
{
	struct walk w = { .visitor = visitor };
	scoped(fd_stream_close) struct fd_stream from = { 0 };
	struct item item = { .stream = &from.stream,
			     .name = name,
			     .size = -1,
			     .is_payload = name_is_of_layer(name),
			     .digest = digest_in_name(name) };

	if (!fd_stream_open(&from, fd, &w.flow) || !(visit(&w, &item) || w.is_stopped)) {
		*err = w.flow.err;
		return false;
	}
	return item.was_archive || item.was_elf || w.is_stopped ||
	       fail(err, DELTAC_WRONG_TYPE, "%snot an ELF file, nor an archive that deltac reads",
		    w.flow.packed ? "" : "empty, ");
}
