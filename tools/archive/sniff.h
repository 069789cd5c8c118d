/* Tells what a file or member holds, from its first bytes and its name. It needs no libarchive. */
#ifndef ARCHIVE_SNIFF_H
#define ARCHIVE_SNIFF_H

#include "base/file.h"

#define SNIFF_BYTES 512
/* Enough to tell one compression from another. */
#define SNIFF_MAGIC_BYTES 8
/* An executable jar begins with a shell script, and a jmod with four bytes of its own. */
#define SNIFF_ZIP_PREFIX_BYTES (32U << 10)
/* Enough for that, and for the magic numbers of file systems. */
#define SNIFF_LONG_BYTES (33U << 10)

enum content {
	CONTENT_OTHER,
	CONTENT_ELF,
	/* Archives, which have members. */
	CONTENT_TAR,
	CONTENT_CPIO,
	CONTENT_ZIP,
	CONTENT_DEB,
	/* Filters, which wrap one stream. An RPM package is headers before a compressed cpio. */
	CONTENT_RPM,
	CONTENT_GZIP,
	CONTENT_BZIP2,
	CONTENT_COMPRESS,
	CONTENT_LZ4,
	CONTENT_LZIP,
	CONTENT_LZMA,
	CONTENT_LZOP,
	CONTENT_XZ,
	CONTENT_ZSTD,
};

static inline bool content_is_filter(enum content content)
{
	return content >= CONTENT_RPM;
}

/* `head` has SNIFF_BYTES or more, or all that there is. */
enum content sniff(const uint8_t *head, size_t size);

/* Names an archive or image that deltac cannot read, as in "a squashfs image"; or is NULL. */
const char *sniff_unsupported(const uint8_t *head, size_t size);

/* True for a zip after a #! line, as Python's zipapp and pex write it. */
bool sniff_zipapp(const uint8_t *head, size_t size);
/* Where the first member of a zip begins in `head`, or NULL. */
const uint8_t *sniff_zip_start(const uint8_t *head, size_t size);

/* Without the "./" that an archive may put in front. */
const char *plain_path(const char *path);

/* These look at the name's suffix, such as .tar.xz or .whl. */
bool name_is_of_archive(const char *name);
bool name_is_of_zip(const char *name);
/* As ls.1.gz or ext4.ko.xz: one compressed file, and no archive. */
bool name_is_of_compressed_file(const char *name);
/* As an image's layers are named: by their digest, or layer.tar. */
bool name_is_of_layer(const char *name);
/* The hex digits in blobs/ALGORITHM/DIGEST, as OCI images name their parts; or NULL. */
const char *digest_in_name(const char *name);
bool name_is_of_debug_package(const char *name);

/*
 * True if the file should be read as an archive. It decompresses nothing, so a compressed file
 * counts only if the user named it, or if its name suits an archive.
 */
bool file_is_archive(const struct file *file, bool was_named);

/* Warns if this is an ELF file with an archive or image after it, as an AppImage is. */
void warn_of_payload(const struct file *file, warning_sink *warn);
/* If it is a script with an archive after it, as installers are, makes the error say so. */
void explain_installer(const struct file *file, struct deltac_error *err);

#endif
