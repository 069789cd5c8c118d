/* Reads .eh_frame and .debug_frame, by section header or through .eh_frame_hdr. */
#include "elf/frames.h"

#include <inttypes.h>
#include <zlib.h>
#include <zstd.h>
#include <zstd_errors.h>

#include "elf/pointer.h"

/* ELFCOMPRESS_ZSTD. Debian 12's elf.h and libelf lack it, so this file does the decompressing. */
#define COMPRESSED_WITH_ZSTD 2

#define USUAL_RATIO 8 /* real CFI compresses by less than this factor */

static bool check_size(uint64_t size, struct deltac_error *err)
{
	return size <= LIMIT_SECTION_BYTES ||
	       fail(err, DELTAC_TOO_LARGE, "%" PRIu64 " bytes are past the limit of %u MiB", size,
		    LIMIT_SECTION_BYTES >> 20);
}

/* Decompresses into at most `room` bytes. Sets *wants_room if the output did not fit. */
static bool unpack(uint32_t method, struct cursor packed, byte_vec *bytes, size_t room,
		   bool *wants_room)
{
	uLongf got = room;
	int status;

	if (method == COMPRESSED_WITH_ZSTD) {
		size_t result = ZSTD_decompress(bytes->at, room, packed.at, cursor_left(&packed));

		*wants_room = ZSTD_getErrorCode(result) == ZSTD_error_dstSize_tooSmall;
		bytes->len = ZSTD_isError(result) ? 0 : result;
		return !ZSTD_isError(result);
	}
	status = uncompress(bytes->at, &got, packed.at, cursor_left(&packed));
	*wants_room = status == Z_BUF_ERROR;
	bytes->len = got;
	return status == Z_OK;
}

/*
 * Decompresses a section in place. It starts with an Elf64_Chdr or, in the GNU style of
 * .zdebug_frame, with "ZLIB" and a big-endian size.
 */
static bool decompress(byte_vec *bytes, bool gnu_style, uint64_t file_size,
		       struct deltac_error *err)
{
	scoped_free byte_vec packed = *bytes;
	struct cursor c = cursor_over(packed.at, packed.len);
	uint32_t method = cursor_u32(&c);
	uint64_t most = LIMIT_EXPANSION * file_size;
	uint64_t size;

	*bytes = (byte_vec){ 0 };
	if (gnu_style) {
		method = method == 0x42494c5a /* "ZLIB" */ ? ELFCOMPRESS_ZLIB : 0;
		size = __builtin_bswap64(cursor_u64(&c));
	} else {
		cursor_u32(&c);
		size = cursor_u64(&c);
		cursor_u64(&c);
	}
	if (c.failed || (method != ELFCOMPRESS_ZLIB && method != COMPRESSED_WITH_ZSTD))
		return fail(err, DELTAC_CORRUPT, "compressed by an unknown method (%u)", method);
	if (!check_size(size, err))
		return fail_in(err, "decompressed size");
	/* The stated size may be false, so the buffer grows only as the data fills it. */
	for (uint64_t room = USUAL_RATIO * packed.len;; room *= USUAL_RATIO) {
		bool wants_room;

		room = MIN(room, MIN(size, most));
		vec_free(bytes);
		if (!vec_reserve(bytes, room + 1))
			return fail_memory(err);
		if (unpack(method, c, bytes, room, &wants_room) && bytes->len == size)
			return true;
		if (!wants_room || room == size)
			return fail(err, DELTAC_CORRUPT, "its compressed data is damaged");
		if (room == most)
			return fail(err, DELTAC_TOO_LARGE,
				    "it decompresses past the limit of %u times the file's size",
				    LIMIT_EXPANSION);
	}
}

static bool add_section(const struct image *image, const Elf64_Shdr *section, const char *name,
			frame_vec *frames, struct deltac_error *err)
{
	struct frame_section added = {
		.vaddr = section->sh_addr,
		.is_eh = strcmp(name, ".eh_frame") == 0,
	};
	bool gnu_style = name[1] == 'z';
	uint64_t total = section->sh_size;
	byte_vec *bytes;

	if (!total)
		return true;
	vec_each (earlier, frames)
		if (earlier->is_eh == added.is_eh && total <= LIMIT_SECTION_BYTES)
			total += earlier->bytes.len;
	if (!check_size(total, err))
		return fail_in(err, name);
	if (frames->len && total > file_size(image->file))
		return fail(err, DELTAC_CORRUPT, "%s claims more bytes than the file has", name);
	if (!vec_push(frames, added))
		return fail_memory(err);
	bytes = &vec_last(frames)->bytes;
	if (!image_read_vec_at(image, section->sh_offset, section->sh_size, bytes, err) ||
	    ((gnu_style || section->sh_flags & SHF_COMPRESSED) &&
	     !decompress(bytes, gnu_style, file_size(image->file), err)))
		return fail_in(err, name);
	return true;
}

