/* Magic numbers, and the names that archives go by. */
#include "archive/sniff.h"

#include <elf.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define TAR_CHECKSUM_AT 148
#define TAR_CHECKSUM_BYTES 8
#define MAX_SCRIPT_BYTES (1U << 20)
#define TAR_MAGIC_AT 257
#define ZIP_MAGIC "PK\3\4"

#define MAGIC(content, bytes)                     \
	{                                         \
		content, sizeof(bytes) - 1, bytes \
	}

static const struct magic {
	enum content content;
	size_t size;
	const char *bytes;
} magics[] = {
	MAGIC(CONTENT_ELF, ELFMAG),
	MAGIC(CONTENT_ZIP, ZIP_MAGIC),
	/* Other ar archives are static libraries, whose members are never run as they are. */
	MAGIC(CONTENT_DEB, "!<arch>\ndebian-binary"),
	MAGIC(CONTENT_CPIO, "070701"),
	MAGIC(CONTENT_CPIO, "070702"),
	MAGIC(CONTENT_CPIO, "070707"),
	MAGIC(CONTENT_RPM, "\xed\xab\xee\xdb"),
	MAGIC(CONTENT_GZIP, "\x1f\x8b\x08"),
	MAGIC(CONTENT_BZIP2, "BZh"),
	MAGIC(CONTENT_COMPRESS, "\x1f\x9d"),
	MAGIC(CONTENT_LZ4, "\x04\x22\x4d\x18"),
	MAGIC(CONTENT_LZ4, "\x02\x21\x4c\x18"),
	MAGIC(CONTENT_LZIP, "LZIP"),
	MAGIC(CONTENT_LZMA, "\x5d\0\0"),
	MAGIC(CONTENT_LZOP, "\x89LZO"),
	MAGIC(CONTENT_XZ, "\xfd\x37zXZ"),
	MAGIC(CONTENT_ZSTD, "\x28\xb5\x2f\xfd"),
};

#define UNSUPPORTED(name, at, bytes)               \
	{                                          \
		name, at, sizeof(bytes) - 1, bytes \
	}

static const struct {
	const char *name;
	size_t at, size;
	const char *bytes;
} unsupported[] = {
	UNSUPPORTED("a squashfs image", 0, "hsqs"),
	UNSUPPORTED("a DwarFS image", 0, "DWARFS\2"),
	UNSUPPORTED("a cramfs image", 0, "\x45\x3d\xcd\x28"),
	UNSUPPORTED("an XFS image", 0, "XFSB\0"),
	UNSUPPORTED("an EROFS image", 1024, "\xe2\xe1\xf5\xe0"),
	UNSUPPORTED("an ext2, ext3 or ext4 image", 1080, "\x53\xef\1\0"),
	UNSUPPORTED("an ISO 9660 image", 32768, "\1CD001"),
	UNSUPPORTED("a disk image", 512, "EFI PART"),
	UNSUPPORTED("a qcow image", 0, "QFI\xfb"),
	UNSUPPORTED("a Singularity image", 32, "SIF_MAGIC"),
	UNSUPPORTED("a U-Boot image", 0, "\x27\x05\x19\x56"),
	UNSUPPORTED("a 7z archive", 0, "7z\xbc\xaf\x27\x1c"),
	UNSUPPORTED("a RAR archive", 0, "Rar!\x1a\7"),
	UNSUPPORTED("a xar archive", 0, "xar!\0"),
	UNSUPPORTED("a package of apk-tools 3", 0, "ADB.pckg"),
	UNSUPPORTED("a package of apk-tools 3", 0, "ADBd"),
	UNSUPPORTED("a package of apk-tools 3", 0, "ADBc"),
	UNSUPPORTED("RPM's own variant of cpio", 0, "07070X"),
};

/* A skippable frame has one of 16 magic numbers. lz4 shares them, and is found after the frame. */
static bool is_skippable_frame(const uint8_t *head, size_t size)
{
	return size >= 4 && (*head & 0xf0) == 0x50 && memcmp(head + 1, "\x2a\x4d\x18", 3) == 0;
}

