/*
 * libarchive, which is opened at first use, reading one format or one filter from a stream.
 * Left to itself it would stack filters, and what passes between them could be neither counted
 * nor verified.
 */
#ifndef ARCHIVE_READER_H
#define ARCHIVE_READER_H

#include "archive/sniff.h"
#include "archive/stream.h"

/* Its strings last until the next reader_next. */
struct entry {
	const char *name;
	const char *link; /* the earlier name of a hard link's file, or NULL */
	bool is_file;	  /* a regular file, or a hard link */
	bool is_sparse;
	int64_t size;  /* -1 if a zip states it only after the data */
	int64_t inode; /* in a cpio, of a file with several names; else -1 */
};

/* A zeroed value may be closed. */
struct reader {
	struct stream data; /* of the current entry; for a filter, all that it gives */
	struct entry entry;

	struct stream *source;
	enum content content;
	struct archive *archive;
	bool is_seeking;      /* in a zip, by its central directory */
	bool was_starved;     /* libarchive has asked for more than the source had */
	const uint8_t *given; /* the last block that libarchive got */
	size_t given_size;
	int64_t given_end; /* how much it has got or skipped in all */
	/* The bytes before `given`, and those before its end. A filter looks ahead by up to 14. */
	uint8_t before[16], last[16];
	bool is_legacy_lz4;
	size_t chunk_left;   /* in that format */
	const uint8_t *held; /* data that waits for the hole before it to be read */
	size_t held_size;
	int64_t held_at, data_at; /* offsets in the entry */
};

/* Any failure of these functions also sets data.has_failed. */
bool reader_open(struct reader *reader, struct stream *source, enum content content);
void reader_close(struct reader *reader);

/*
 * Moves to the next entry. False at the end too, which is checked for signs of a cut. The source
 * then stands at what follows the archive, as it does once a filter's data has ended.
 */
bool reader_next(struct reader *reader);

#endif
