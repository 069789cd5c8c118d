/* Where a zip ends, which libarchive does not tell. */
#ifndef ARCHIVE_ZIP_H
#define ARCHIVE_ZIP_H

#include "archive/stream.h"

/*
 * True if the stream can seek, and is from its first byte to its last one zip, whose central
 * directory thus lists all that it holds. The position stays.
 */
bool zip_is_whole_stream(struct stream *stream);

/* Reads on from the last member, past the end record and its comment. False if those are cut. */
bool zip_skip_directory(struct stream *stream);

#endif