/* The oldest format has no magic number, only the header's checksum. */
static bool is_tar_header(const uint8_t *head)
{
	unsigned long sum = 0;
	char stated[TAR_CHECKSUM_BYTES + 1] = "";

	if (memcmp(head + TAR_MAGIC_AT, "ustar", 5) == 0 &&
	    (head[TAR_MAGIC_AT + 5] == '\0' || memcmp(head + TAR_MAGIC_AT + 5, "  ", 3) == 0))
		return true;
	memcpy(stated, head + TAR_CHECKSUM_AT, TAR_CHECKSUM_BYTES);
	if (strspn(stated, " 01234567") < 6)
		return false;
	for (size_t i = 0; i < SNIFF_BYTES; i++)
		sum += i - TAR_CHECKSUM_AT < TAR_CHECKSUM_BYTES ? ' ' : head[i];
	return sum == strtoul(stated, NULL, 8);
}

enum content sniff(const uint8_t *head, size_t size)
{
	enum content content = is_skippable_frame(head, size) ? CONTENT_ZSTD : CONTENT_OTHER;

	for (size_t i = 0; i < ARRAY_LEN(magics) && !content; i++)
		if (size >= magics[i].size && memcmp(head, magics[i].bytes, magics[i].size) == 0)
			content = magics[i].content;
	/*
	 * A tar begins with a name, which may look like a magic number in ASCII. The others come
	 * first, since stored data can put a tar's header at any offset.
	 */
	if (content && content != CONTENT_CPIO && content != CONTENT_BZIP2 &&
	    content != CONTENT_LZIP)
		return content;
	return size >= SNIFF_BYTES && is_tar_header(head) ? CONTENT_TAR : content;
}

const char *sniff_unsupported(const uint8_t *head, size_t size)
{
	for (size_t i = 0; i < ARRAY_LEN(unsupported); i++)
		if (lies_within(unsupported[i].at, unsupported[i].size, size) &&
		    memcmp(head + unsupported[i].at, unsupported[i].bytes, unsupported[i].size) ==
			    0)
			return unsupported[i].name;
	return NULL;
}

static bool is_script(const uint8_t *head, size_t size)
{
	return size >= 2 && memcmp(head, "#!", 2) == 0;
}

bool sniff_zipapp(const uint8_t *head, size_t size)
{
	return is_script(head, size) && memmem(head, MIN(size, SNIFF_BYTES), "\n" ZIP_MAGIC, 5);
}

const uint8_t *sniff_zip_start(const uint8_t *head, size_t size)
{
	return size ? memmem(head, MIN(size, SNIFF_ZIP_PREFIX_BYTES), ZIP_MAGIC, 4) : NULL;
}

const char *plain_path(const char *path)
{
	while (path[0] == '.' && path[1] == '/')
		path += 2;
	return path;
}

/* `suffixes` has a space after each. */
static bool ends_in(const char *name, size_t length, const char *suffixes)
{
	for (const char *end; (end = strchr(suffixes, ' ')); suffixes = end + 1) {
		size_t size = end - suffixes;

		if (length >= size && strncasecmp(name + length - size, suffixes, size) == 0)
			return true;
	}
	return false;
}

/* The name's length without the suffix of a compression. */
static size_t stem_length(const char *name)
{
	size_t length = strlen(name);

	return ends_in(name, length, ".gz .xz .zst .bz2 .lz4 .lz .lzma .lzo .Z ")
		       ? (size_t)(strrchr(name, '.') - name)
		       : length;
}

bool name_is_of_zip(const char *name)
{
	return ends_in(name, strlen(name), ".zip .whl .egg .conda .jar .war .ear .jmod .pyz .pex ");
}

bool name_is_of_archive(const char *name)
{
	return name_is_of_zip(name) ||
	       ends_in(name, stem_length(name),
		       ".tar .tgz .tbz .tbz2 .txz .tlz .tzst .cpio .deb .ddeb .udeb .rpm .apk ");
}

bool name_is_of_compressed_file(const char *name)
{
	return name[stem_length(name)] && !name_is_of_archive(name);
}

bool name_is_of_layer(const char *name)
{
	const char *last = basename(name);

	return strspn(last, "0123456789abcdef") >= 64 || strcmp(last, "layer.tar") == 0;
}