/*
 * Returns the size of an .eh_frame that has no section header. Nothing states that size, and
 * the terminator may be missing. The section reaches at least to the last FDE in the search
 * table of .eh_frame_hdr. That table can omit FDEs, so go on from there while the records fit
 * in the segment and each FDE points to a CIE.
 */
static uint64_t measure_eh_frame(const struct image *image, uint64_t start, uint64_t last_listed)
{
	uint64_t file_off;
	uint64_t room = image_locate(image, start, &file_off);
	uint64_t at = last_listed - start < room ? last_listed - start : 0;
	uint64_t end = at;
	uint32_t head[2];

	while (at <= LIMIT_SECTION_BYTES && image_peek(image, start + at, head, sizeof(head))) {
		uint64_t size = 4 + (uint64_t)head[0];
		uint32_t cie_id;

		if (size < 12 || !lies_within(at, size, room))
			break;
		if (head[1]) {
			if (head[1] > at + 4 ||
			    !image_peek(image, start + at + 8 - head[1], &cie_id, 4) || cie_id)
				break;
			end = at + size;
		}
		at += size;
	}
	return end;
}

/* Finds .eh_frame through .eh_frame_hdr, which the PT_GNU_EH_FRAME segment holds. */
static bool add_from_header(const struct image *image, const Elf64_Phdr *segment, frame_vec *frames,
			    struct deltac_error *err)
{
	scoped_free byte_vec header = { 0 };
	Elf64_Shdr section = { 0 };
	uint64_t count = 0, last_listed;
	uint8_t version, start_encoding, count_encoding, table_encoding;
	struct cursor c;

	if (!check_size(segment->p_filesz, err) ||
	    !image_read_vec_at(image, segment->p_offset, segment->p_filesz, &header, err))
		return fail_in(err, ".eh_frame_hdr");
	c = cursor_over(header.at, header.len);
	version = cursor_u8(&c);
	start_encoding = cursor_u8(&c);
	count_encoding = cursor_u8(&c);
	table_encoding = cursor_u8(&c);
	section.sh_addr = pointer_read(&c, start_encoding, segment->p_vaddr + 4);
	/* objcopy --remove-section leaves the segment, filled with zeros. */
	if (!version)
		return true;
	if (c.failed || version != 1 || !image_locate(image, section.sh_addr, &section.sh_offset))
		return fail(err, DELTAC_CORRUPT, ".eh_frame_hdr does not lead to .eh_frame");

	last_listed = section.sh_addr;
	if (count_encoding != DW_EH_PE_omit && (table_encoding & 0xf0) == DW_EH_PE_datarel)
		count = pointer_raw(&c, count_encoding);
	while (count-- && !c.failed) {
		uint64_t record;

		pointer_raw(&c, table_encoding);
		record = segment->p_vaddr + pointer_raw(&c, table_encoding);
		if (!c.failed)
			last_listed = MAX(last_listed, record);
	}
	section.sh_size = measure_eh_frame(image, section.sh_addr, last_listed);
	return add_section(image, &section, ".eh_frame", frames, err);
}

bool frames_read(const struct image *image, frame_vec *frames, struct deltac_error *err)
{
	const Elf64_Phdr *header = image_segment(image, PT_GNU_EH_FRAME);
	bool named = false;

	/* gold writes two .eh_frame sections when its inputs disagree about the flags. */
	for (size_t i = 1; i < image->section_count; i++) {
		const Elf64_Shdr *section = image_section_at(image, i);

		if (section->sh_type == SHT_NOBITS ||
		    strcmp(image_section_name(image, section), ".eh_frame") != 0)
			continue;
		named = true;
		if (frames->len >= 8)
			return fail(err, DELTAC_CORRUPT, "it has more than 8 .eh_frame sections");
		if (!add_section(image, section, ".eh_frame", frames, err))
			return false;
	}
	if (!named && header && header->p_filesz && !add_from_header(image, header, frames, err))
		return false;
	return frames_read_debug(image, frames, err);
}

const Elf64_Shdr *frames_debug_section(const struct image *image)
{
	const Elf64_Shdr *section = image_section(image, ".debug_frame");

	if (!section)
		section = image_section(image, ".zdebug_frame");
	return section && section->sh_size ? section : NULL;
}

bool frames_read_debug(const struct image *image, frame_vec *frames, struct deltac_error *err)
{
	const Elf64_Shdr *section = frames_debug_section(image);

	return !section ||
	       add_section(image, section, image_section_name(image, section), frames, err);
}

void frames_free(frame_vec *frames)
{
	vec_each (section, frames)
		vec_free(&section->bytes);
	vec_free(frames);
}