const char *digest_in_name(const char *name)
{
	const char *last = basename(name);
	size_t digits = strspn(last, "0123456789abcdef");
	char folder[sizeof("blobs/sha512/ ")];

	if (last[digits] || (digits != 64 && digits != 96 && digits != 128))
		return NULL;
	snprintf(folder, sizeof(folder), "blobs/sha%zu/ ", digits * 4);
	return ends_in(name, last - name, folder) ? last : NULL;
}

bool name_is_of_debug_package(const char *name)
{
	const char *last = basename(name);

	return strstr(last, "dbg") || strstr(last, "debug");
}

bool file_is_archive(const struct file *file, bool was_named)
{
	const char *last = basename(file->path);
	uint8_t head[SNIFF_LONG_BYTES];
	size_t size = MIN((uint64_t)file->stat.st_size, was_named ? sizeof(head) : SNIFF_BYTES);
	struct deltac_error ignored;
	enum content content;

	if (!file_read(file, 0, head, size, &ignored))
		return false;
	content = sniff(head, size);
	if (content == CONTENT_ELF)
		return false;
	/* A download that failed can leave an empty file or an error page under such a name. */
	if (name_is_of_archive(file->path))
		return true;
	/* An image's manifests are JSON. What else it has is a layer, or was one. */
	if (digest_in_name(file->path))
		return !size || *head != '{';
	if (sniff_zipapp(head, size) ||
	    (was_named && (sniff_unsupported(head, size) ||
			   (is_script(head, size) && sniff_zip_start(head, size)))))
		return true;
	if (was_named || !content_is_filter(content))
		return content != CONTENT_OTHER;
	/* Layers have no suffix. The magic number of lzma is too short to go by alone. */
	return (!strchr(last, '.') && content != CONTENT_LZMA) || strstr(last, "initrd") ||
	       strstr(last, "initramfs");
}

void warn_of_payload(const struct file *file, warning_sink *warn)
{
	uint64_t file_size = file->stat.st_size, end;
	uint8_t head[SNIFF_BYTES];
	struct deltac_error ignored;
	Elf64_Ehdr header;
	const char *name;
	size_t size;

	if (!file_read(file, 0, &header, sizeof(header), &ignored) ||
	    header.e_ident[EI_CLASS] != ELFCLASS64)
		return;
	if (memcmp(header.e_ident + EI_ABIVERSION, "AI", 2) == 0) {
		warn_about(
			warn, file->path,
			"only the launcher of this AppImage is built: unpack it with --appimage-extract, and build that folder");
		return;
	}
	/* Linkers put the section headers last. */
	end = header.e_shoff + (uint64_t)header.e_shnum * header.e_shentsize;
	size = header.e_shoff && end < file_size ? MIN(file_size - end, sizeof(head)) : 0;
	if (!size || !file_read(file, end, head, size, &ignored))
		return;
	name = sniff_unsupported(head, size);
	if (name || (sniff(head, size) > CONTENT_ELF && sniff(head, size) != CONTENT_LZMA))
		warn_about(
			warn, file->path,
			"only the ELF file at its start is built: unpack what follows at offset %" PRIu64
			", %s, and build that too",
			end, name ?: "an archive");
}

void explain_installer(const struct file *file, struct deltac_error *err)
{
	scoped_free byte_vec head = { 0 };
	struct deltac_error ignored;
	const uint8_t *line, *end;

	if (!file_read_vec(file, 0, MIN(file_size(file), MAX_SCRIPT_BYTES), &head, &ignored) ||
	    !is_script(head.at, head.len))
		return;
	end = head.at + head.len;
	for (line = head.at; (line = memchr(line, '\n', end - line));) {
		enum content content;

		line++;
		content = sniff(line, MIN(end - line, SNIFF_BYTES));
		/* A line of text can begin with a magic number too. */
		if (content <= CONTENT_ELF || !memchr(line, '\0', MIN(end - line, SNIFF_BYTES)))
			continue;
		error_set(
			err, DELTAC_WRONG_TYPE, 0,
			"not an ELF file, but a script with an archive after it: pipe `tail -c +%zu' of it into `deltac build -'",
			(size_t)(line - head.at) + 1);
		return;
	}
}
